"""Shapes, strides and indices. Strides count elements."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from focl.errors import ArgumentError, OutOfRangeError
from focl.runtime.memory.packing import describe

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]


def as_shape(spelling: Any, *, smallest: int = 0) -> Shape:
    if type(spelling) is int and spelling >= 0:
        return (spelling,)
    if type(spelling) is tuple:
        for extent in spelling:
            if type(extent) is not int or extent < 0:
                break
        else:
            return spelling
    try:
        shape = tuple(map(operator.index, spelling if hasattr(spelling, "__len__") else [spelling]))
    except TypeError:
        shape = None
    if shape is None or min(shape, default=0) < smallest:
        raise ArgumentError(f"A shape is one or more whole numbers, 0 or more; got {spelling!r}.")
    return shape


def reshaped(size: int, spelling: ShapeLike) -> Shape:
    """A shape of `size` elements, in which one extent may be given as -1."""
    shape = as_shape(spelling, smallest=-1)
    if shape.count(-1) == 1 and (known := -math.prod(shape)):
        shape = tuple(size // known if extent == -1 else extent for extent in shape)
    if math.prod(shape) != size or -1 in shape:
        raise ArgumentError(f"Cannot reshape {size} elements to {spelling}.")
    return shape


def same_layout(first: Shape, second: Shape) -> bool:
    """Whether two shapes hold the same elements, in an order that is not in doubt."""
    squeezed = [[extent for extent in shape if extent != 1] for shape in (first, second)]
    flat = min(map(len, squeezed)) <= 1
    return squeezed[0] == squeezed[1] or (flat and math.prod(first) == math.prod(second))


@functools.lru_cache(256)
def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(256)
def is_contiguous(shape: Shape, strides: Shape) -> bool:
    usual = zip(shape, strides, contiguous_strides(shape), strict=True)
    return 0 in shape or all(extent == 1 or own == other for extent, own, other in usual)


def span(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The lowest and the highest element, counted from the first."""
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(each for each in reaches if each < 0), sum(each for each in reaches if each > 0)


def can_broadcast(shape: Shape, goal: Shape) -> bool:
    """As in an assignment, which lets leading axes of length 1 go."""
    padded = (1,) * len(shape) + goal
    return all(own in (1, other) for own, other in zip(shape[::-1], padded[::-1], strict=False))


def broadcast_strides(shape: Shape, strides: Shape, goal: Shape) -> Shape:
    if shape == goal:
        return strides
    if not can_broadcast(shape, goal):
        raise ArgumentError(f"The shape {shape} cannot be broadcast to {goal}.")
    own = tuple(stride * (extent != 1) for extent, stride in zip(shape, strides, strict=True))
    return ((0,) * len(goal) + own)[len(own) :]


def merged(axes: Sequence[Shape], arrays: int) -> list[Shape]:
    """As few axes as walk through the same elements, but one at least.

    Each is an extent, and then a stride for each of the `arrays`.
    """
    found: list[Shape] = []
    for axis in axes:
        extent, *strides = axis
        if found and found[-1][1:] == tuple([extent * each for each in strides]):
            found[-1] = (found[-1][0] * extent, *strides)
        elif extent != 1:
            found.append(axis)
    return found or [(1,) * (arrays + 1)]


def select(shape: Shape, strides: Shape | None, index: Any) -> tuple[int, Shape, Shape | None]:
    """The first element, the shape and the strides of `array[index]`. None is for C order."""
    # The two usual cases, quickly.
    if strides is None and type(index) is slice and index.step is None and len(shape) == 1:
        try:
            start, stop, _ = index.indices(shape[0])
            return start, (max(stop - start, 0),), None
        except TypeError:
            pass
    elif strides is None and type(index) is int and shape and 0 <= index < shape[0]:
        return index * math.prod(shape[1:]), shape[1:], None
    strides, first, axis = strides or contiguous_strides(shape), 0, 0
    extents, steps = [], []
    for key in _one_key_per_axis(index, len(shape)):
        if key is None:
            extents.append(1)
            steps.append(0)
            continue
        chosen, stride = _choose(key, shape[axis], shape), strides[axis]
        if isinstance(chosen, range):
            extents.append(extent := len(chosen))
            steps.append(chosen.step * stride if extent > 1 else 0)
            chosen = chosen.start
        first += chosen * stride
        axis += 1
    return first, tuple(extents), tuple(steps)


def _choose(key: Any, extent: int, shape: Shape) -> int | range:
    try:
        if isinstance(key, bool):  # To NumPy it is a mask, not a 0 or 1.
            raise TypeError
        chosen: int | range = range(extent)[key]
    except IndexError:
        raise OutOfRangeError(f"Index {key} is out of range for the shape {shape}.") from None
    except (TypeError, ValueError):
        raise ArgumentError(
            f"An index is a whole number, a slice, None or ..., got {describe(key)}. For other "
            "indexing, write a kernel or download with .numpy()."
        ) from None
    return chosen


def _one_key_per_axis(index: Any, rank: int) -> list[Any]:
    keys = list(index) if isinstance(index, tuple) else [index]
    count, gap = 0, None
    for place, key in enumerate(keys):
        if key is ... and gap is None:
            gap = slice(place, place + 1)
        else:
            count += key is not None
    if count > rank:
        raise OutOfRangeError(f"Got {count} indices for an array of {rank} dimensions.")
    keys[gap or slice(len(keys), None)] = [slice(None)] * (rank - count)
    return keys
