"""A whole run in a fixed space: how busy each kind of command kept the device, bin by bin."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from focl.profiling.records import Command
from focl.profiling.stats import Integers

BINS = 256
MOST_SERIES = 64
_FIRST_WIDTH = 1000


class Series(NamedTuple):
    command: Command
    """The latest of its kind and name."""
    busy: Integers
    """Nanoseconds in each bin."""
    counts: Integers


class Overview(NamedTuple):
    start: int
    width: int
    series: list[Series]

    @property
    def seconds(self) -> float:
        """From the first command to the last."""
        return max((len(each.busy) for each in self.series), default=0) * self.width * 1e-9


class Bins:
    """They double their width whenever the run outgrows them."""

    def __init__(self) -> None:
        self._start: int | None = None
        self._width = _FIRST_WIDTH
        self._series: dict[Hashable, tuple[Command, NDArray[np.float64]]] = {}

    def cover(self, start: int, end: int) -> None:
        """Make room for commands within these moments."""
        self._start = start if self._start is None else self._start
        while end >= self._start + BINS * self._width:
            self._width *= 2
            for _, sums in self._series.values():
                sums[:] = np.pad(sums.reshape(2, -1, 2).sum(axis=2), [(0, 0), (0, BINS // 2)])

    def add(
        self, command: Command, starts: Integers, ends: Integers, weights: Integers, since: int
    ) -> None:
        """Each command stands for `weights` of its kind, which ran after the one before it.

        For the first, that one ended at `since`.
        """
        key: Hashable = command.kind, command.name
        if key not in self._series and len(self._series) >= MOST_SERIES:
            key, command = None, Command("kernel", "(others)")
        sums = self._series[key][1] if key in self._series else np.zeros((2, BINS))
        self._series[key] = command, sums
        assert self._start is not None
        amounts = (ends - starts) * weights
        starts = np.where(
            weights > 1, np.minimum(starts, np.append(since or starts[0], ends[:-1])), starts
        )
        starts, ends = ((each - self._start).clip(0) / self._width for each in (starts, ends))
        first, last = starts.astype(int), ends.astype(int).clip(max=BINS - 1)
        within = first == last
        for row, values in zip(sums, (amounts, weights), strict=True):
            row += np.bincount(first[within], values[within], BINS)
            for start, end, value in zip(
                starts[~within], ends[~within], values[~within], strict=True
            ):
                row += value * np.diff(np.arange(BINS + 1).clip(start, end)) / (end - start)

    def overview(self) -> Overview | None:
        if self._start is None:
            return None
        series = []
        for command, sums in self._series.values():
            used = sums[:, : int(np.flatnonzero(sums[1])[-1]) + 1]
            series.append(Series(command, *np.ceil(used - 1e-6).astype(np.int64)))
        return Overview(self._start, self._width, series)
