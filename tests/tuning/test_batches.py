"""Short launches that are gathered into batches."""

import dataclasses
import itertools
import sys
import time
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import focl
from focl.config.thresholds import Thresholds
from focl.driver import native
from focl.runtime.launch.batch import Batch
from focl.tuning import batching

SIDE = 24
FREE = f"""
#define AT ((get_global_id(2) * {SIDE} + get_global_id(1)) * {SIDE} + get_global_id(0))
kernel void scatter(global uint *out, global const uint *in, uint factor, long shift, char small) {{
    out[AT] += in[(AT * 7 + shift) % {SIDE**3}] * factor + small + get_work_dim()
        + get_global_size(1) + get_global_offset(0);
}}"""
OTHER = """
kernel void count(global uint *x, global const uint *maybe, float step) {
    x[get_global_id(0)] += (maybe ? 2 : 1) * (uint)step;
}"""
GROUPED = """
kernel void reverse(global uint *x, local uint *room) {
    local uint total;
    int own = get_local_id(1) * get_local_size(0) + get_local_id(0);
    int at = (get_group_id(1) * get_num_groups(0) + get_group_id(0)) * 32;
    room[own] = x[at + own];
    if (!own) total = get_group_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    x[at + own] = room[31 - own] + total;
}"""


@pytest.fixture(scope="module")
def sent():
    """The length of each batch. Every launch counts as short, and every batch as a win."""
    lengths, send = [], Batch._launch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Batch, "_launch", lambda self: lengths.append(len(self.records)) or send(self)
        )
        patch.setattr(batching, "_CLEAR_WIN", float("inf"))
        focl.configure(thresholds=Thresholds(warm_up_seconds=0, launch_bound=1))
        yield lengths
        focl.configure(thresholds=None)


@pytest.fixture(scope="module", params=["as it is", "as a GPU"])
def device(request, dev, sent):
    """The batch of a GPU has barriers, which a CPU's driver can run for one group."""
    if request.param == "as it is":
        return focl.Device(dev.info)
    if dev.type != "cpu":
        pytest.skip("it is one")
    return focl.Device(dataclasses.replace(dev.info, type="gpu", max_group=32))


def until_batched(sent, device, step):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        sent.clear()
        for _ in range(100):
            step()
        device.sync()
        if sum(sent) > 90 and max(sent) > 20:
            return
    raise AssertionError("Nothing was batched.")


@pytest.fixture(scope="module")
def kernels(device, sent):
    scatter, count = device.compile(FREE).scatter, device.compile(OTHER).count
    x, y = device.zeros(SIDE**3, "uint32"), device.zeros(SIDE**3, "uint32")
    until_batched(sent, device, lambda: (scatter[9](x, y, 1, 0, 0), count[9](y, None, 1)))
    return scatter, count


axes = st.tuples(st.integers(0, 3), st.integers(16, SIDE - 3))
launches = st.tuples(st.lists(axes, min_size=1, max_size=3), st.integers(-128, 127))


@settings(max_examples=10)
@given(st.lists(launches, min_size=1, max_size=3), st.integers(0, 2**32 - 1))
def test_a_loop_gives_what_numpy_does(device, kernels, sent, loop, factor):
    scatter, count = kernels
    models = list(np.random.default_rng(factor).integers(0, 2**32, (2, SIDE**3), "uint32"))
    arrays, places = [device.array(each) for each in models], np.arange(SIDE**3).reshape([SIDE] * 3)
    sent.clear()
    for turn in range(150):
        for ranges, small in loop:
            key = tuple(
                slice(start, start + size - turn % 2 * (size > 16)) for start, size in ranges
            )
            scatter[key](*arrays, factor, turn, small)
            at = places[(0,) * (3 - len(key)) + key[::-1]].ravel()
            extra = small + len(key) + (key[1].stop - key[1].start if key[1:] else 1) + key[0].start
            added = models[1][(at * 7 + turn) % SIDE**3] * np.uint32(factor)
            models[0][at] += added + np.uint32(extra % 2**32)
            count[100 + turn % 20](arrays[0], arrays[1] if turn % 3 else None, 3.0)
            models[0][: 100 + turn % 20] += 6 if turn % 3 else 3
            arrays.reverse(), models.reverse()
    for array, model in zip(arrays, models, strict=True):
        np.testing.assert_array_equal(array.numpy(), model)
    assert sent


def test_many_groups_see_each_others_steps(device, kernels, sent):
    if device.info.type == "gpu" and not device.info.quirks.device_fence:
        pytest.skip("one group would take long")
    text = "kernel void k(global uint *a, global uint *b, int n) { int i = get_global_id(0); "
    turn = device.compile(text + "a[i] = b[n - 1 - i] * 3 + 1; }").k
    size = 300_001 if device.type == "gpu" else 3001
    arrays = [device.empty(size, "uint32") for _ in range(2)]
    until_batched(sent, device, lambda: (turn[size](*arrays, size), arrays.reverse()))
    arrays[1].write(model := np.arange(size, dtype="uint32"))
    for _ in range(1000):
        turn[size](*arrays, size)
        arrays.reverse()
        model = model[::-1] * 3 + 1
    np.testing.assert_array_equal(arrays[1].numpy(), model)


def test_kernels_with_barriers_join(device, sent):
    if device.type == "cpu":
        pytest.skip("a CPU's batch is one work-item")
    reverse, x = device.compile(GROUPED).reverse, device.zeros((5, 6, 32), "uint32")
    count = device.compile(OTHER).count

    def step():
        reverse[48, 20](x, focl.Local(32), local=(8, 4))
        count[x.size - 1](x, None, 1)

    until_batched(sent, device, step)
    x.write(model := np.arange(x.size, dtype="uint32").reshape(x.shape))
    for _ in range(301):
        step()
        model = model[..., ::-1] + np.arange(6, dtype="uint32")[:, None]
        model.reshape(-1)[:-1] += 1
    np.testing.assert_array_equal(x.numpy(), model)


def on_another_queue(x):
    with x.device.queue():
        return x.numpy()[0]


OTHER_COMMANDS = {
    "a read": lambda x: x.numpy()[0],
    "a copy": lambda x: x.copy().numpy()[0],
    "PyOpenCL": lambda x: x.cl.get()[0],
    "another queue": on_another_queue,
}


@pytest.mark.parametrize("name", OTHER_COMMANDS)
def test_nothing_overtakes_a_batch(device, kernels, sent, name):
    with device.queue():
        x = device.zeros(9, "uint32")
        until_batched(sent, device, lambda: kernels[1][9](x, None, 0))
        sent.clear()
        for _ in range(333):
            kernels[1][9](x, None, 1)
        assert OTHER_COMMANDS[name](x) == 333 and sent


def test_a_batch_goes_out_by_itself(device, kernels, sent):
    x = device.zeros(9, "uint32")
    until_batched(sent, device, lambda: kernels[1][9](x, None, 1))
    while not device.default_queue.gathered:
        kernels[1][9](x, None, 1)
    deadline = time.monotonic() + 5
    while device.default_queue.gathered:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_arrays_may_be_freed_and_may_be_many(device, kernels, sent):
    count, arrays = kernels[1], [device.zeros(9, "uint32") for _ in range(70)]
    for turn, x in enumerate(arrays * 10):
        count[9](x, None, 1)
        if turn == 650:
            arrays.pop(0).free()
            device.memory.trim()
    assert all((each.numpy() == 10).all() for each in arrays)


def test_a_profile_counts_each_launch(device, kernels, sent):
    x = device.zeros(9, "uint32")
    sent.clear()
    with device.profile(sample=0.01) as profile:
        for _ in range(2000):
            kernels[1][9](x, None, 1)
    assert profile.kernels["count"].count == 2000 == x.numpy()[0] and sent
    assert "in batches" in [each.variant for each in kernels[1].tunings]


def test_a_refused_batch_is_raised_by_the_next_wait(device, kernels, sent, monkeypatch):
    with device.queue() as queue:
        x = device.zeros(9, "uint32")
        while not queue._queue.gathered:
            kernels[1][9](x, None, 1)
        with monkeypatch.context() as patch, device.context.lock:
            kernels[1][9](x, None, 1), kernels[1][9](x, None, 1)
            patch.setitem(vars(native.lib), "clEnqueueNDRangeKernel", lambda *_: -6)
            was_gathered = bool(queue._queue.gathered)
            queue._queue.send_batch()
        with pytest.raises(focl.Error, match="launch of count") if was_gathered else nullcontext():
            queue.sync()
        queue.sync()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_neither_loses_a_batch_nor_repeats_it(device, kernels, sent):
    x, count, total = device.zeros(9, "uint32"), kernels[1], 0
    for point in itertools.count():
        calls = itertools.count()

        def interrupt(frame, event, _, calls=calls, point=point):
            if event in ("call", "c_return") and next(calls) == point:
                raise KeyboardInterrupt

        with device.context.lock:
            while not device.default_queue.gathered:
                count[9](x, None, 1)
                total += 1
            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt)
                try:
                    device.default_queue.send_batch()
                finally:
                    sys.setprofile(None)
        assert x.numpy()[0] == total
        if next(calls) <= point:
            break


@pytest.mark.parametrize(
    "body",
    [
        "atomic_inc(x);",
        "assert(x[0] < 1u << 30); x[0]++;",
        "if (get_local_id(0) > 64) return; barrier(CLK_LOCAL_MEM_FENCE); x[0]++;",
        "if (get_local_id(0) < 64) barrier(CLK_LOCAL_MEM_FENCE); x[0]++;",
    ],
)
def test_what_could_hang_or_fail_stays_out(device, body):
    assert not device.compile(f"kernel void k(global uint *x) {{ {body} }}").k._tuner._may_batch


def test_nothing_is_batched_without_tuning(device, monkeypatch):
    monkeypatch.setenv("FOCL_TUNE", "0")
    assert not device.compile(OTHER).count._tuner._may_batch


def test_batches_that_lose_are_given_up(monkeypatch):
    monkeypatch.setattr(batching, "_CLEAR_WIN", 0.8)
    device, revoked = batching.Batching(), []
    alone = batching._Class(1, device, lambda: revoked.append(True))
    alone.on_device, device.enqueue_seconds = 2e-6, 1e-5
    for seconds, gains in [(1e-4, True), *[(2e-3, True)] * 11, (2e-3, False)]:
        alone.timed(seconds, {alone: 100})
        assert bool(alone.gain) == gains
    assert alone.paused_until > time.perf_counter() and revoked


@pytest.mark.parametrize(
    ("then", "can_join"), [("for (i = 0; i < 4; i++)", True), ("for (; i < 4; i++)", False)]
)
def test_a_counter_may_serve_an_uneven_loop_and_one_with_a_barrier(dev, then, can_join):
    source = f"""kernel void k(global int *x) {{
        int i;
        for (i = 0; i < get_local_id(0); i++) x[get_global_id(0)]++;
        {then} barrier(CLK_GLOBAL_MEM_FENCE);
    }}"""
    assert dev.compile(source).k.compiled.facts.can_be_a_step == can_join


def test_a_transfer_that_sends_a_batch_keeps_its_list_alive(device, kernels, sent, monkeypatch):
    count, x = kernels[1], device.zeros(9, "uint32")
    until_batched(sent, device, lambda: count[9](x, None, 1))
    lists, steps = [], Batch.steps

    def noted(batch):
        write, launch = steps(batch)
        lists.append((batch.queue, write.host))
        return write, launch

    monkeypatch.setattr(Batch, "steps", noted)
    for _ in range(20):
        count[9](x, None, 1)
    x.write_async(np.zeros(9, "uint32"))
    for queue, content in lists[-1:]:
        dated = [memory for _, memory in queue.scheduler.host_buffers.by_queue.get(queue.key, ())]
        kept = [*queue.undated, *(each for memory in dated for each in memory)]
        assert any(each is content for each in kept)
    assert not x.numpy().any()
