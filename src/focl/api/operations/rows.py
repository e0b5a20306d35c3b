"""Arrays as the three axes that `rows.cl` describes, and how work-items share them out."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from focl.api.kernel import Kernel
from focl.api.operations import elementwise, templates
from focl.api.operations.templates import NARROW, converted, loaded
from focl.api.operations.view import View
from focl.compiler.defines import type_name
from focl.errors import ArgumentError, OutOfRangeError
from focl.ndrange import Target, round_up
from focl.runtime.memory import shapes
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.shapes import Shape

# Each work-item takes this many terms at most, in sixteen trees of eight.
_CHUNK_OF_ONE = 128
_CHUNK_PER_LANE = 64
_FEWEST_LANES = 32
_FEW_COLUMNS = 16

Operand = tuple[DType, bool]
"""An array's dtype, and whether its terms are neighbours in memory."""


class Rows(NamedTuple):
    """Arrays of one shape, ready to be passed."""

    rows: int
    count: int  # type: ignore[assignment]
    columns: int
    operands: tuple[Operand, ...]
    arguments: list[Any]
    is_wide: bool

    def lanes(self, target: Target) -> int:
        """Neighbouring work-items should read neighbouring elements."""
        runs_along = self.operands[0][1] or self.columns < _FEW_COLUMNS
        if target.is_cpu or self.count < _FEWEST_LANES or not runs_along:
            return 1
        most = templates.lanes_of(target)
        return most if self.count > _FEWEST_LANES**2 else min(most, _FEWEST_LANES)

    def parts(self, chunk: int) -> int:
        return -(-self.count // chunk) or 1

    def launch(self, kernel: Kernel, target: Target, lanes: int, chunk: int, *more: Any) -> None:
        parts = self.parts(chunk)
        items = self.rows * parts * self.columns
        group = lanes if lanes > 1 else min(16 if target.is_cpu else 128, target.largest_group)
        shape = items, self.count, chunk, parts, self.columns
        kernel[round_up(items * lanes, group)](*shape, *self.arguments, *more, local=group)


def chunk_for(lanes: int) -> int:
    return lanes * _CHUNK_PER_LANE if lanes > 1 else _CHUNK_OF_ONE


def checked_axes(axis: Any, rank: int) -> Shape:
    """In the order given, counted from the front."""
    try:
        axes = tuple(map(operator.index, axis if isinstance(axis, tuple | list) else (axis,)))
    except TypeError:
        raise ArgumentError(f"An axis is a whole number, got {axis!r}.") from None
    if not all(-rank <= each < rank for each in axes):
        raise OutOfRangeError(f"An array of {rank} dimensions has no axis {axis}.")
    axes = tuple(each % rank for each in axes)
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"The axes {axis} repeat one. Name each once.")
    return axes


def along(arrays: Sequence[View], axes: Shape) -> Rows:
    """`axes` become the middle axis. Those before the last of them are the rows."""
    operands, arguments, reach = [], [], 0
    for array in arrays:
        order, extents, strides = _three_axes(array._shape, array._strides, axes)
        if strides is None:
            array = elementwise.copied(array._transposed(order))
            strides = shapes.contiguous_strides(extents)
        pointer, first = array._pointer()
        operands.append((array._dtype, strides[1] == 1))
        arguments += [pointer, first, *strides]
        reach = max(reach, pointer.region.nbytes // array._dtype.itemsize)
    rows, count, columns = extents
    is_wide = max(reach, rows * (count or 1) * columns) >= NARROW
    return Rows(rows, count, columns, tuple(operands), arguments, is_wide)


@functools.lru_cache(256)
def _three_axes(
    shape: Shape, strides: Shape | None, axes: Shape
) -> tuple[Shape, Shape, Shape | None]:
    """The order of the axes, three extents, and three strides unless that takes a copy."""
    steps, last = strides or shapes.contiguous_strides(shape), max(axes, default=len(shape) - 1)
    before = [each for each in range(last + 1) if each not in axes]
    groups = before, sorted(axes), range(last + 1, len(shape))
    merged = [shapes.merged([(shape[each], steps[each]) for each in group], 1) for group in groups]
    extents = tuple(math.prod(shape[each] for each in group) for group in groups)
    is_direct = all(len(each) == 1 for each in merged)
    order = tuple(each for group in groups for each in group)
    return order, extents, tuple(each[0][1] for each in merged) if is_direct else None


def operand_macros(operands: Sequence[Operand], is_wide: bool, lanes: int) -> dict[str, object]:
    parameters = (
        f"global const {type_name(dtype)} *{name}, index {name}_first, index {name}_row, "
        f"index {name}_step, index {name}_column"
        for name, (dtype, _) in zip("xy", operands, strict=False)
    )
    index = templates.index_type(is_wide)
    return {"index": index, "LANES": lanes, "OPERANDS": ", ".join(parameters)}


def term(name: str, operand: Operand, dtype: DType) -> str:
    """The element `at` of a part's row and column, as this dtype."""
    step = "" if operand[1] else f" * {name}_step"
    index = f"{name}_first + row * {name}_row + column * {name}_column + (at){step}"
    return converted(loaded(name, index, operand[0]), operand[0], dtype)
