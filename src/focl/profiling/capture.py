"""What a profile holds, as plain records. Moments are nanoseconds and durations are seconds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from focl.profiling.overview import Overview
from focl.profiling.records import Peaks, Tuning
from focl.profiling.stats import Stats, grouped
from focl.profiling.timeline import Timeline

# Once a profile has this many rows of a sort, new names share one.
MAX_ROWS = 4096
OTHERS = "(others)"
_RANK = re.compile(r"rank \d+")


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
    overview: Overview | None = None
    peaks: Peaks | None = None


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
    site: str = ""
    nbytes: int = 0


class HostTotals:
    """Adds up host work by name."""

    def __init__(self) -> None:
        self.rows: dict[str, HostWork] = {}

    def add(self, name: str, seconds: float, times: int = 1) -> None:
        if name not in self.rows and len(self.rows) >= MAX_ROWS:
            name = OTHERS
        earlier = self.rows.get(name, HostWork(name, 0, 0.0))
        self.rows[name] = HostWork(name, earlier.times + times, earlier.total + seconds)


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
    habits: Mapping[str, Sequence[HostWork]] = {}
    """Other things that the host did again and again, by their kind. See `Habit`."""
    is_accelerated: bool = False


def told_apart(captures: Iterable[Capture]) -> Iterator[Capture]:
    """Number the later devices of one name, so that each keeps its own lanes and counter."""
    seen: Counter[str] = Counter()
    for capture in captures:
        name = capture.device
        yield capture._replace(device=f"#{seen[name]} {name}") if seen[name] else capture
        seen[name] += 1


def runs_of(processes: Sequence[Process]) -> dict[str, list[Process]]:
    """The ranks of an MPI job are one run, until a rank comes again. Others are one each."""
    runs: list[list[Process]] = []
    for process in processes:
        names = [each.name for each in (*(runs[-1] if runs else ()), process)]
        joins = len(set(names)) == len(names) > 1 and all(map(_RANK.fullmatch, names))
        runs += [[*runs.pop(), process] if joins else [process]]
    named: dict[str, list[Process]] = {}
    for run in runs:
        name = f"{len(run)} ranks" if run[1:] else run[0].name
        named[f"{name} #{len(named) + 1}" if name in named else name] = run
    return named


def named_after(file: str, processes: list[Process]) -> list[Process]:
    """A file's name tells runs of one script apart. A file with several has done that already."""
    if len(processes) != 1 or _RANK.fullmatch(processes[0].name):
        return processes
    return [processes[0]._replace(name=f"{file} ({processes[0].name})")]


def all_captures(processes: Sequence[Process]) -> list[Capture]:
    return [capture for process in processes for capture in process.captures]


def all_rows(processes: Sequence[Process]) -> list[Stats]:
    return [row for capture in all_captures(processes) for row in capture.rows]


def kernel_rows(processes: Sequence[Process]) -> list[Stats]:
    return [row for row in all_rows(processes) if row.command.kind == "kernel"]


def transfer_rows(processes: Sequence[Process]) -> list[Stats]:
    return [row for row in all_rows(processes) if row.command.kind != "kernel"]


def by_kernel(processes: Sequence[Process]) -> dict[str, Stats]:
    return grouped(kernel_rows(processes), lambda command: command.name)


def by_kernel_and_size(processes: Sequence[Process]) -> dict[tuple[str, tuple[int, ...]], Stats]:
    return grouped(kernel_rows(processes), lambda command: (command.name, command.size))


def by_array(processes: Sequence[Process]) -> dict[tuple[str, str], Stats]:
    return grouped(transfer_rows(processes), lambda command: (command.name, command.kind))
