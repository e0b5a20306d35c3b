"""`prog.tune_threshold(...)`: tuning a named size that chooses between two host code paths."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

from focl.tuning.crossover import crossover

_HostPath = Callable[[int], object]


def find_threshold(
    below: _HostPath, above: _HostPath, sizes: Sequence[int], sync: Callable[[], None]
) -> int:
    def seconds(path: _HostPath, size: int) -> float:
        sync()
        started = perf_counter()
        path(size)
        sync()
        return perf_counter() - started

    return crossover(partial(seconds, below), partial(seconds, above), sizes)
