"""Arrays as the three axes that `rows.cl` describes, and how work-items share them out."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from focl.api.kernel import Kernel
from focl.api.operations import templates, view
from focl.api.operations.templates import converted, loaded
from focl.api.operations.view import Layout, View
from focl.compiler.defines import type_name
from focl.errors import ArgumentError, OutOfRangeError
from focl.ndrange import Target, round_up
from focl.profiling.records import Inputs, Work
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


class Pass(NamedTuple):
    """One launch of a kernel of `rows.cl`."""

    launch: Callable[..., None]
    group: int
    shape: Shape
    strides: Sequence[Shape]

    def run(self, arrays: Sequence[View], *more: Any) -> None:
        arguments: list[Any] = [*self.shape]
        for array, strides in zip(arrays, self.strides, strict=True):
            arguments += array._pointer() + strides
        self.launch(*arguments, *more, local=self.group)


class Rows(NamedTuple):
    """Arrays of one shape, as three axes."""

    rows: int
    count: int  # type: ignore[assignment]
    columns: int
    operands: tuple[Operand, ...]
    strides: Sequence[Shape]
    is_wide: bool
    orders: Sequence[Shape | None]
    """For each array whose strides allow no such axes, the order in which to copy it first."""

    def lanes(self, target: Target) -> int:
        """Neighbouring work-items should read neighbouring elements."""
        runs_along = self.operands[0][1] or self.columns < _FEW_COLUMNS
        if target.is_cpu or self.count < _FEWEST_LANES or not runs_along:
            return 1
        most = templates.lanes_of(target)
        return most if self.count > _FEWEST_LANES**2 else min(most, _FEWEST_LANES)

    def parts(self, chunk: int) -> int:
        return -(-self.count // chunk) or 1

    def pass_of(self, kernel: Kernel, target: Target, lanes: int, chunk: int) -> Pass:
        parts = self.parts(chunk)
        items = self.rows * parts * self.columns
        group = lanes if lanes > 1 else min(16 if target.is_cpu else 128, target.largest_group)
        shape = items, self.count, chunk, parts, self.columns
        return Pass(kernel[round_up(items * lanes, group)], group, shape, self.strides)


class RowsWork(NamedTuple):
    """What each term and each part costs a kernel of `rows.cl`."""

    term_bytes: int
    part_bytes: int
    total: DType
    operations: int

    def work(self, inputs: Inputs) -> Work:
        items, count, _, parts = cast(Shape, inputs[0][:4])
        terms, kind = items // parts * count, self.total.char
        operations = terms * self.operations * (1 + (self.total.kind == "c"))
        nbytes = terms * self.term_bytes + items * self.part_bytes
        return Work(nbytes, operations * (kind in "fF"), operations * (kind in "dD"))


def chunk_for(lanes: int) -> int:
    return lanes * _CHUNK_PER_LANE if lanes > 1 else _CHUNK_OF_ONE


def checked_axes(axis: Any, rank: int) -> Shape:
    """In the order given, counted from the front."""
    if type(axis) is int and 0 <= axis < rank:
        return (axis,)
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


def along(layouts: Sequence[Layout], axes: Shape) -> Rows:
    """`axes` become the middle axis. The others before the last of them are the rows."""
    shape = layouts[0][1]
    last = max(axes, default=len(shape) - 1)
    before = [each for each in range(last + 1) if each not in axes]
    groups = before, sorted(axes), range(last + 1, len(shape))
    rows, count, columns = (math.prod(shape[each] for each in group) for group in groups)
    strides, orders = [], []
    for layout in layouts:
        steps = layout[2] or shapes.contiguous_strides(shape)
        merged = [shapes.merged([(shape[i], steps[i]) for i in group], 1) for group in groups]
        is_direct = all(len(each) == 1 for each in merged)
        strides.append(
            tuple(x[0][1] for x in merged) if is_direct else (count * columns, columns, 1)
        )
        orders.append(None if is_direct else tuple(each for group in groups for each in group))
    operands = tuple((each[0], own[1] == 1) for each, own in zip(layouts, strides, strict=True))
    is_wide = any(each[-1] for each in layouts) or rows * (count or 1) * columns >= view.NARROW
    return Rows(rows, count, columns, operands, strides, is_wide, orders)


def operand_macros(operands: Sequence[Operand], is_wide: bool, lanes: int) -> dict[str, object]:
    parameters = (
        f"global const {type_name(dtype)} *{name}, index {name}_first, index {name}_row, "
        f"index {name}_step, index {name}_column"
        for name, (dtype, _) in zip("xy", operands, strict=False)
    )
    return shared_macros(is_wide, lanes) | {"OPERANDS": ", ".join(parameters)}


def shared_macros(is_wide: bool, lanes: int) -> dict[str, object]:
    return {"index": templates.index_type(is_wide), "IS_WIDE": int(is_wide), "LANES": lanes}


def term(name: str, operand: Operand, dtype: DType) -> str:
    """The element `at` of a part's row and column, as this dtype."""
    step = "" if operand[1] else f" * {name}_step"
    index = f"{name}_first + row * {name}_row + column * {name}_column + (at){step}"
    return converted(loaded(name, index, operand[0]), operand[0], dtype)
