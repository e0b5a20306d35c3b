"""What a profile holds, as plain records. Moments are nanoseconds and durations are seconds."""

from collections.abc import Sequence
from typing import NamedTuple

from focl.profiling.stats import Stats
from focl.profiling.timeline import Timeline


class Capture(NamedTuple):
    """One device's part. The rows cover the whole run, the timeline only its most recent part."""

    device: str
    rows: Sequence[Stats]
    elapsed: float
    busy: float
    peak_memory: int | None
    memory: Sequence[tuple[int, int]]
    timeline: Sequence[Timeline]
    dropped: int


class Span(NamedTuple):
    """One pass through a marked region of host code."""

    name: str
    thread: int
    start: int
    end: int


class HostWork(NamedTuple):
    """How often the host did something, and how long that took in all."""

    name: str
    times: int
    total: float


class Trial(NamedTuple):
    """One launch that the tuner timed."""

    at: float
    setting: str
    state: str
    seconds: float


class Tuning(NamedTuple):
    """Where the tuner stands with one kernel at one class of sizes."""

    kernel: str
    sizes: str
    variant: str
    gain: float | None
    history: Sequence[Trial]


class Process(NamedTuple):
    """One process's part. Its moments plus `clock_offset` are comparable between processes."""

    name: str
    clock_offset: int
    captures: Sequence[Capture]
    spans: Sequence[Span] = ()
    span_totals: Sequence[HostWork] = ()
    builds: Sequence[HostWork] = ()
    retrievals: Sequence[HostWork] = ()
    tunings: Sequence[Tuning] = ()
