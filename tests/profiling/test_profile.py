"""`dev.profile()` on a real device."""

import gc
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns

import numpy as np
import pytest

import focl
from focl.profiling.capture import told_apart

SOURCE = """
kernel void inc(global int *x) { x[get_global_id(0)] += 1; }
kernel void dec(global int *x) { x[get_global_id(0)] -= 1; }
"""
N = 1024


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


@pytest.fixture
def x(dev):
    return dev.zeros(N, "int32", name="x")


def counts(prof):
    return {name: (stats.count, stats.timed) for name, stats in prof.kernels.items()}


def test_kernels_transfers_and_memory(dev, prog):
    before = perf_counter_ns()
    with dev.profile() as prof:
        x = dev.array(np.zeros(N, "int32"), name="x")
        for size in (N, N, N // 2):
            prog.inc[size](x)
        x.copy(name="y").fill(3)
        assert x.numpy()[0] == 3
    after = perf_counter_ns()

    inc = prof.kernels["inc"]
    assert inc.count == 3
    assert 0 < inc.min <= inc.median <= inc.p99 <= inc.max < inc.total
    assert inc.command.resources.group_multiple >= 1
    assert prof.kernels_by_size["inc", (N,)].count == 2
    moved = {key: (stats.timed, stats.nbytes) for key, stats in prof.transfers.items()}
    keys = [("x", "write"), ("x", "read"), ("y", "copy"), ("y", "fill")]
    assert moved == dict.fromkeys(keys, (1, 4 * N))
    assert all(before < timing.called < timing.end < after + 10**6 for timing in prof.commands)
    (capture,) = prof.processes[0].captures
    assert capture.peak_memory >= 8 * N
    assert inc.total <= capture.busy <= capture.elapsed


def test_a_large_transfer_is_one_row(dev):
    host = np.ones(48 << 20, "uint8")
    with dev.profile() as prof:
        dev.array(host, name="large").numpy()
    moved = {key: (stats.timed, stats.nbytes) for key, stats in prof.transfers.items()}
    assert moved == dict.fromkeys([("large", "write"), ("large", "read")], (1, host.nbytes))


def test_profiles_nest_pause_and_end(dev, prog, x):
    inc = prog.inc[N]
    for _ in range(100):
        inc(x)
    with dev.profile() as outer:
        inc(x)
        with dev.profile(only=[prog.dec, x]) as inner:
            inc(x)
            prog.dec[N](x)
            x.fill(0)
            dev.zeros(4, "int32", name="other")
        outer.pause()
        with outer.span("unseen"):
            inc(x)
        outer.resume()
        inc(x)
    inc(x)
    dev.sync()
    assert counts(outer) == {"inc": (3, 3), "dec": (1, 1)}
    assert counts(inner) == {"dec": (1, 1)}
    assert list(inner.transfers) == [("x", "fill")]
    assert "unseen" not in str(outer)


def test_reading_while_running_does_not_wait(dev, prog, x):
    with dev.profile() as prof:
        gate = dev.user_event()
        with dev.queue() as queue:
            queue.wait_for(gate)
            prog.inc[N](x)
        assert counts(prof) == {"inc": (1, 0)}
        assert "not finished yet" in str(prof)
        gate.complete()
    assert counts(prof) == {"inc": (1, 1)}


def test_a_block_may_end_before_its_user_event(dev, prog, x):
    gate = dev.user_event()
    with dev.profile() as prof, dev.queue() as queue:
        queue.wait_for(gate)
        prog.inc[N](x)
    gate.complete()
    dev.sync()
    assert counts(prof) == {"inc": (1, 1)}


def test_an_exception_ends_the_profile(dev, prog, x):
    with pytest.raises(ZeroDivisionError), dev.profile() as prof, prof.span("doomed"):
        prog.inc[N](x)
        raise ZeroDivisionError
    prog.inc[N](x)
    dev.sync()
    assert counts(prof) == {"inc": (1, 1)}
    assert "doomed" in str(prof)


def test_sampling_counts_exactly_beside_a_full_profile(dev, prog, x):
    with dev.profile(sample=0.05) as sampled:
        for _ in range(2000):
            prog.inc[N](x)
        with dev.profile() as full:
            for _ in range(1000):
                prog.inc[N](x)
    assert counts(full) == {"inc": (1000, 1000)}
    assert sampled.kernels["inc"].count == 3000
    assert 70 < sampled.kernels["inc"].timed < 300
    assert sampled.kernels["inc"].estimated


def test_threads_and_queues_get_their_own_lanes(dev, prog, tmp_path):
    def work(queue):
        with queue, prof.span("work"):
            own = dev.zeros(N, "int32")
            for _ in range(200):
                prog.inc[N](own)
            assert prof.kernels["inc"].count >= 200

    queues = [dev.queue(name=name) for name in ("left", "middle", "right")]
    with dev.profile() as prof, ThreadPoolExecutor() as pool:
        list(pool.map(work, queues))
    assert counts(prof) == {"inc": (600, 600)}
    assert {timing.queue for timing in prof.commands} == {"left", "middle", "right"}
    assert prof.processes[0].span_totals[0][:2] == ("work", 3)
    assert '"middle"' in prof.save(tmp_path / "trace.json").read_text("utf-8")


def test_a_tuned_kernel_shows_its_variant_and_history(dev, x):
    prog = dev.compile("kernel void tuned(global int *x) { x[get_global_id(0)] += 1; }")
    prog.tuned.tune_over(local=[16, 32])
    with dev.profile() as prof:
        found = prog.tuned[N].tune(x)
        prog.tuned[N](x)
        del prog
        gc.collect()
    (tuning,) = prof.processes[0].tunings
    assert counts(prof) == {"tuned": (1, 1)}  # The search ran on scratch copies, unseen.
    assert (tuning.variant, tuning.gain) == (found.variant, found.gain)
    assert len(tuning.history) >= 2
    assert found.variant in str(prof).partition("Tuning")[2]


def test_tuning_from_before_a_profile_is_left_out(dev, x):
    kernel = dev.compile("kernel void once(global int *x) { x[get_global_id(0)] += 1; }").once
    kernel.tune_over(local=[16, 32])
    kernel[N].tune(x)
    with dev.profile() as prof:
        kernel[N](x, local=16)
    (tuning,) = prof.processes[0].tunings
    assert (tuning.history, tuning.reason) == ((), "it is launched with local=")


def test_one_profile_covers_several_devices():
    devices = focl.devices()
    with focl.Profile(devices) as prof:
        for each in devices:
            each.zeros(N, "int32", name="x")
    assert prof.transfers["x", "fill"].timed == len(prof.processes[0].captures) == len(devices)


def test_devices_of_one_name_are_told_apart(simulated):
    captures = simulated().process().captures * 2
    assert [each.device for each in told_apart(captures)] == ["simulated", "#1 simulated"]


def test_numpy_numbers_are_options(dev):
    assert not dev.profile(sample=np.float32(0.5), timeline=np.int64(5)).kernels


def test_an_unnamed_array_cannot_be_chosen(dev):
    with pytest.raises(focl.ArgumentError, match="name="):
        dev.profile(only=[dev.empty(1)])


def test_a_profile_needs_a_list_of_devices(dev):
    for wrong in (dev, ["gpu"]):
        with pytest.raises(focl.ArgumentError, match="list of devices"):
            focl.Profile(wrong)


@pytest.mark.parametrize(
    "options",
    [
        {"sample": 0},
        {"sample": 2},
        {"sample": "1"},
        {"timeline": -1},
        {"timeline": 10**30},
        {"only": "x"},
        {"only": [3]},
    ],
)
def test_bad_options_are_refused(dev, options):
    with pytest.raises(focl.ArgumentError, match=next(iter(options))):
        dev.profile(**options)
