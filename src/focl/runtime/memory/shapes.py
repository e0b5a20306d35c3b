"""Shapes and indices of arrays that are always contiguous, in C order."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from focl.errors import ArgumentError, OutOfRangeError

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


def select(shape: Shape, index: Any) -> tuple[int, Shape]:
    """The first element and the shape of `array[index]`."""
    # The two usual cases, quickly.
    if type(index) is slice and index.step is None and len(shape) == 1:
        try:
            start, stop, _ = index.indices(shape[0])
            return (start, (stop - start,)) if stop > start else (0, (0,))
        except TypeError:
            pass
    elif type(index) is int and shape and 0 <= index < shape[0]:
        return index * math.prod(shape[1:]), shape[1:]
    keys = _one_key_per_axis(index, len(shape))
    first, selected, stride = 0, [], math.prod(shape)
    spread, contiguous = False, True
    for key, extent in zip(keys, shape, strict=True):
        stride //= extent or 1
        chosen = _choose(key, extent, shape)
        if isinstance(chosen, range):
            selected.append(len(chosen))
        else:
            chosen = range(chosen, chosen + 1)
        first += chosen.start * stride
        if (len(chosen) > 1 and chosen.step != 1) or (spread and len(chosen) != extent):
            contiguous = False
        spread = spread or len(chosen) > 1
    if 0 in selected:
        return 0, tuple(selected)
    if not contiguous:
        raise ArgumentError(
            f"The slice {index!r} of the shape {shape} is not contiguous, so it cannot be a view. "
            "Slice leading axes with a step of 1, or index the result of .numpy()."
        )
    return first, tuple(selected)


def _choose(key: Any, extent: int, shape: Shape) -> int | range:
    try:
        if isinstance(key, bool):  # To NumPy it is a mask, not a 0 or 1.
            raise TypeError
        chosen: int | range = range(extent)[key]
    except IndexError:
        raise OutOfRangeError(f"Index {key} is out of range for the shape {shape}.") from None
    except (TypeError, ValueError):
        raise ArgumentError(f"An index is a whole number or a slice, got {key!r}.") from None
    return chosen


def _one_key_per_axis(index: Any, rank: int) -> list[Any]:
    keys = list(index) if isinstance(index, tuple) else [index]
    gap = next((place for place, key in enumerate(keys) if key is ...), len(keys))
    del keys[gap : gap + 1]
    if len(keys) > rank:
        raise OutOfRangeError(f"Got {len(keys)} indices for an array of {rank} dimensions.")
    keys[gap:gap] = [slice(None)] * (rank - len(keys))
    return keys
