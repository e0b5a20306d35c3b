"""What the accelerator does underneath. `test_run` runs these under `focl run`."""

import gc
import time

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import focl
from focl.driver import patching
from focl.driver.hooks.arguments import memory_handle
from focl.intercept import session
from focl.intercept.summary import tally
from focl.tuning import workload
from focl.tuning.store import TuningCache
from focl.units import KiB, MiB

FLAGS = cl.mem_flags
SIZE = 1 << 16
FORMAT = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)


@pytest.fixture
def queue(dev, monkeypatch):
    monkeypatch.setattr(tally, "is_wanted", True)
    tally.clear()
    context = cl.Context([dev.cl])
    yield cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


@pytest.fixture
def staging(queue):
    stager = session.session_of(queue.context).context.transfers.stager
    stager.enabled, stager.threads, stager.patience = True, 3, 0
    stager.chunk, stager.smallest = 8 * KiB, 32 * KiB
    return queue


@pytest.fixture
def until_tuned(monkeypatch):
    """Launches with the phrase in their label seem quicker. Yields until a while after one won."""

    def turns(phrase):
        def seconds_of(timing, plan):
            return 1e-3 / (1 + (phrase in plan.command.variant))

        monkeypatch.setattr(workload, "seconds_of", seconds_of)
        deadline = time.monotonic() + 60
        while phrase not in tally.text():
            assert time.monotonic() < deadline, tally.text()
            yield
        yield from range(40)

    return turns


def new(queue, nbytes=4 * SIZE):
    return cl.Buffer(queue.context, FLAGS.READ_WRITE, nbytes)


def read(queue, buffer):
    cl.enqueue_copy(queue, result := np.empty(buffer.size // 4, "float32"), buffer)
    return result


@pytest.mark.parametrize(
    "make",
    [
        new,
        lambda queue: cl.Buffer(queue.context, FLAGS.COPY_HOST_PTR, hostbuf=np.ones(SIZE)),
        lambda queue: cl.image_from_array(queue.context, np.ones((256, 200), "float32")),
        lambda queue: cl.array.empty(queue, SIZE, "float32").data,
        lambda queue: cl.tools.DeferredAllocator(queue.context)(4 * SIZE),
        lambda queue: cl.tools.ImmediateAllocator(queue)(4 * SIZE),
    ],
)
def test_memory_comes_back(queue, make):
    first = memory_handle(make(queue))
    kept = make(queue)
    assert memory_handle(kept) == first
    kept.release()
    make(queue)
    assert (tally.created.count, tally.reused.count) == (1, 2)


@pytest.mark.parametrize(
    "hold",
    [
        lambda queue, buffer: buffer.get_sub_region(0, 1024),
        lambda queue, buffer: buffer[:1024],
        lambda queue, buffer: cl.Buffer.from_int_ptr(buffer.int_ptr),
        lambda queue, buffer: cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 4, "f4"),
        lambda queue, buffer: cl.create_image(
            queue.context, FLAGS.READ_ONLY, FORMAT, (64,), buffer=buffer
        ),
    ],
)
def test_memory_that_others_can_reach_does_not(queue, hold):
    held = hold(queue, new(queue))
    new(queue)
    assert held is not None and not tally.reused.count


def test_another_queue_waits_for_the_last_use_of_a_block(queue):
    slow = cl.Program(queue.context, """
        kernel void slow(global float *x) {
            float s = 0;
            for (int i = 0; i < 300000; i++) s = sin(s) + 1;
            x[0] = 1 + (s > 9);
        }""").build().slow  # fmt: skip
    for _ in range(3):
        slow(queue, (1,), None, new(queue))
        second, other = new(queue), cl.CommandQueue(queue.context)
        cl.enqueue_copy(other, second, np.full(SIZE, 5, "float32"))
        queue.finish()
        assert read(other, second)[0] == 5
    assert tally.reused.count


def test_the_cache_gives_way_and_is_bounded(queue):
    pool, attempts = session.session_of(queue.context).context.pool, []

    def allocate():
        attempts.append(pool.cached + len(pool._returned))
        if attempts[-1]:
            raise cl.MemoryError("no room")

    new(queue)
    session.giving_way(allocate)()
    assert len(attempts) == 2
    for extra in range(3000):
        new(queue, 128 * KiB + extra)
    assert pool.cached <= 257 * MiB and len(pool._spare) <= 1025


def test_sessions_and_queues_end_with_their_objects(queue):
    for _ in range(30):
        context = cl.Context([queue.device])
        own = cl.CommandQueue(context)
        read(own, new(own))
    assert len(session.sessions) < 20
    for _ in range(100):
        read(cl.CommandQueue(queue.context), new(queue))
        gc.collect(0)
    assert len(session.session_of(queue.context).context.foreign_queues) < 20


def test_staged_buffers(staging):
    host, buffer = np.arange(SIZE + 3, dtype="float32"), new(staging, 4 * SIZE + 100)
    written = cl.enqueue_copy(staging, buffer, host, dst_offset=8)
    event = cl.enqueue_copy(staging, result := np.empty_like(host), buffer, src_offset=8)
    np.testing.assert_array_equal(result, host)
    assert [each.count for each in tally.staged.values()] == [1, 1]
    assert isinstance(event, cl.NannyEvent) and event.get_ward() is result
    assert event.command_type == cl.command_type.READ_BUFFER and event.command_queue == staging
    times = written.profile, event.profile
    assert times[0].queued <= times[0].start < times[0].end <= times[1].start < times[1].end
    with pytest.raises(cl.LogicError, match="INVALID_VALUE"):
        cl.enqueue_copy(staging, buffer, -host, dst_offset=96)
    assert read(staging, buffer)[30] == 28


def test_a_staged_write_follows_a_read_into_its_memory(staging):
    first, second, host = new(staging), new(staging), np.zeros(SIZE, "float32")
    cl.enqueue_fill_buffer(staging, first, np.float32(3), 0, first.size)
    pending = cl.enqueue_copy(staging, host, first, is_blocking=False)
    cl.enqueue_copy(staging, second, host)
    assert (read(staging, second) == 3).all() and not pending.command_execution_status


@pytest.mark.parametrize("shape", [(301, 203), (40, 10, 100), (7, 60, 100), (9, 61, 100)])
def test_staged_images(staging, shape):
    host = np.random.default_rng(0).random(shape, "float32")
    image = cl.image_from_array(staging.context, host)
    inner = tuple(slice(1, None) for _ in shape)
    box = {"origin": (1,) * len(shape), "region": host[inner].shape[::-1]}
    cl.enqueue_copy(staging, image, -host[inner], **box)
    host[inner] *= -1
    cl.enqueue_copy(staging, result := np.empty_like(host), image, origin=(0,), region=shape[::-1])
    np.testing.assert_array_equal(result, host)
    assert tally.staged[True].count


def test_a_work_group_is_a_hint_and_winners_are_stored(queue, until_tuned):
    text = """
        kernel void blur(global float *out, read_only image2d_t in, sampler_t how, float gain) {
            int2 at = (int2)(get_global_id(0), get_global_id(1));
            out[at.y * 256 + at.x] = gain * read_imagef(in, how, at).x;
        }"""
    host = np.random.default_rng(0).random((256, 256), "float32")
    for context in (queue.context, cl.Context([queue.device])):
        tally.clear()
        queue, program = cl.CommandQueue(context), cl.Program(context, text).build()
        sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
        for turn, _ in enumerate(until_tuned(" items")):
            image, out = cl.image_from_array(context, host), new(queue)
            cl.Kernel(program, "blur")(
                queue, host.shape, (2, 2), out, image, sampler, np.float32(turn)
            )
            np.testing.assert_array_equal(read(queue, out), (turn * host).ravel())
    assert TuningCache(focl.configure().cache_dir).winners()


def test_a_winner_does_not_run_on_arrays_that_overlap(queue, until_tuned):
    kernel = cl.Program(queue.context, """
        kernel void k(global float *a, global float *b) {
            size_t i = get_global_id(0);
            a[i] = 1; b[i] = 2; a[i] += b[i];
        }""").build().k  # fmt: skip
    a, b = new(queue), new(queue)
    for _ in until_tuned(" items"):
        kernel(queue, (SIZE,), None, a, b).wait()
    for alias in (a, cl.Buffer.from_int_ptr(a.int_ptr)):
        kernel(queue, (SIZE,), None, a, alias)
        assert (read(queue, a) == 4).all()


def test_pyopencls_own_kernels_are_tuned(queue, until_tuned):
    generator = np.random.default_rng(0)
    for _ in until_tuned("adjacent" if queue.device.type & cl.device_type.CPU else "registers"):
        host = generator.integers(-99, 99, (2, generator.integers(200_000, 260_000))).astype("f4")
        x, y = (cl.array.to_device(queue, each)[3:] for each in host)
        np.testing.assert_array_equal((x * y).get(), host[0, 3:] * host[1, 3:])


def test_arguments_set_behind_the_hooks_are_not_overridden(queue, until_tuned):
    text = "kernel void k(global float *x, float value) { x[get_global_id(0)] = value; }"
    kernel, out = cl.Program(queue.context, text).build().k, new(queue)
    for _ in until_tuned(" items"):
        kernel(queue, (SIZE,), None, out, np.float32(1)).wait()
    patching.unhooked("Kernel.set_arg")(cl.Kernel.from_int_ptr(kernel.int_ptr), 1, np.float32(2))
    cl.enqueue_nd_range_kernel(queue, kernel, (SIZE,), None)
    assert (read(queue, out) == 2).all()


def test_an_edited_header_is_built_anew(queue, tmp_path):
    text = '#include "value.h"\nkernel void k(global float *x) { *x = VALUE; }'
    for value in (1, 2, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        cl.Program(queue.context, text).build(f"-I {tmp_path}")
    assert tally.builds.count == 1
