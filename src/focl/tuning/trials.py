"""Judging one setting against the reference, from times that may be noisy, drifting or late."""

import math
import statistics

from focl.config.thresholds import Thresholds
from focl.tuning.setting import Verdict

ROUND_LENGTH = 4

Evidence = tuple[tuple[float, float], ...]
"""The ratio and the spread of each round that counted."""

# Noise rarely doubles a time, and each further round of so slow a setting is dear.
_HOPELESS = 2.0
# The share of many noisy rounds that a setting must win.
_CONVINCING = 0.85


class Round:
    """Consecutive launches: one on trial, between launches of the reference.

    The reference takes both even and odd places, so a workload that alternates shows as a jump
    and not as a gain.
    """

    def __init__(self, trial_place: int) -> None:
        self.trial_place = trial_place
        self.times: dict[int, float] = {}

    @property
    def complete(self) -> bool:
        return len(self.times) == ROUND_LENGTH

    @property
    def references(self) -> list[float]:
        return [time for place, time in self.times.items() if place != self.trial_place]

    @property
    def spread(self) -> float:
        """How far the reference's times are apart. It is infinite if any time is impossible."""
        if not all(time > 0 for time in self.times.values()):
            return math.inf
        return max(self.references) / min(self.references) - 1

    @property
    def ratio(self) -> float:
        """The trial's time over its neighbours', in which a steady drift cancels."""
        neighbours = self.times[self.trial_place - 1] + self.times[self.trial_place + 1]
        return 2 * self.times[self.trial_place] / neighbours


class Trial:
    """The evidence on one setting, against one reference."""

    def __init__(self, limits: Thresholds, evidence: Evidence = (), fewest_rounds: int = 1) -> None:
        self._fewest_rounds = fewest_rounds
        self.ratios = [ratio for ratio, _ in evidence]
        self.in_flight = 0
        self._limits = limits
        self._spreads = [spread for _, spread in evidence]
        self._discarded = self._doubts = 0

    @property
    def evidence(self) -> Evidence:
        return tuple(zip(self.ratios, self._spreads, strict=True))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def wants_round(self) -> bool:
        """One round at a time, unless the setting is winning: then more cost nothing."""
        winning = bool(self.ratios) and max(self.ratios) < 1 - self._limits.margin
        return self.in_flight < max(winning * (self._limits.rounds - len(self.ratios)), 1)

    def add(self, finished: Round) -> None:
        if finished.spread > self._limits.jump:
            self._discarded += 1
            # If every third launch is quick, the only steady rounds flatter the trial.
            self._doubts += finished.times[finished.trial_place] >= min(finished.references)
        else:
            self.ratios.append(finished.ratio)
            self._spreads.append(finished.spread)

    def verdict(self) -> Verdict | None:
        """None while more rounds are needed."""
        limits = self._limits
        if self._discarded > 4 * limits.rounds:
            return Verdict.LOST
        if len(self.ratios) < self._fewest_rounds:
            return None
        rounds, best, clear = len(self.ratios), min(self.ratios), 1 - limits.margin
        if best > _HOPELESS or (rounds > 1 and best > 1 + limits.abandon):
            return Verdict.LOST
        if rounds > 1 and best > clear:
            return Verdict.TIED
        wins = sum(ratio < clear for ratio in self.ratios) / (rounds + self._doubts)
        if rounds >= limits.rounds and wins == 1 and self._beyond_noise():
            return Verdict.WON
        if rounds >= 3 * limits.rounds:
            return Verdict.WON if wins >= _CONVINCING else Verdict.TIED
        return None

    def _beyond_noise(self) -> bool:
        noise = max(statistics.fmean(self._spreads), statistics.pstdev(self.ratios))
        return 1 - self.ratio > 3 * noise / math.sqrt(len(self.ratios))
