"""Finding the problem size from which one host code path beats another."""

import bisect
from collections.abc import Callable, Sequence

Path = Callable[[int], float]
"""Runs a problem of the given size, and returns the seconds that it took."""

_RUNS = 5
_CLEAR = 2.0


def crossover(below: Path, above: Path, sizes: Sequence[int]) -> int:
    """The least of the ascending `sizes` at which `above` wins, or one more than the last.

    Once ahead it is taken to stay ahead, so bisection spares most sizes.
    """
    place = bisect.bisect_left(sizes, True, key=lambda size: _wins(above, below, size))
    return sizes[place] if place < len(sizes) else sizes[-1] + 1


def _wins(path: Path, other: Path, size: int) -> bool:
    # The first run of each may build kernels or fill caches.
    own, others = [path(size)], [other(size)]
    for _ in range(_RUNS):
        own.append(path(size))
        others.append(other(size))
        if not 1 / _CLEAR < min(own) / min(others) < _CLEAR:
            break
    return min(own) < min(others)
