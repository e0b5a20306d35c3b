"""A host program as data: its arrays, and the launches of one pass."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Name:
    """Stands for one of a script's arrays."""

    number: int


class LocalWords(NamedTuple):
    count: int


class Launch(NamedTuple):
    kernel: str
    size: tuple[int, ...]
    group: tuple[int, ...] | None
    """What the suite's own host program uses."""
    arguments: tuple

    @property
    def padded(self):
        if self.group is None:
            return self.size
        return tuple(-(-n // each) * each for n, each in zip(self.size, self.group, strict=True))


@dataclass
class Script:
    defines: dict = field(default_factory=dict)
    keeps_groups: bool = False
    """The kernels use their work-groups, so focl is given the suite's too."""
    arrays: list = field(default_factory=list)
    launches: list = field(default_factory=list)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def array(self, data):
        self.arrays.append(np.ascontiguousarray(data))
        return Name(len(self.arrays) - 1)

    def noise(self, *shape):
        return self.rng.random(shape, np.float32)

    def random(self, *shape):
        return self.array(self.noise(*shape))

    def zeros(self, *shape, dtype="float32"):
        return self.array(np.zeros(shape, dtype))

    def nonsingular(self, n):
        """A matrix that can be factorised without pivoting."""
        return self.array(self.noise(n, n) + n * np.eye(n, dtype="float32"))

    def launch(self, kernel, size, group, *arguments):
        size, group = ((each,) if isinstance(each, int) else each for each in (size, group))
        if all(size):
            self.launches.append(Launch(kernel, size, group, arguments))


def fields(dtype, *names):
    return [(name, dtype) for name in names]


def structs(columns, *names):
    """Each row of a matrix as one struct."""
    return np.ascontiguousarray(columns).view(fields(columns.dtype, *names))[..., 0]
