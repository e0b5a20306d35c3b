"""Searching at once, when launches can be repeated freely because they run on scratch copies."""

import math
from collections.abc import Callable, Sequence
from typing import Generic

from focl.config.thresholds import Thresholds
from focl.tuning.policy import Directions, S

_MOST_PAIRS = 5
# A first launch may be slow for reasons of its own, but not this slow.
_HOPELESS = 5.0


class Climb(Generic[S]):
    """Follows each direction until it loses, and starts again from the best, while that gains.

    `measure` times one launch, and gives `inf` for a setting that was dropped.
    """

    def __init__(self, start: S, measure: Callable[[S], float], limits: Thresholds) -> None:
        self.best = self._start = start
        self.gain = 1.0
        self.times = {start: measure(start)}
        """Each setting's time, as it would be at the pace that the device had at the start."""
        self._measure = measure
        self._limits = limits

    def run(self, directions: Directions[S]) -> None:
        origin = None
        while self.best != origin and math.isfinite(self.times[self.best]):
            origin = self.best
            for direction in directions(origin):
                self._follow(direction, self.times[origin])
                if self.best != origin:
                    break
        if self.best != self._start:
            # A chain of wins could be noise, so the winner meets the start again.
            self.gain = self._ratio(self._start)
            if not 1 < self.gain < math.inf:
                self.best, self.gain = self._start, 1.0

    def _follow(self, direction: Sequence[S], quickest: float) -> None:
        for setting in direction:
            if setting not in self.times:
                ratio = self._ratio(setting)
                self.times[setting] = ratio * self.times[self.best]
                if ratio < 1 - self._limits.margin / 2:
                    self.best = setting
            if self.times[setting] > quickest * (1 + self._limits.abandon):
                return
            quickest = min(quickest, self.times[setting])

    def _ratio(self, setting: S) -> float:
        """Time a setting and the best in turn, while it might win. Noise only ever adds time."""
        own = best = math.inf
        for pair in range(_MOST_PAIRS):
            own = min(own, self._measure(setting))
            if math.isinf(own):
                return own
            best = min(best, self._measure(self.best))
            if math.isinf(best):
                return best
            if own / best > (1 + self._limits.abandon / pair if pair else _HOPELESS):
                break
        return own / best
