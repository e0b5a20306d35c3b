"""What it costs to launch a kernel that does nothing, and to read the clocks that say so."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from focl.bench.confidence import Samples
from focl.bench.measurement import Measurement, rounds
from focl.driver.bare import EmptyKernel

_DEPTHS = {"one by one": 1, "in bulk": 100}
_STAGES = ("queued to submit", "submit to start", "start to end")


class _Case(NamedTuple):
    name: str
    kernel: EmptyKernel
    launch: Callable[[], Any]
    has_timestamps: bool = False


def latencies(
    plain: EmptyKernel, profiled: EmptyKernel, *, warm_up: int, launches: int, budget: float
) -> Iterator[Measurement]:
    cases = [
        _Case("no event", plain, plain.launch),
        _Case("event", plain, plain.launch_with_event),
        _Case("profiling, no event", profiled, profiled.launch),
        _Case("profiling, event", profiled, profiled.launch_with_event, has_timestamps=True),
    ]
    share = budget / len(cases) / len(_DEPTHS)
    for pace, depth in _DEPTHS.items():
        for case in cases:
            _run(case, max(warm_up, 1), depth, share)
            round_trips, stamps = _run(case, launches, depth, share)
            yield Measurement(f"{pace}, {case.name}: round trip", round_trips)
            for stage, seconds in _stages(stamps):
                yield Measurement(f"{pace}, {case.name}: {stage}", seconds)


def clocks(profiled: EmptyKernel) -> Iterator[Measurement]:
    steps = np.diff([time.perf_counter_ns() for _ in range(100_000)]) * 1e-9
    yield Measurement("host: cost of a reading", steps.mean(keepdims=True))
    yield Measurement("host: smallest step seen", np.sort(steps[steps > 0])[:1])

    events = [profiled.launch_with_event() for _ in range(1000)]
    profiled.finish()
    start = time.perf_counter()
    stamps = np.array([profiled.timestamps(event) for event in events])
    cost = (time.perf_counter() - start) / stamps.size
    yield Measurement("device: cost of a reading", np.array([cost]))
    yield Measurement("device: stated resolution", np.array([profiled.timer_resolution * 1e-9]))
    # Only from start to end: the other two times may come from the host's clock.
    tick = np.gcd.reduce(stamps[:, 3] - stamps[:, 2])
    yield Measurement("device: step that all durations share", np.array([tick * 1e-9]))


def _run(
    case: _Case, launches: int, depth: int, budget: float
) -> tuple[Samples, NDArray[np.int64]]:
    """The host's seconds per launch for each batch of `depth`, and each launch's timestamps."""
    batch = range(min(depth, launches))
    round_trips: list[float] = []
    stamps: list[list[int]] = []
    for _ in rounds(launches // len(batch), budget):
        start = time.perf_counter()
        events = [case.launch() for _ in batch]
        case.kernel.finish()
        round_trips.append((time.perf_counter() - start) / len(batch))
        if case.has_timestamps:
            stamps += map(case.kernel.timestamps, events)
    return np.array(round_trips), np.array(stamps, np.int64).reshape(-1, 4)


def _stages(stamps: NDArray[np.int64]) -> Iterator[tuple[str, Samples]]:
    """Times of zero and times that run backwards, which some drivers give, are left out."""
    for index, stage in enumerate(_STAGES):
        begin, end = stamps[:, index], stamps[:, index + 1]
        possible = (begin > 0) & (end >= begin)
        if possible.any():
            yield stage, (end - begin)[possible] * 1e-9
