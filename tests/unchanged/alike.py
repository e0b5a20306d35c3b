"""Tests of PyOpenCL, which `test_run` runs both with and without `focl run`."""

import contextlib
import gc
import struct
import time
import warnings
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

FLAGS = cl.mem_flags
SIZE = 1 << 16
SOURCE = """
kernel void axpy(global float *out, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = a * x[i] + 1;
}"""
HOST = np.arange(SIZE, dtype="float32")


@pytest.fixture
def queue(dev):
    context = cl.Context([dev.cl])  # Intel's queues do not keep their context valid.
    yield cl.CommandQueue(context)


def upload(queue, host=HOST, flags=FLAGS.READ_WRITE):
    return cl.Buffer(queue.context, flags | FLAGS.COPY_HOST_PTR, hostbuf=host)


def download(queue, buffer, dtype="float32"):
    cl.enqueue_copy(queue, result := np.empty(buffer.size, "uint8"), buffer)
    return result.view(dtype)


def for_a_while(seconds=1.5):
    """Long enough for an eager tuner to try its variants."""
    end = time.monotonic() + seconds
    return iter(lambda: time.monotonic() < end, False)


def test_objects_are_of_pyopencls_own_classes(queue):
    class Mine(cl.Buffer):
        def __init__(self, size):
            super().__init__(queue.context, FLAGS.READ_WRITE, size)

    for size in (4 * SIZE + 4, 4 * SIZE + 4, 4 * SIZE + 8):
        buffer = upload(queue, np.zeros(size, "uint8"), FLAGS.READ_ONLY)
        assert type(buffer) is cl.Buffer and buffer.size == size and buffer.hostbuf is None
        wanted = FLAGS.READ_ONLY | FLAGS.COPY_HOST_PTR
        assert buffer.flags == buffer.get_info(cl.mem_info.FLAGS) == wanted
        assert type(Mine(size)) is Mine and Mine(size).size == size
        assert cl.Buffer(queue.context, FLAGS.READ_ONLY, size).flags == FLAGS.READ_ONLY
    assert type(queue) is cl.CommandQueue and not queue.properties


@pytest.mark.parametrize(
    "host",
    [
        np.asfortranarray(HOST.reshape(256, 256)),
        HOST.astype(">i4"),
        HOST.astype("datetime64[s]"),
        np.ma.masked_less(HOST, 5),
        bytes(4 * SIZE),
    ],
    ids=["Fortran", "big-endian", "dates", "masked", "bytes"],
)
def test_contents_are_the_hosts_bytes(queue, host):
    wanted = host if isinstance(host, bytes) else np.asarray(host).tobytes("A")
    for _ in range(3):
        assert download(queue, upload(queue, host), "uint8").tobytes() == wanted
    part = cl.Buffer(queue.context, FLAGS.COPY_HOST_PTR, 3 * SIZE, host)
    assert download(queue, part, "uint8").tobytes() == wanted[: 3 * SIZE]


def test_mistakes_raise_pyopencls_errors(queue):
    context, buffer = queue.context, upload(queue)
    program = cl.Program(context, SOURCE).build()
    kernel, good = program.axpy, (buffer, upload(queue), np.float32(1), np.int32(SIZE))
    for _ in for_a_while():
        kernel(queue, (SIZE,), (64,), *good).wait()
    unset = cl.Kernel(program, "axpy")
    mistakes = [
        ("INVALID_BUFFER_SIZE", lambda: cl.Buffer(context, FLAGS.READ_WRITE, 0)),
        ("greater than host", lambda: cl.Buffer(context, FLAGS.COPY_HOST_PTR, 8 * SIZE, HOST)),
        ("INVALID_HOST_PTR", lambda: cl.Buffer(context, FLAGS.COPY_HOST_PTR, 8 * SIZE)),
        ("INVALID_VALUE", lambda: cl.enqueue_copy(queue, buffer, HOST, dst_offset=4)),
        ("INVALID_WORK_(GROUP|ITEM)", lambda: kernel(queue, (SIZE,), (SIZE,), *good)),
        ("differing dimensions", lambda: kernel(queue, (SIZE,), (8, 8), *good)),
        ("arg#3", lambda: kernel(queue, (SIZE,), (64,), *good[:2], 1.0, good[3])),
        ("arg#4.*", lambda: kernel(queue, (SIZE,), (64,), *good[:3], "x")),
        ("KERNEL_ARGS", lambda: cl.enqueue_nd_range_kernel(queue, unset, (1,), None)),
        ("BUILD_PROGRAM_FAILURE", lambda: cl.Program(context, "kernel void k() { x; }").build()),
    ]  # fmt: skip
    for message, mistake in mistakes * 2:
        with pytest.raises(cl.Error, match=message):
            mistake()
    with pytest.raises(ValueError, match="contiguous"):
        upload(queue, np.zeros(4 * SIZE, "float32")[::2])
    buffer.release()
    with pytest.raises(cl.Error, match="double-unref"):
        buffer.release()


@pytest.mark.parametrize("timed", [False, True])
def test_kernel_objects_keep_their_own_arguments_and_give_real_events(queue, timed):
    queue = cl.CommandQueue(
        queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE * timed
    )
    program, x = cl.Program(queue.context, SOURCE).build(), upload(queue)
    first, second = program.axpy, *program.all_kernels()
    outputs, factor = [upload(queue), upload(queue)], np.array(2, "float32")
    first.set_args(outputs[0], x, factor, struct.pack("i", SIZE))
    factor[...] = 7
    second.set_scalar_arg_dtypes([None, None, np.float32, np.int32])
    for turn, _ in enumerate(for_a_while()):
        event = second(queue, (SIZE,), None, outputs[1], x, turn, SIZE)
        later = cl.enqueue_nd_range_kernel(
            queue, first, (SIZE // 8,), (8,), wait_for=[event], g_times_l=True
        )
        later.wait()
        for each in (event, later):
            assert each.command_type == cl.command_type.NDRANGE_KERNEL
            assert each.command_queue == queue and not each.command_execution_status
        assert not timed or event.profile.start <= event.profile.end <= later.profile.end
        np.testing.assert_array_equal(download(queue, outputs[0]), 2 * HOST + 1)
        np.testing.assert_allclose(download(queue, outputs[1]), turn * HOST + 1, 1e-6)


def test_a_launch_waits_for_a_user_event_and_the_host_does_not(queue):
    kernel, x = cl.Program(queue.context, SOURCE).build().axpy, upload(queue)
    other = cl.CommandQueue(queue.context)
    for _ in for_a_while():
        kernel(queue, (SIZE,), None, upload(queue), x, np.float32(1), np.int32(SIZE))
        gate, out = cl.UserEvent(queue.context), upload(queue)
        arguments = np.float32(2), np.int32(SIZE)
        event = kernel(queue, (SIZE,), None, out, upload(queue), *arguments, wait_for=[gate])
        kernel(other, (SIZE,), None, upload(queue), x, *arguments).wait()
        assert event.command_execution_status > 0
        gate.set_status(0)
        np.testing.assert_array_equal(download(queue, out), 2 * HOST + 1)


def test_each_build_is_a_program_of_its_own(queue, tmp_path):
    def result(program):
        out = upload(queue)
        cl.Kernel(program, "k")(queue, (1,), None, out)
        return download(queue, out)[0]

    text = '#include "value.h"\nkernel void k(global float *x) { *x = VALUE * FACTOR; }'
    options = [f"-I{tmp_path}", "-DFACTOR=1"]
    for value in (1, 1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n" + "\n" * value)
        one, other = (cl.Program(queue.context, text + "\n" * value).build(options) for _ in "12")
        assert [one, other].count(one) == 1 and result(one) == result(other) == value
    other = cl.Program(queue.context, text + "\n" * value).build(options)
    with contextlib.suppress(AttributeError):  # PyOpenCL's own cache allows no second build.
        assert result(other.build([options[0], "-DFACTOR=5"])) == 10
    assert result(one) == 2


def test_each_build_warns_alike(queue):
    seen = []
    for _ in range(3):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            cl.Program(queue.context, f"#warning careful\n{SOURCE}").build()
        seen.append([(each.category, each.filename) for each in caught])
    assert seen[1] == seen[2]


def test_nothing_is_kept_alive(queue):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    for _ in for_a_while(0.5):
        x = cl.array.to_device(queue, HOST, allocator=pool)
        np.testing.assert_array_equal((x + x).get(), 2 * HOST)
    del x
    assert pool.active_blocks == 0
    context = cl.Context([queue.device])
    cl.Program(context, SOURCE).build(), upload(cl.CommandQueue(context))
    alive = weakref.ref(context)
    del context
    gc.collect()
    assert alive() is None
