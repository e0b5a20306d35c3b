"""What `benchmark` and `compare` call, wait for and return. No assertion depends on a speed."""

import numpy as np
import pytest

import focl
from focl.bench import timing
from focl.bench.results import Results


@pytest.fixture(scope="module")
def count(dev):
    return dev.compile("kernel void count(global int *n) { *n += 1; }").count[1]


@pytest.fixture
def clock(monkeypatch):
    """Nanoseconds that pass only when a test adds them."""
    now = [0]
    monkeypatch.setattr(timing.time, "perf_counter_ns", lambda: now[0])
    return now


def test_benchmark_gives_samples_of_both_clocks(dev, count, tmp_path):
    counter = dev.zeros(1, "int32")
    result = focl.benchmark(lambda: count(counter), budget=0.05, calls=3)

    assert result.calls == 3
    assert result.host.size == result.device.size >= 1
    assert (result.host > 0).all() and (result.device > 0).all()
    assert counter.numpy()[0] == 1 + 3 * (result.host.size + result.device.size)
    assert not dev.context.timings.observers
    assert str(result).startswith("host") and "device" in str(result)

    result.save(tmp_path / "count.json")
    saved = Results.load(tmp_path / "count.json")
    np.testing.assert_allclose(saved.seconds["device"], result.device, atol=1e-12)
    assert dev.name in saved.environment["device"]


def test_a_function_that_queues_nothing_has_no_device_samples(tmp_path):
    result = focl.benchmark(lambda: None, budget=0.01)
    assert result.host.size and not result.device.size
    assert "device" not in str(result)
    result.save(tmp_path / "idle.json")
    assert list(Results.load(tmp_path / "idle.json").seconds) == ["host"]


def test_every_queue_has_finished_when_the_clock_stops(dev, count):
    counter, queue, events = dev.zeros(1, "int32"), dev.queue(), []

    def launch():
        for event in events:
            event.wait(timeout=0)
        with queue:
            count(counter)
        events[:] = [queue.record()]

    focl.compare(launch, launch, budget=0.02, calls=1)


def test_the_wait_is_inside_the_clock_and_the_first_call_is_not(clock):
    queued = [10**9]

    def sync():
        clock[0] += sum(queued)
        queued.clear()

    result = focl.compare(lambda: queued.append(10_000), lambda: queued.append(25_000), sync=sync)
    assert result.ratio == pytest.approx(2.5)
    assert result.significant
    np.testing.assert_allclose(result.a, 10e-6)


def test_quick_calls_are_batched_to_a_millisecond(clock):
    def work():
        clock[0] += 10_000

    assert focl.benchmark(work, budget=0.001).calls == 128


def test_a_failing_function_leaves_no_observer_behind(dev):
    def fail_when_watched():
        if dev.context.timings.observers:
            raise KeyError

    dev.sync()
    with pytest.raises(KeyError):
        focl.benchmark(fail_when_watched, calls=1)
    assert not dev.context.timings.observers


def test_a_call_in_place_of_a_function_says_what_to_write():
    with pytest.raises(focl.ArgumentError, match=r"got NoneType\. Wrap the call: lambda"):
        focl.compare(print, None)


@pytest.mark.parametrize("limit", [{"calls": 0}, {"calls": 1.5}, {"budget": 0}, {"budget": "1"}])
def test_senseless_limits_are_refused_before_any_call(limit):
    with pytest.raises(focl.ArgumentError, match=next(iter(limit))):
        focl.benchmark(pytest.fail, **limit)
