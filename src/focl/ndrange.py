"""The geometry of launches, and the limits that a device puts on it."""

import math
import operator
from enum import Enum, auto
from typing import NamedTuple, SupportsIndex

from focl.errors import ArgumentError

Shape = tuple[int, ...]

NARROW_IDS = 1_000_000_000
"""A kernel with `int` ids needs its rounded-up range to stay below 2**30."""


class NDRange(NamedTuple):
    """A launch, or a part of one. With no `local`, the driver chooses the groups."""

    offset: Shape
    size: Shape
    local: Shape | None


class Edges(Enum):
    """What becomes of the items that are left over after the last whole group."""

    NONE = auto()
    """There must be none."""
    GUARDED = auto()
    """The size is rounded up, if the kernel's own guard stops the extra items."""
    MASKED = auto()
    """The size is rounded up, and a rewritten kernel is told the real range."""
    TAILS = auto()


class Limit(NamedTuple):
    """A kernel's guard: an item does nothing unless `id + less + addends < parameter`."""

    axis: int
    place: int
    less: int = 0
    addends: tuple[int, ...] = ()
    """The places of integer parameters."""


class Cover(NamedTuple):
    """How a plan covers any range of its size class."""

    edges: Edges
    local: Shape | None
    limits: tuple[Limit, ...] = ()
    spans: Shape = ()
    """The items of one group, if a work-item runs several."""
    axes: Shape = ()
    """The user's axis for each of the launch's, if they differ."""
    most: int = 0
    """The most work-items to launch, if they stride through the range."""


class Layout(NamedTuple):
    """Where the arrays of a launch lie."""

    shifted: tuple[int, ...] = ()
    """The places of the views whose offset the kernel has to add."""
    aligned: bool = True
    """The buffers are the driver's own, and so aligned and apart. Users' host memory may not be."""


class Target(NamedTuple):
    """A device's kind and limits."""

    type: str
    vendor: str
    compute_units: int
    largest_group: int
    largest_extents: Shape
    local_memory: int

    @property
    def is_cpu(self) -> bool:
        return self.type == "cpu"

    @property
    def tiny_groups(self) -> int:
        """How many tiny groups cost as much as avoiding them.

        That takes one more enqueue on a GPU, and on a CPU one more compilation, because PoCL
        compiles a kernel anew for each shape.
        """
        return 1_000_000 if self.is_cpu else 16_000


def round_up(count: SupportsIndex, multiple: SupportsIndex) -> int:
    """The smallest multiple of `multiple` that is at least `count`."""
    try:
        count, multiple = operator.index(count), operator.index(multiple)
    except TypeError:
        multiple = 0
    if multiple < 1:
        raise ArgumentError("round_up needs two whole numbers, the second of them 1 or more.")
    return -(-operator.index(count) // multiple) * multiple


def body_and_tails(offset: Shape, size: Shape, local: Shape, target: Target) -> list[NDRange]:
    """As many whole groups as fit, then one thin range for each axis that has a remainder."""
    body = tuple(extent - extent % group for extent, group in zip(size, local, strict=True))
    parts = [NDRange(offset, body, local)]
    # One shape for all tails spares PoCL a compilation for each remainder.
    tail_local = (1,) * len(size) if target.is_cpu else None
    for axis, covered in enumerate(body):
        start = replaced(offset, axis, offset[axis] + covered)
        extents = (*body[:axis], size[axis] - covered, *size[axis + 1 :])
        parts.append(NDRange(start, extents, tail_local))
    return [part for part in parts if all(part.size)]


def divides(local: Shape, size: Shape) -> bool:
    return all(extent % group == 0 for extent, group in zip(size, local, strict=True))


def fits(local: Shape, target: Target) -> bool:
    within = all(
        1 <= group <= most for group, most in zip(local, target.largest_extents, strict=False)
    )
    return within and math.prod(local) <= target.largest_group


def axes_of(rank: int, swapped: bool) -> tuple[int, ...]:
    """The user's axis for each of a rewritten kernel's, and the other way round."""
    return ((1, 0, 2) if swapped else (0, 1, 2))[:rank]


def replaced(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
