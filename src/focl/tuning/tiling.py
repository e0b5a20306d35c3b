"""Classes of launch sizes, and work-groups that are rarely far from the best."""

import functools
import math
from typing import NamedTuple

from focl.ndrange import NARROW_IDS, Shape, Target

_COMMON_ITEMS = 256
_SMALLEST_GOOD_GROUP = 32


class SizeClass(NamedTuple):
    """Launches that are within a factor of two of each other on every axis."""

    bits: Shape
    has_offset: bool
    wide: bool

    @classmethod
    @functools.lru_cache(256)
    def of(cls, offset: Shape, size: Shape) -> "SizeClass":
        wide = max(offset) + max(size) > NARROW_IDS
        return cls(tuple(extent.bit_length() for extent in size), any(offset), wide)

    @property
    def smallest(self) -> Shape:
        return tuple(1 << (bits - 1) for bits in self.bits)

    def __str__(self) -> str:
        ranges = " x ".join(f"{low}-{2 * low - 1}" for low in self.smallest)
        return f"{ranges} with an offset" if self.has_offset else ranges


def is_cliff(size: Shape, target: Target) -> bool:
    """Whether a driver, which needs divisors of the size, would have to use many tiny groups."""
    items = math.prod(size)
    tolerable = target.tiny_groups
    if items < tolerable:
        return False
    group = _dividing_group(size)
    return group < _SMALLEST_GOOD_GROUP and items // group >= tolerable


def is_awkward(size: Shape, target: Target) -> bool:
    """Whether the common group would serve a launch better than any that divides it."""
    items, group = math.prod(size), _dividing_group(size)
    if target.is_cpu and len(size) == 1 and items > 8 * _COMMON_ITEMS * target.compute_units:
        return group != _COMMON_ITEMS  # PoCL would compile the kernel anew for each divisor.
    return items > _COMMON_ITEMS and group < 2 * _SMALLEST_GOOD_GROUP


def _dividing_group(size: Shape) -> int:
    group = 1
    for extent in size:
        group *= _largest_divisor(extent, _COMMON_ITEMS // group)
    return group


@functools.lru_cache(16)  # Kernels tend to share their sizes.
def _largest_divisor(extent: int, most: int) -> int:
    while extent % most:
        most -= 1
    return most


def common_group(size: Shape, target: Target, adjacent_axis: int | None = None) -> Shape:
    """256 items, as square as the launch allows: never far off, however memory is laid out.

    On a GPU, it is a whole warp wide if the first axis is known to run along memory.
    """
    local = [1] * len(size)
    bias = [4 if adjacent_axis == 0 and not target.is_cpu else 1, 1, 1]
    room = [min(pair) for pair in zip(size, target.largest_extents, strict=False)]
    for _ in range(min(_COMMON_ITEMS, target.largest_group).bit_length() - 1):
        if growing := [axis for axis, group in enumerate(local) if 2 * group <= room[axis]]:
            local[min(growing, key=lambda axis: local[axis] / bias[axis])] *= 2
    return tuple(local)


def usual_group(size: Shape, target: Target) -> Shape:
    """A group that is rarely far from the best, and has no axis longer than the launch's."""
    room = min(128, target.largest_group)
    local = []
    for axis, extent in enumerate(size):
        wanted = room if axis == len(size) - 1 or target.is_cpu else min(room, 32)
        local.append(power_of_two_in(min(wanted, extent, target.largest_extents[axis])))
        room //= local[-1]
    return tuple(local)


def power_of_two_in(number: int) -> int:
    """The largest power of two that is at most `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
