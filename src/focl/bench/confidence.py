"""An interval for the centre of noisy samples that stays valid however often it is looked at.

For each candidate centre a gambler bets, sample by sample, that the next one falls above it. At
the true centre the game is fair, so by Ville's inequality the chance that the stake *ever* grows
k-fold is at most 1/k. The interval holds the centres at which neither that gambler nor the one
who bets on "below" has got rich. Payoffs are clipped, so an outlier counts as one ordinary sample
and nothing is assumed of the noise's shape.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]

# The share of the purse that each bet risks. Bold bets settle a large effect in seven samples;
# timid ones find an effect that is a thousandth of the noise.
_BETS = 0.99 / 2.0 ** np.arange(11)
_PURSES = 1 / np.arange(1, _BETS.size + 1)
_PURSES /= _PURSES.sum()

# Twice the median deviation is Huber's usual limit, which keeps 95% of the mean's efficiency.
_CLIP_DEVIATIONS = 2.0
_FINEST_SCALE = 1e-9


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float


def estimate(samples: Samples, confidence: float) -> Estimate:
    """The robust centre of `samples`. Its bounds are infinite while there are too few."""
    scales = _scales(samples)
    rich = math.log(2 / (1 - confidence))
    return Estimate(
        _huber_centre(samples),
        _lower_bound(samples, scales, rich),
        -_lower_bound(-samples, scales, rich),
    )


def _scale(samples: Samples) -> float:
    deviation = float(np.median(np.abs(samples - np.median(samples))))
    return max(_CLIP_DEVIATIONS * deviation, _FINEST_SCALE)


def _scales(samples: Samples) -> Samples:
    """Where each payoff is clipped. A fair bet may depend only on the samples before it."""
    scales = np.full(samples.size, _FINEST_SCALE)
    seen = 4
    while seen < samples.size:
        scales[seen : 2 * seen] = _scale(samples[:seen])
        seen *= 2
    return scales


def _huber_centre(samples: Samples) -> float:
    scale = _scale(samples)

    def most_lie_above(centre: float) -> bool:
        return bool(np.clip(samples - centre, -scale, scale).sum() > 0)

    middle = float(np.median(samples))
    return _last_true(most_lie_above, middle - scale, middle + scale)


def _lower_bound(samples: Samples, scales: Samples, rich: float) -> float:
    def refuted(centre: float) -> bool:
        payoffs = np.clip((samples - centre) / scales, -1, 1)
        growth = np.log1p(np.outer(_BETS, payoffs)).sum(axis=1)
        return bool(np.logaddexp.reduce(growth + np.log(_PURSES)) >= rich)

    below_all = float((samples - scales).min())
    if not refuted(below_all):
        return -math.inf
    return _last_true(refuted, below_all, float(samples.max()))


def _last_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(22):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
