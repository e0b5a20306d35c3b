"""One thing that `focl bench` times, and the loop that samples it."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from focl.bench.confidence import Samples

Work = Callable[[], object]

_MOST_SAMPLES = 1000


class Measurement(NamedTuple):
    name: str
    seconds: Samples
    work: int = 0
    """The bytes or operations in each sample, where a rate makes sense."""

    @property
    def rate(self) -> float:
        """Billions of units of work per second, in the median sample."""
        return self.work / float(np.median(self.seconds)) / 1e9


def rounds(most: int, budget: float) -> Iterator[int]:
    """Count up to `most`, but stop after the round in which `budget` seconds run out."""
    deadline = time.perf_counter() + budget
    for index in range(most):
        yield index
        if time.perf_counter() >= deadline:
            return


def measure(name: str, fn: Work, sync: Work, budget: float, work: int = 0) -> Measurement:
    """Time `fn` with a wait after each call, once a first call is out of the way."""

    def seconds() -> float:
        start = time.perf_counter()
        fn()
        sync()
        return time.perf_counter() - start

    seconds()
    return Measurement(name, np.array([seconds() for _ in rounds(_MOST_SAMPLES, budget)]), work)
