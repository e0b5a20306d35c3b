"""Paired comparison of two sources of timings, run until it is precise or out of time."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from focl.bench.confidence import Samples, estimate
from focl.errors import ArgumentError
from focl.terminal import encodable
from focl.units import format_seconds

Sampler = Callable[[], float]
"""Does the work once and returns the seconds that it took."""

_FIRST_LOOK = 8
_MOST_PAIRS = 200_000

# Not the global generator: the timed code may seed that, and its own numbers must not change.
_COIN = random.SystemRandom()


@dataclass(frozen=True, eq=False)
class Comparison:
    """How long b takes beside a."""

    ratio: float
    """The time of b over the time of a, in a typical pair."""
    interval: tuple[float, float]
    """Holds the true ratio with the stated confidence; (0, inf) if there were too few pairs."""
    confidence: float
    precision: float
    """The relative half-width that was asked of the interval."""
    elapsed: float
    a: Samples = field(repr=False)
    """Seconds per call, one sample for each pair."""
    b: Samples = field(repr=False)

    @classmethod
    def of_pairs(
        cls, a: Samples, b: Samples, *, confidence: float, precision: float, elapsed: float
    ) -> "Comparison":
        ratio, low, high = map(math.exp, estimate(np.log(b / a), confidence))
        return cls(ratio, (low, high), confidence, precision, elapsed, a, b)

    @property
    def significant(self) -> bool:
        low, high = self.interval
        return low > 1 or high < 1

    @property
    def resolution(self) -> float:
        """The smallest relative difference that this run could have seen."""
        low, high = self.interval
        return math.sqrt(high / low) - 1 if low else math.inf

    @property
    def time_needed(self) -> float:
        """About how many seconds a run takes to reach `precision`."""
        if math.isinf(self.resolution):
            return self.elapsed * max(2, _FIRST_LOOK / self.a.size)
        return self.elapsed * (math.log1p(self.resolution) / math.log1p(self.precision)) ** 2

    def __str__(self) -> str:
        return encodable(self._verdict())

    def _verdict(self) -> str:
        if math.isinf(self.resolution):
            return (
                f"Cannot tell: b took {self.ratio:.3g}× the time of a, but {self.a.size} pairs give"
                f" no interval. That needs at least {format_seconds(self.time_needed)}."
            )
        low, high = self.interval
        finding = (
            f"b takes {self.ratio:.4f}× the time of a"
            f" ({low:.4f} to {high:.4f} at {self.confidence * 100:g}%, {self.a.size:,} pairs)."
        )
        if self.significant:
            return finding
        doubt = f"Cannot tell: {finding} A difference under {self.resolution:.2%} would not show."
        if self.resolution <= self.precision:
            return doubt
        return (
            f"{doubt} Seeing {self.precision:.2%} needs about {format_seconds(self.time_needed)}."
        )


def check_limits(*, budget: float, precision: float = 1.0, confidence: float = 0.5) -> None:
    if not (isinstance(budget, Real) and budget > 0):
        raise ArgumentError(f"budget is a positive number of seconds, got {budget!r}.")
    if not (isinstance(precision, Real) and precision > 0):
        raise ArgumentError(f"precision is a positive fraction such as 0.01, got {precision!r}.")
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ArgumentError(f"confidence lies between 0 and 1, such as 0.95, got {confidence!r}.")


def compare_samplers(
    sample_a: Sampler,
    sample_b: Sampler,
    *,
    precision: float,
    budget: float,
    confidence: float = 0.95,
    clock: Callable[[], float] = time.perf_counter,
    coin: Callable[[], float] = _COIN.random,
) -> Comparison:
    """Take pairs of samples until the interval is within `precision` or `budget` seconds pass."""
    check_limits(budget=budget, precision=precision, confidence=confidence)
    start = clock()
    pairs: list[tuple[float, float]] = []
    next_look = _FIRST_LOOK
    while True:
        pairs.append(_pair(sample_a, sample_b, a_first=coin() < 0.5))
        elapsed = clock() - start
        spent = elapsed >= budget or len(pairs) == _MOST_PAIRS
        if spent or len(pairs) == next_look:
            a, b = np.array(pairs).T
            result = Comparison.of_pairs(
                a, b, confidence=confidence, precision=precision, elapsed=elapsed
            )
            if spent or result.resolution <= precision:
                return result
            # A look reads every pair, so looks thin out as the pairs pile up.
            next_look += next_look // 4


def _pair(sample_a: Sampler, sample_b: Sampler, *, a_first: bool) -> tuple[float, float]:
    """A random order makes drift and warm caches favour each side equally often."""
    if a_first:
        return sample_a(), sample_b()
    b = sample_b()
    return sample_a(), b
