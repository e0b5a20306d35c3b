"""Intervals of time that may overlap: how much they cover, and how to draw them apart."""

import heapq

import numpy as np

from focl.profiling.stats import NANOSECOND, Integers


class Coverage:
    """The length of a union of intervals that arrive roughly in order."""

    OPEN = 8192  # Earlier stretches are settled: a latecomer can no longer fill their gaps.

    def __init__(self) -> None:
        self._starts: Integers = np.empty(0, np.int64)
        self._ends: Integers = np.empty(0, np.int64)
        self._settled = self._horizon = 0

    def add(self, starts: Integers, ends: Integers) -> None:
        # Sorted apart, the starts and the ends still describe the same union.
        starts = self._sorted(self._starts, starts)
        ends = self._sorted(self._ends, ends)
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts = np.concatenate([starts[:1], starts[gaps + 1]])
        ends = np.concatenate([ends[gaps], ends[-1:]])
        if len(starts) > self.OPEN:
            self._settled += int((ends - starts)[: -self.OPEN].sum())
            self._horizon = int(ends[-self.OPEN - 1])
        self._starts, self._ends = starts[-self.OPEN :], ends[-self.OPEN :]

    def seconds(self) -> float:
        return (self._settled + int((self._ends - self._starts).sum())) * NANOSECOND

    def _sorted(self, old: Integers, new: Integers) -> Integers:
        return np.sort(np.concatenate([old, np.maximum(new, self._horizon)]), kind="stable")


def lanes(starts: Integers, ends: Integers) -> Integers:
    """Give each interval the lowest lane in which it overlaps no other."""
    result = np.zeros(len(starts), np.int64)
    order = np.lexsort((-ends, starts))
    starts, ends = starts[order], ends[order]
    if (starts[1:] >= ends[:-1]).all():
        return result
    taken: list[tuple[int, int]] = []
    free: list[int] = []
    chosen = []
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while taken and taken[0][0] <= start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        lane = heapq.heappop(free) if free else len(taken)
        heapq.heappush(taken, (end, lane))
        chosen.append(lane)
    result[order] = chosen
    return result
