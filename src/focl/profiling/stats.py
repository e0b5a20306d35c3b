"""Statistics of many commands in a bounded space."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from focl.profiling.records import Command, Work

Integers = NDArray[np.int64]
Key = TypeVar("Key")

NANOSECOND = 1e-9


@dataclass(frozen=True)
class Stats:
    """What a group of commands cost, in seconds, bytes and bytes per second.

    Of the `count` commands, `timed` were measured, `inferred` were passed over by sampling and
    are estimated in `total`, `impossible` had unusable timestamps, and the rest are unfinished.
    A figure is None where nothing was measured. A kernel's `nbytes` is the least traffic that its
    launches needed, and None if that cannot be told.
    """

    command: Command  # A recent one of the costliest size, for its variant and resources.
    count: int = 0
    nbytes: int | None = 0
    timed: int = 0
    inferred: int = 0
    impossible: int = 0
    total: float = 0.0
    min: float | None = None
    max: float | None = None
    timed_bytes: int = 0
    min_rate: float | None = None
    max_rate: float | None = None
    histogram: Mapping[int, int] = field(default_factory=dict, repr=False)
    work: Work | None = None
    site: str = ""
    """The user's file and line that first gave such a command."""

    @property
    def estimated(self) -> bool:
        return self.inferred > 0

    @property
    def unfinished(self) -> int:
        return self.count - self.timed - self.inferred - self.impossible

    @property
    def mean(self) -> float | None:
        return self.total / (self.timed + self.inferred) if self.timed else None

    @property
    def median(self) -> float | None:
        return self._quantile(0.5)

    @property
    def p99(self) -> float | None:
        return self._quantile(0.99)

    @property
    def rate(self) -> float | None:
        if self.nbytes is None:
            return None
        return self.timed_bytes / self.total if self.timed_bytes and self.total else None

    def _quantile(self, fraction: float) -> float | None:
        if self.min is None or self.max is None:
            return None
        durations = sorted(self.histogram)
        reached = np.cumsum([self.histogram[duration] for duration in durations])
        rank = fraction * (self.timed - 1)
        neighbours = np.searchsorted(reached, [np.floor(rank), np.ceil(rank)], side="right")
        value = np.interp(rank % 1, [0, 1], np.take(durations, neighbours)) * NANOSECOND
        return float(np.clip(value, self.min, self.max))


def measured(command: Command, durations: Integers, nbytes: Integers) -> Stats:
    """Describe one or more timed commands. Counting them is left to the caller."""
    moving = (nbytes > 0) & (durations > 0)
    rates = nbytes[moving] / (durations[moving] * NANOSECOND)
    bins, counts = np.unique(_three_digits(durations), return_counts=True)
    return Stats(
        command,
        timed=len(durations),
        total=int(durations.sum()) * NANOSECOND,
        min=int(durations.min()) * NANOSECOND,
        max=int(durations.max()) * NANOSECOND,
        timed_bytes=int(nbytes.sum()),
        min_rate=float(rates.min()) if rates.size else None,
        max_rate=float(rates.max()) if rates.size else None,
        histogram=dict(zip(bins.tolist(), counts.tolist(), strict=True)),
    )


def merged(parts: Sequence[Stats]) -> Stats:
    histogram: Counter[int] = Counter()
    for part in parts:
        histogram.update(part.histogram)
    costliest = max(parts, key=lambda part: part.total)
    return Stats(
        costliest.command,
        count=sum(part.count for part in parts),
        nbytes=_sum([part.nbytes for part in parts]),
        timed=sum(part.timed for part in parts),
        inferred=sum(part.inferred for part in parts),
        impossible=sum(part.impossible for part in parts),
        total=sum(part.total for part in parts),
        min=min(_known(part.min for part in parts), default=None),
        max=max(_known(part.max for part in parts), default=None),
        timed_bytes=sum(part.timed_bytes for part in parts),
        min_rate=min(_known(part.min_rate for part in parts), default=None),
        max_rate=max(_known(part.max_rate for part in parts), default=None),
        histogram=dict(histogram),
        work=added(
            [part.work for part in sorted(parts, key=lambda part: -part.total) if part.work]
        ),
        site=costliest.site,
    )


def added(works: Sequence[Work]) -> Work | None:
    """Remarks come from the first that has any."""
    if not works:
        return None
    nbytes, singles, doubles, *remarks = zip(*works, strict=True)
    first = (next(filter(None, each), each[0]) for each in remarks)
    return Work(_sum(nbytes), _sum(singles), _sum(doubles), *first)


def _sum(figures: Sequence[int | None]) -> int | None:
    return None if None in figures else sum(filter(None, figures))


def grouped(rows: Iterable[Stats], key: Callable[[Command], Key]) -> dict[Key, Stats]:
    """Merge the rows that share a key. The costliest group comes first."""
    groups: dict[Key, list[Stats]] = {}
    for row in rows:
        groups.setdefault(key(row.command), []).append(row)
    totals = {name: merged(parts) for name, parts in groups.items()}
    return dict(sorted(totals.items(), key=lambda item: -item[1].total))


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _three_digits(durations: Integers) -> Integers:
    """Round to the digits that a table shows, which leaves at most 900 bins per decade."""
    surplus_digits = np.log10(np.maximum(durations, 100)).astype(np.int64) - 2
    step = 10**surplus_digits
    rounded: Integers = (durations + step // 2) // step * step
    return rounded
