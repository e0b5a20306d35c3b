"""What a kernel of the suite is made of."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The share of the full problem that each kind of run gets.
GPU, CPU, TINY = 1.0, 1 / 16, 1 / 4096


class Problem(NamedTuple):
    """A launch size, and arguments as NumPy arrays and NumPy scalars."""

    size: tuple[int, ...]
    args: list


class Draw:
    """Random sizes and data. With `rounded`, every size is a power of two."""

    def __init__(self, seed: int, scale: float, rounded: bool = False) -> None:
        self.rng = np.random.default_rng(seed)
        self.scale = scale
        self.rounded = rounded

    def between(self, low: float, high: float) -> int:
        value = int(self.rng.integers(max(1, int(low)), max(1, int(high)) + 1))
        return 2 ** round(np.log2(value)) if self.rounded else value

    def extent(self, typical: int, power: float = 1) -> int:
        """A size near `typical`, for an axis that takes this power of the scale."""
        middle = typical * self.scale**power
        return self.between(0.75 * middle, 1.25 * middle)

    def floats(self, *shape: int, low: float = 0, high: float = 1) -> np.ndarray:
        values = self.rng.random(shape, dtype="float32")
        values *= high - low
        values += low
        return values

    def integers(self, *shape: int, below: int, dtype: str) -> np.ndarray:
        return self.rng.integers(below, size=shape, dtype=dtype)


class Case(NamedTuple):
    name: str
    source: str
    problem: Callable[[Draw], Problem]


def case(source: str) -> Callable[[Callable[[Draw], Problem]], Case]:
    """Pair a kernel with the function of the same name that draws its problem."""
    return lambda problem: Case(problem.__name__, source, problem)


def zeros(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.zeros(shape, dtype)
