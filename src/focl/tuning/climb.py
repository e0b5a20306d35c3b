"""Searching at once, when launches can be repeated freely because they run on scratch copies."""

import math
from collections.abc import Callable, Sequence
from typing import Generic

from focl.config.thresholds import Thresholds
from focl.tuning.policy import Directions, S

_CLOSE_RUNS = 5


class Climb(Generic[S]):
    """Follows each direction until it loses, and starts again from the best, while that gains.

    `measure` times one launch, and gives `inf` for a setting that was dropped. Noise only adds
    time, so a setting counts for its quickest launch.
    """

    def __init__(self, measure: Callable[[S], float], limits: Thresholds) -> None:
        self.times: dict[S, float] = {}
        self._measure = measure
        self._limits = limits

    def run(self, start: S, directions: Directions[S]) -> S:
        best = start
        self._time(best, _CLOSE_RUNS)
        while True:
            for direction in directions(best):
                self._follow(direction, best)
            leader = min(self.times, key=self.times.__getitem__)
            # The best may have been timed long ago, on a colder or busier device.
            for setting in (best, leader) * 2:
                self._time(setting, 1)
            if not self.times[leader] < self.times[best] * (1 - self._limits.margin / 2):
                return best
            best = leader

    def _follow(self, direction: Sequence[S], origin: S) -> None:
        quickest = self.times[origin]
        for setting in direction:
            if setting not in self.times:
                self._examine(setting)
            if self.times[setting] > quickest * (1 + self._limits.abandon):
                return
            quickest = min(quickest, self.times[setting])

    def _examine(self, setting: S) -> None:
        """Time a setting for as long as it might still be the best."""
        record = min(self.times.values())
        for allowed in (2, *[1 + self._limits.abandon] * (_CLOSE_RUNS - 1)):
            self._time(setting, 1)
            if self.times[setting] > record * allowed:
                return

    def _time(self, setting: S, runs: int) -> None:
        for _ in range(runs):
            self.times[setting] = min(self.times.get(setting, math.inf), self._measure(setting))
