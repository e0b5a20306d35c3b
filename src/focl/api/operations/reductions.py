"""Reductions and running sums. Long axes take several passes, each of which leaves far less."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from focl.api.operations import elementwise, formulas, rows, templates
from focl.api.operations.rows import Operand, Pass, Rows
from focl.api.operations.templates import KernelCache, Text, computed_as, stored, value_type
from focl.api.operations.view import Layout, View
from focl.compiler.defines import type_name
from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import BOOL, DType, device_dtype
from focl.runtime.memory.packing import BOUNDS
from focl.runtime.memory.shapes import Shape

V = TypeVar("V", bound=View)

PLACE = np.dtype(np.intp)
_COMBINED_BY = {
    "sum": "add", "mean": "add", "dot": "add", "cumsum": "add", "any": "bitwise_or",
    "all": "bitwise_and", "min": "minimum", "max": "maximum", "argmin": "less", "argmax": "greater",
}  # fmt: skip
# One work-item scans this many elements, which makes the pass over their totals cheap.
_SCAN_CHUNK_OF_ONE = 1024


class _Types(NamedTuple):
    total: DType
    result: DType


def _types(name: str, given: DType, wanted: DType | None) -> _Types:
    """NumPy says what the result is."""
    if wanted is None:
        wanted = given if name == "dot" else getattr(np.ones(1, given), name)().dtype
    total = computed_as(given if name.startswith("arg") else wanted)
    templates.check_numeric(total, name)
    formulas.expression(_COMBINED_BY[name], total)
    return _Types(total, device_dtype(wanted))


class _Plan(NamedTuple):
    orders: Sequence[Shape | None]
    passes: Sequence[tuple[Pass, Shape, Sequence[DType], Sequence[int]]]
    """Each with the shape and the dtypes of its results, and its last arguments."""


def reduce(name: str, array: V, axis: Any, keepdims: bool = False, dtype: Any = None) -> V:
    axes = None if axis is None else rows.checked_axes(axis, len(array._shape))
    wanted = None if dtype is None else device_dtype(dtype)
    plan = array.device._operations.plan(_reduction, name, axes, keepdims, wanted, array._layout)
    return _run(plan, [array])


def dot(one: V, other: V) -> V:
    if len(other._shape) != 1 or one._shape[-1:] != other._shape:
        raise ArgumentError(
            f"dot needs a vector as long as the array's last axis, got the shapes {one._shape} and "
            f"{other._shape}. For a product of matrices, write a kernel, or use a library with .cl."
        )
    if one._shape != other._shape:
        other = other._viewed(one._shape, (0,) * (one.ndim - 1) + other._steps)
    choices = "dot", (len(one._shape) - 1,), False, None, one._layout, other._layout
    return _run(one.device._operations.plan(_reduction, *choices), [one, other])


def cumsum(array: V, axis: Any, dtype: Any = None) -> V:
    if axis is None and len(array._shape) != 1:
        array = elementwise.contiguous(array)._viewed((array.size,), None)
    if len(axes := rows.checked_axes(axis or 0, len(array._shape))) != 1:
        raise ArgumentError(f"cumsum takes one axis, got {axis}.")
    wanted = None if dtype is None else device_dtype(dtype)
    order, totals, scan, types = array.device._operations.plan(_scan, axes, wanted, array._layout)
    source = elementwise.copied(array._transposed(order)) if order else array
    carries = totals and cumsum(_run(totals, [source]), 1, types.total)
    scan.run([source], carries, result := array._allocate(array.device, array._shape, types.result))
    return result


def _run(plan: _Plan, arrays: list[V]) -> V:
    first = arrays[0]
    for place, order in enumerate(plan.orders):
        if order:
            arrays[place] = elementwise.copied(arrays[place]._transposed(order))
    for each, shape, dtypes, numbers in plan.passes:
        results = [first._allocate(first.device, shape, dtype) for dtype in dtypes]
        each.run(arrays, *results, *numbers)
        arrays = results
    return arrays[0]


def _reduction(
    cache: KernelCache,
    name: str,
    axes: Shape | None,
    keepdims: bool,
    wanted: DType | None,
    *layouts: Layout,
) -> _Plan:
    shape, passes = layouts[0][1], []
    axes = tuple(range(len(shape))) if axes is None else axes
    for dtype, *_ in layouts:
        templates.check_numeric(dtype, name)
    types = _types(name, np.result_type(*(each[0] for each in layouts)), wanted)
    first = source = rows.along(layouts, axes)
    if not source.count and name.endswith(("min", "max")):
        raise ArgumentError(f"An empty array or axis has no {name}. Check its size first.")
    while source.parts(chunk := rows.chunk_for(lanes := source.lanes(cache.target))) > 1:
        passes.append(step := _totals(cache, name, source, types.total, lanes, chunk))
        source = rows.along([(dtype, step[1], None, False) for dtype in step[2]], (1,))
    kernel = cache.kernel(
        _reduction_text, name, source.operands, types, source.is_wide, lanes, True
    )
    kept = tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)
    last = source.pass_of(kernel, cache.target, lanes, chunk)
    return _Plan(
        first.orders, [*passes, (last, kept, [types.result], [first.count] * (name == "mean"))]
    )


def _totals(
    cache: KernelCache, name: str, source: Rows, total: DType, lanes: int, chunk: int
) -> tuple[Pass, Shape, Sequence[DType], Sequence[int]]:
    """The pass that finds those of each part. If a place is sought, that is a second result."""
    choices = name, source.operands, _Types(total, total), source.is_wide, lanes, False
    step = source.pass_of(cache.kernel(_reduction_text, *choices), cache.target, lanes, chunk)
    shape = source.rows, source.parts(chunk), source.columns
    return step, shape, [total, PLACE] if name.startswith("arg") else [total], ()


def _scan(
    cache: KernelCache, axes: Shape, wanted: DType | None, layout: Layout
) -> tuple[Shape | None, _Plan | None, Pass, _Types]:
    templates.check_numeric(layout[0], "cumsum")
    types, source = _types("cumsum", layout[0], wanted), rows.along([layout], axes)
    lanes, totals = source.lanes(cache.target), None
    while lanes > 1 and 8 * lanes * types.total.itemsize >= cache.target.local_memory:
        lanes //= 2
    chunk = rows.chunk_for(lanes) if lanes > 1 else _SCAN_CHUNK_OF_ONE
    if source.parts(chunk) > 1:
        totals = _Plan((), [_totals(cache, "sum", source, types.total, lanes, chunk)])
    kernel = cache.kernel(_scan_text, source.operands, types, source.is_wide, lanes)
    return source.orders[0], totals, source.pass_of(kernel, cache.target, lanes, chunk), types


def _macros(
    name: str, operands: Sequence[Operand], total: DType, is_wide: bool, lanes: int
) -> dict[str, object]:
    return {
        **formulas.macros_for(total),
        **rows.operand_macros(operands, is_wide, lanes),
        "COMBINED": formulas.expression(_COMBINED_BY[name], total),
        "IDENTITY": f"(T)({_identity(name, total)})",
        "TERM(at)": rows.term("x", operands[0], total),
    }


def _identity(name: str, dtype: DType) -> str:
    if not name.endswith(("min", "max")):
        return str(int(name == "all"))
    is_low = name.endswith("max")
    if dtype.kind == "f":
        return "-" * is_low + "INFINITY"
    return f"{int(BOUNDS[dtype][not is_low]) % 2**64}UL"


def _scan_text(operands: Sequence[Operand], types: _Types, is_wide: bool, lanes: int) -> Text:
    macros = _macros("cumsum", operands, types.total, is_wide, lanes) | {
        "RESULTS": f"global {type_name(types.result)} *out",
        "STORE(place, value)": stored("out", "place", "value", *types),
    }
    work = rows.RowsWork(operands[0][0].itemsize + types.result.itemsize, 0, types.total, 1)
    return Text(f"cumsum_{operands[0][0].name}", macros, ("rows", "scan"), countable=work)


def _reduction_text(
    name: str, operands: Sequence[Operand], types: _Types, is_wide: bool, lanes: int, is_last: bool
) -> Text:
    total, result = types
    macros = _macros(name, operands, total, is_wide, lanes)
    macros |= {"PRODUCT": formulas.expression("multiply", total), "FINDS_PLACE": 0}
    results, store = f"global {type_name(result)} *out", stored("out", "PART", "total", *types)
    second = operands[1:] and rows.term("y", operands[1], total if name == "dot" else PLACE)
    if name == "dot" and second:
        macros["TERM(at)"] = f"multiplied({macros['TERM(at)']}, {second})"
    elif name == "mean" and is_last:
        results += ", long terms"
        divisor = "terms" if total.kind in "iu" or total == BOOL else "(REAL)terms"
        store = f"total /= {divisor}; {store}"
    elif name.startswith("arg"):
        macros |= {
            "FINDS_PLACE": 1,
            "IS_BETTER": macros["COMBINED"],
            "IDENTITY": f"found({macros['IDENTITY']}, LONG_MAX)",
            "TERM(at)": f"found({macros['TERM(at)']}, {second or 'at'})",
        }
        values = "" if is_last else f"global {value_type(total)} *values, "
        results = f"{values}global {type_name(PLACE)} *places"
        store = "values[PART] = total.value; " * (not is_last) + "places[PART] = total.place"
    files = (*["arithmetic"] * (total.kind == "c"), "rows", "reduce")
    macros |= {"RESULTS": results, "STORE": store}
    written = result.itemsize + PLACE.itemsize * (name.startswith("arg") and not is_last)
    operations = len(operands) * (_COMBINED_BY[name] == "add")
    work = rows.RowsWork(sum(each.itemsize for each, _ in operands), written, total, operations)
    return Text(f"{name}_{operands[0][0].name}", macros, files, countable=work)
