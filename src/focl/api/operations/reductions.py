"""Reductions and running sums. Long axes take several passes, each of which leaves far less."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from focl.api.operations import elementwise, formulas, rows, templates
from focl.api.operations.rows import Operand, Rows
from focl.api.operations.templates import Text, computed_as, stored, value_type
from focl.api.operations.view import View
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


@functools.lru_cache(None, typed=True)
def _types(name: str, given: DType, wanted: DType | None) -> _Types:
    """NumPy says what the result is."""
    templates.check_numeric(given, name)
    if wanted is None:
        wanted = given if name == "dot" else getattr(np.ones(1, given), name)().dtype
    total = computed_as(given if name.startswith("arg") else wanted)
    templates.check_numeric(total, name)
    formulas.expression(_COMBINED_BY[name], total)
    return _Types(total, device_dtype(wanted))


def reduce(name: str, array: V, axis: Any, keepdims: bool = False, dtype: Any = None) -> V:
    shape = array._shape
    axes = tuple(range(len(shape))) if axis is None else rows.checked_axes(axis, len(shape))
    types = _types(name, array._dtype, None if dtype is None else device_dtype(dtype))
    result = _reduce(name, [array], axes, types)
    if keepdims:
        result._shape = tuple(1 if each in axes else n for each, n in enumerate(shape))
    return result


def dot(one: V, other: V) -> V:
    if len(other._shape) != 1 or one._shape[-1:] != other._shape:
        raise ArgumentError(
            f"dot needs a vector as long as the array's last axis, got the shapes {one._shape} and "
            f"{other._shape}. For a product of matrices, write a kernel, or use a library with .cl."
        )
    if one._shape != other._shape:
        other = other._viewed(one._shape, (0,) * (one.ndim - 1) + other._steps)
    types = _types("dot", np.promote_types(one._dtype, other._dtype), None)
    return _reduce("dot", [one, other], (one.ndim - 1,), types)


def _reduce(name: str, arrays: Sequence[V], axes: Shape, types: _Types) -> V:
    array, device = arrays[0], arrays[0].device
    shape = tuple([extent for axis, extent in enumerate(array._shape) if axis not in axes])
    source = rows.along(arrays, axes)
    if not (count := source.count) and name.endswith(("min", "max")):
        raise ArgumentError(f"An empty array or axis has no {name}. Check its size first.")
    while True:
        lanes = source.lanes(device.target)
        if source.parts(chunk := rows.chunk_for(lanes)) == 1:
            break
        source = rows.along(_totals(name, array, source, types.total, lanes, chunk), (1,))
    result = array._allocate(device, shape, types.result)
    choices = name, source.operands, types, source.is_wide, lanes, True
    kernel = templates.kernel_for(device, _reduction_text, *choices)
    source.launch(kernel, device.target, lanes, chunk, result, *[count] * (name == "mean"))
    return result


def _totals(name: str, like: V, source: Rows, total: DType, lanes: int, chunk: int) -> list[V]:
    """Those of each part. Where a place is sought, they are the values and the places."""
    device, shape = like.device, (source.rows, source.parts(chunk), source.columns)
    results = [like._allocate(device, shape, total)]
    if name.startswith("arg"):
        results.append(like._allocate(device, shape, PLACE))
    choices = name, source.operands, _Types(total, total), source.is_wide, lanes, False
    kernel = templates.kernel_for(device, _reduction_text, *choices)
    source.launch(kernel, device.target, lanes, chunk, *results)
    return results


def cumsum(array: V, axis: Any, dtype: Any = None) -> V:
    if axis is None:
        array, axis = elementwise.contiguous(array)._viewed((array.size,), None), 0
    if len(axes := rows.checked_axes(axis, array.ndim)) != 1:
        raise ArgumentError(f"cumsum takes one axis, got {axis}.")
    types = _types("cumsum", array._dtype, None if dtype is None else device_dtype(dtype))
    device, source = array.device, rows.along([array], axes)
    lanes = source.lanes(device.target)
    while lanes > 1 and 8 * lanes * types.total.itemsize >= device.target.local_memory:
        lanes //= 2
    chunk, carries = rows.chunk_for(lanes) if lanes > 1 else _SCAN_CHUNK_OF_ONE, None
    if source.parts(chunk) > 1:
        [totals] = _totals("sum", array, source, types.total, lanes, chunk)
        carries = cumsum(totals, 1, types.total)
    result = array._allocate(device, array._shape, types.result)
    kernel = templates.kernel_for(device, _scan_text, source.operands, types, source.is_wide, lanes)
    source.launch(kernel, device.target, lanes, chunk, carries, result)
    return result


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
    return Text(f"cumsum_{operands[0][0].name}", macros, ("rows", "scan"))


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
    return Text(f"{name}_{operands[0][0].name}", macros, files)
