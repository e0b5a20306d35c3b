"""Stable sorts: by counting for short rows, and by radix for long ones."""

from typing import Any, TypeVar

import numpy as np

from focl.api.kernel import Kernel
from focl.api.operations import elementwise, reductions, rows, templates, view
from focl.api.operations.templates import Text
from focl.api.operations.view import View
from focl.compiler.defines import type_name
from focl.errors import ArgumentError
from focl.ndrange import Target, round_up
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.shapes import Shape
from focl.units import KiB

V = TypeVar("V", bound=View)

_DIGITS = 256
_ORDER = np.dtype("int64")
# A GPU makes this many comparisons in less time than the launches of a radix sort take.
_FEW_COMPARISONS = 1 << 22
_MOST_PER_LANE = 15
_BESIDE_THE_TILE = 13 * KiB
_SMALLEST_CHUNK_OF_ONE = 4096
_STEPS = {"r": "rank", "c": "count_digits", "m": "move_by_digit"}


def sort(array: View, axis: Any) -> None:
    along = array._transposed(_with_last(array, axis))
    elementwise.assign(
        along, _sorted(along, wants_order=False)._viewed(along._shape, None, 0, array._dtype)
    )


def argsort(array: V, axis: Any) -> V:
    if axis is None:
        array, axis = elementwise.contiguous(array)._viewed((array.size,), None), 0
    axes = _with_last(array, axis)
    order = _sorted(array._transposed(axes), wants_order=True)
    return order if axes[-1] == array.ndim - 1 else elementwise.copied(order._transposed(axes))


def _with_last(array: View, axis: Any) -> Shape:
    """The axes, with this one and the last exchanged."""
    if array._dtype.kind not in "biuf":
        raise ArgumentError(f"focl cannot sort {array._dtype}. Download the array with .numpy().")
    [place], axes = rows.checked_axes([axis], array.ndim), list(range(array.ndim))
    axes[place], axes[-1] = axes[-1], place
    return tuple(axes)


def _sorted(array: V, *, wants_order: bool) -> V:
    """Along the last axis: the elements as unsigned integers, or the places that they come from."""
    device, shape, dtype, size = array.device, array._shape, array._dtype, array.size
    count, is_wide = shape[-1], size >= view.NARROW
    bits, index = np.dtype(f"u{dtype.itemsize}"), np.dtype("int64" if is_wide else "int32")
    elements = array if not array._origin and array._access == "rw" else elementwise.copied(array)
    elements = elements._viewed(shape, None, 0, bits)
    lanes, each = _tile(device.target, max(dtype.itemsize, index.itemsize))

    def kernel(step: str) -> Kernel:
        cache: templates.KernelCache = device._operations
        return cache.kernel(_text, step, dtype, is_wide, lanes, each)

    def outputs(is_last: bool) -> list[Any]:
        kinds = [(bits, not (is_last and wants_order)), (index, wants_order and not is_last)]
        kinds.append((_ORDER, wants_order and is_last))
        return [array._allocate(device, shape, kind) if needed else None for kind, needed in kinds]

    if count <= _DIGITS or (lanes > 1 and size * count <= _FEW_COMPARISONS):
        group, results = templates.lanes_of(device.target) if is_wide else None, outputs(True)
        kernel("r")[round_up(size, group or 1)](size, count, elements, *results, local=group)
        result: V = results[2 if wants_order else 0]
        return result
    share = -(-size // (4 * device.target.compute_units))
    chunk = lanes * each if lanes > 1 else min(max(share, _SMALLEST_CHUNK_OF_ONE), view.NARROW // 2)
    parts, places = -(-count // chunk), None
    groups = size // count * parts
    for shift in range(0, 8 * dtype.itemsize, 8):
        counts = array._allocate(device, (groups * _DIGITS,), index)
        known = count, chunk, parts, shift, elements
        kernel("c")[groups * lanes](*known, counts, local=lanes)
        ends, results = (
            reductions.cumsum(counts, 0, index),
            outputs(shift + 8 == 8 * dtype.itemsize),
        )
        kernel("m")[groups * lanes](*known, places, ends, *results, local=lanes)
        elements, places, result = results
    return result if wants_order else elements


def _tile(target: Target, word: int) -> tuple[int, int]:
    """The lanes of a group, and the odd number of elements that each holds."""
    lanes = templates.lanes_of(target)
    each = min((target.local_memory - _BESIDE_THE_TILE) // (lanes * word), _MOST_PER_LANE)
    return (lanes, (each - 1) | 1) if each > 0 else (1, 1)


def _text(step: str, dtype: DType, is_wide: bool, lanes: int, each: int) -> Text:
    bits = np.dtype(f"u{dtype.itemsize}")
    macros: dict[str, object] = {
        "STEP": f"'{step}'",
        "T": type_name(bits),
        "KIND": f"'{dtype.kind}'",
        "INFINITY_BITS": dtype.kind == "f" and f"{np.array(np.inf, dtype).view(bits)}UL",
        "WORD": "ulong" if is_wide or dtype.itemsize == 8 else "uint",
        "EACH": each,
        **rows.shared_macros(is_wide, 1 if step == "r" else lanes),
    }
    return Text(f"sort_{_STEPS[step]}_{dtype.name}", macros, ("rows", "sort"))
