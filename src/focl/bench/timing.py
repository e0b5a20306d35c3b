"""Timing of callables that queue work on devices."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from focl.bench.comparison import Comparison, check_limits, compare_samplers
from focl.bench.confidence import Samples
from focl.bench.measurement import Work
from focl.bench.results import Results
from focl.errors import ArgumentError
from focl.files import StrPath
from focl.profiling.records import Command, Timing
from focl.runtime import lifecycle
from focl.terminal import encodable
from focl.units import format_seconds

# A sample is a batch of calls, long enough that the one wait at its end hardly counts.
_SHORTEST_BATCH = 1e-3
_LONGEST_BATCH = 50e-3


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Seconds per call. Each sample is the mean of a batch of `calls` calls."""

    host: Samples
    """From the first call until the devices had finished."""
    device: Samples
    """The summed durations of the queued commands; empty if there were none."""
    calls: int

    def save(self, path: StrPath) -> None:
        """Write the samples as JSON, for `focl compare`."""
        devices = [context.info for context in lifecycle.contexts]
        Results.taken_here({"host": self.host, "device": self.device}, devices).save(path)

    def __str__(self) -> str:
        clocks = {"host": self.host, "device": self.device}
        lines = [f"{name:6} {_spread(times)}" for name, times in clocks.items() if times.size]
        lines.append(f"per call, in {self.host.size:,} batches of {self.calls:,}")
        return encodable("\n".join(lines))


def sync_devices() -> None:
    for context in list(lifecycle.contexts):
        context.sync()


def benchmark(
    fn: Work, *, budget: float = 1.0, calls: int | None = None, sync: Work = sync_devices
) -> Benchmark:
    """Time `fn` on the host's clock and the devices', for about `budget` seconds.

    `calls` fixes the calls per sample, and `sync` replaces the wait for every open device.
    """
    check_limits(budget=budget)
    calls = _warm_up([fn], calls, sync)
    deadline = time.perf_counter() + budget
    host: list[float] = []
    device: list[float] = []
    while not host or time.perf_counter() < deadline:
        # Events slow the host down, so each clock gets batches of its own.
        host.append(_host_seconds(fn, calls, sync))
        if busy := _device_seconds(fn, calls, sync):
            device.append(busy)
    return Benchmark(np.array(host), np.array(device), calls)


def compare(
    a: Work,
    b: Work,
    *,
    precision: float = 0.005,
    budget: float = 10.0,
    confidence: float = 0.95,
    calls: int | None = None,
    sync: Work = sync_devices,
) -> Comparison:
    """Time `b` against `a` until their ratio is known within `precision`, or `budget` seconds pass.

    `calls` fixes the calls per sample, and `sync` replaces the wait for every open device.
    """
    check_limits(budget=budget, precision=precision, confidence=confidence)
    calls = _warm_up([a, b], calls, sync)
    return compare_samplers(
        partial(_sample, a, calls, sync),
        partial(_sample, b, calls, sync),
        precision=precision,
        budget=budget,
        confidence=confidence,
    )


def _warm_up(functions: list[Work], calls: int | None, sync: Work) -> int:
    """Get first-call costs out of the way, and return the calls per batch."""
    if calls is not None and (not isinstance(calls, int) or calls < 1):
        raise ArgumentError(f"calls is a whole number of at least 1, got {calls!r}.")
    for fn in functions:
        if not callable(fn):
            raise ArgumentError(
                f"Only a function can be timed, got {type(fn).__name__}."
                " Wrap the call: lambda: kernel[n](x)."
            )
        _host_seconds(fn, 1, sync)
    return calls or _batch_size(functions, sync)


def _batch_size(functions: list[Work], sync: Work) -> int:
    def long_enough(calls: int) -> bool:
        batches = [calls * _host_seconds(fn, calls, sync) for fn in functions]
        return min(batches) >= _SHORTEST_BATCH or max(batches) >= _LONGEST_BATCH

    calls = 1
    # Asking twice keeps one hiccup from ending the search early.
    while not (long_enough(calls) and long_enough(calls)):
        calls *= 2
    return calls


def _sample(fn: Work, calls: int, sync: Work) -> float:
    if calls > 1:
        # A quick call would be charged for the switch from the other side's context and caches.
        fn()
    return _host_seconds(fn, calls, sync)


def _host_seconds(fn: Work, calls: int, sync: Work) -> float:
    sync()
    start = time.perf_counter_ns()
    for _ in range(calls):
        fn()
    sync()
    return max(time.perf_counter_ns() - start, 1) * 1e-9 / calls


def _device_seconds(fn: Work, calls: int, sync: Work) -> float:
    busy = _BusyTime()
    with ExitStack() as watching:
        for device in list(lifecycle.contexts):
            device.timings.add(busy)
            watching.callback(device.timings.remove, busy)
        _host_seconds(fn, calls, sync)
    return busy.nanoseconds * 1e-9 / calls


class _BusyTime:
    """An observer that adds up the durations of all commands."""

    def __init__(self) -> None:
        self.nanoseconds = 0

    def due(self, command: Command) -> int:
        return 0

    def record(self, timing: Timing) -> None:
        if 0 < timing.start <= timing.end:
            self.nanoseconds += timing.end - timing.start

    def count(self, command: Command, times: int) -> None:
        pass

    def memory(self, in_use: int) -> None:
        pass


def _spread(times: Samples) -> str:
    low, median, high = map(format_seconds, np.percentile(times, [5, 50, 95]))
    return f"{median} (5% to 95%: {low} to {high})"
