"""How close each kernel came to what its device can do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from focl.profiling.capture import Process, all_captures
from focl.profiling.records import Countable, Inputs, Peaks, Work
from focl.profiling.stats import Stats, added, grouped

# A launch from Python costs the host roughly this much on any driver.
LAUNCH_SECONDS = 20e-6
_MOST_COUNTED = 256
_CLOSE = 0.5
_UNSEEN = Work(None, None, None, "focl did not see its source or its arguments")


def with_work(row: Stats, launches: Mapping[tuple[Countable, Inputs], int]) -> Stats:
    """Launches that were not described, or are too many to count, are taken to be like the rest."""
    if row.command.kind != "kernel":
        return row
    chosen = [*launches.items()][:: math.ceil(len(launches) / _MOST_COUNTED) or 1]
    works = [kernel.work(inputs) for (kernel, inputs), _ in chosen]
    counted = sum(times for _, times in chosen)
    total = added([_scaled(work, times, 1) for work, (_, times) in zip(works, chosen, strict=True)])
    is_estimate = counted != row.count and len(set(works)) > 1
    work = (
        _scaled(total, row.count, counted)._replace(is_estimate=is_estimate) if total else _UNSEEN
    )
    timed_bytes = (work.nbytes or 0) * (row.timed + row.inferred) // row.count
    return replace(row, work=work, nbytes=work.nbytes, timed_bytes=timed_bytes)


def _scaled(work: Work, times: int, parts: int) -> Work:
    nbytes, singles, doubles = (each and each * times // parts for each in work[:3])
    return work._replace(nbytes=nbytes, singles=singles, doubles=doubles)


class Limit(NamedTuple):
    stats: Stats
    work: Work
    peaks: Peaks | None

    @property
    def seconds(self) -> float:
        """Of all the launches that `work` covers."""
        return (self.stats.mean or 0) * self.stats.count

    @property
    def operations(self) -> int | None:
        singles, doubles = self.work.singles, self.work.doubles
        return None if singles is None or doubles is None else singles + doubles

    @property
    def floors(self) -> dict[str, float]:
        """The least seconds that each limit allows, of those that are known."""
        work, peaks, found = self.work, self.peaks, {}
        if peaks and work.nbytes is not None:
            found["memory"] = work.nbytes / peaks.memory
        if peaks and work.singles is not None and work.doubles is not None:
            found["arithmetic"] = work.singles / peaks.singles + work.doubles / (peaks.doubles or 1)
        return found

    @property
    def share(self) -> float | None:
        """Of the nearer peak. If one count is unknown, the other says something only if close."""
        floors = self.floors
        share = max(floors.values(), default=0) / self.seconds if self.seconds else 0
        return share if share and (len(floors) == 2 or share >= _CLOSE) else None

    @property
    def items(self) -> int:
        return math.prod(self.stats.command.size)

    @property
    def bound(self) -> str | None:
        if self.stats.mean is None:
            return None
        if (self.share or 0) < _CLOSE:
            if self.stats.mean < LAUNCH_SECONDS:
                return "launching"
            if self.peaks and self.stats.command.size and self.items < self.peaks.items:
                return "too few items"
        return max(self.floors, key=self.floors.__getitem__) if self.share else None

    @property
    def slack(self) -> float:
        """The seconds that a perfect kernel would save."""
        least = max([self.stats.count * LAUNCH_SECONDS / 2, *self.floors.values()])
        return max(self.seconds - least, 0)


def all_limits(processes: Sequence[Process], by_size: bool = False) -> list[Limit]:
    """The ranks of a run are taken together where their devices are alike."""
    rows: dict[Peaks | None, list[Stats]] = {}
    for capture in all_captures(processes):
        rows.setdefault(capture.peaks, []).extend(row for row in capture.rows if row.work)
    found = [
        Limit(stats, stats.work, peaks)
        for peaks, each in rows.items()
        for stats in grouped(each, lambda command: (command.name, command.size * by_size)).values()
        if stats.work
    ]
    return sorted(found, key=lambda each: -each.seconds)
