"""Running an expression once for each element, of arrays with any strides."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from focl.api.operations import templates
from focl.api.operations.templates import NARROW, Text, converted, loaded, stored, value_type
from focl.api.operations.view import View
from focl.compiler.defines import type_name
from focl.errors import ArgumentError
from focl.runtime.memory import host, on_device, shapes
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.shapes import Shape

V = TypeVar("V", bound=View)

_NAMES = "abc"
_AXES_OF_A_LAUNCH = 3
# An innermost stride of 0 or 1 is compiled in, so that loads can be shared or vectorised.
_ANY_STRIDE = 2

_Operand = tuple[DType, int] | None
"""An array's dtype and innermost stride, or None for a number."""


@dataclass(frozen=True, eq=False)
class Formula:
    """An expression of `a`, `b` and `c`, which have the dtypes `inputs`."""

    name: str
    expression: str
    inputs: tuple[DType, ...]
    result: DType
    macros: dict[str, object] = field(default_factory=dict)
    templates: tuple[str, ...] = ()
    rounds_exactly: bool = False


def run(formula: Formula, operands: Sequence[Any], out: View) -> None:
    """Arrays are broadcast to the shape of `out`, and may overlap it."""
    shape = out._shape
    dtypes: list[DType | None] = []
    for each in (*operands, out):
        if not isinstance(each, View):
            dtypes.append(None)
        elif each._origin is None and each._shape == shape and each._access == "rw":
            dtypes.append(each._dtype)
        else:
            return _run_strided(formula, operands, out)
    if out.region.allocation.sliced:
        operands = [_apart_from(out, each) for each in operands]
    size = math.prod(shape)
    kernel = templates.kernel_for(out.device, _whole_text, formula, size >= NARROW, *dtypes)
    return kernel[size](size, *operands, out)


def _run_strided(formula: Formula, operands: Sequence[Any], out: View) -> None:
    operands = [*(_apart_from(out, each) for each in operands), out]
    arrays = [each for each in operands if isinstance(each, View)]
    steps = [shapes.broadcast_strides(each._shape, each._steps, out._shape) for each in arrays]
    # The innermost axis is the one along which the result's elements are closest.
    axes = sorted(zip(out._shape, *steps, strict=True), key=lambda axis: -abs(axis[-1]))
    extents, *steps = zip(*reversed(shapes.merged(axes, len(arrays))), strict=True)
    kinds: list[_Operand] = []
    arguments: list[object] = [*extents]
    reach = 0
    for each in operands:
        if isinstance(each, View):
            strides, (pointer, first) = steps.pop(0), each._pointer()
            kinds.append((each._dtype, strides[0] if strides[0] in (0, 1) else _ANY_STRIDE))
            arguments += [pointer, first, *strides]
            reach = max(reach, pointer.size)
        else:
            kinds.append(None)
            arguments.append(each)
    kernel = templates.kernel_for(out.device, _text, formula, reach >= NARROW, len(extents), *kinds)
    last = _AXES_OF_A_LAUNCH - 1
    size = (*extents[:last], math.prod(extents[last:])) if extents[last:] else extents
    kernel[size](*arguments)


def _apart_from(out: View, operand: Any) -> Any:
    """A copy of an array whose elements some other work-item could overwrite."""
    if not (isinstance(operand, View) and operand.region.overlaps(out.region)):
        return operand
    own, other = (
        (each.region.start, each._dtype.itemsize, each._shape, each._steps)
        for each in (operand, out)
    )
    return operand if own == other else copied(operand)


def _whole_text(formula: Formula, is_wide: bool, *dtypes: DType | None) -> Text:
    return _text(formula, is_wide, 0, *(None if each is None else (each, 1) for each in dtypes))


def _text(formula: Formula, is_wide: bool, rank: int, *operands: _Operand) -> Text:
    """With a rank of 0, the arrays are whole and alike, and need no strides."""
    axes, body = range(rank or 1), []
    parameters = [f"index size{axis}" for axis in axes]
    for name, dtype, operand in zip(_NAMES, formula.inputs, operands[:-1], strict=False):
        if operand is None:
            parameters.append(f"{value_type(dtype)} {name}")
            continue
        parameters += _array_parameters(f"const {type_name(operand[0])}", f"{name}s", rank)
        value = loaded(f"{name}s", _index(f"{name}s", rank, operand[1]), operand[0])
        body.append(f"{value_type(dtype)} {name} = {converted(value, operand[0], dtype)}")
    assert operands[-1]
    dtype, stride = operands[-1]
    parameters += _array_parameters(type_name(dtype), "out", rank)
    body.append(f"{value_type(formula.result)} result = {formula.expression}")
    body.append(stored("out", _index("out", rank, stride), "result", formula.result, dtype))
    ids = [f"index i{axis} = get_global_id({axis});" for axis in axes[:_AXES_OF_A_LAUNCH]]
    for axis in axes[_AXES_OF_A_LAUNCH:]:
        ids.append(f"index i{axis} = i{axis - 1} / size{axis - 1}; i{axis - 1} %= size{axis - 1};")
    macros = {
        "index": templates.index_type(is_wide),
        "PARAMETERS": ", ".join(parameters),
        "IDS": " ".join(ids),
        "IS_INSIDE": " && ".join(f"i{axis} < size{axis}" for axis in axes),
        "BODY": "; ".join(body),
    }
    files = (*formula.templates, "elementwise")
    name = f"{formula.name}_{formula.inputs[-1].name}"
    return Text(name, formula.macros | macros, files, formula.rounds_exactly)


def _array_parameters(type: str, name: str, rank: int) -> list[str]:
    numbers = [f"index {name}_first", *(f"index {name}_step{axis}" for axis in range(rank))]
    return [f"global {type} *{name}", *(numbers if rank else ())]


def _index(name: str, rank: int, innermost: int) -> str:
    if not rank:
        return "i0"
    terms = [f"i{axis} * {name}_step{axis}" for axis in range(rank)]
    if innermost != _ANY_STRIDE:
        terms[:1] = ["i0"] * innermost
    return " + ".join([f"{name}_first", *terms])


@functools.cache
def _identity(name: str, dtype: DType) -> Formula:
    templates.check_numeric(dtype, name)
    return Formula(name, "a", (dtype,), dtype)


def cast(source: View, target: View) -> None:
    templates.check_numeric(target._dtype, "astype")
    run(_identity("astype", source._dtype), (source,), target)


def copied(source: V, name: str | None = None) -> V:
    """A contiguous array with the same contents."""
    source._live()
    twin = source._allocate(source.device, source._shape, source._dtype, name or source._name)
    assign(twin, source)
    return twin


def contiguous(source: V) -> V:
    return copied(source) if source._strides else source


def assign(target: View, source: View) -> None:
    """Copy the bits of an array of the same dtype and device, with broadcasting."""
    if not (target._strides or source._strides) and target._shape == source._shape:
        pool = target._context.pool
        on_device.move(target._queue(), pool, source._live(), target._live(), target._name)
        return
    word = _word_for(target, source)
    run(_identity("copy", word), (_as_words(source, word),), _as_words(target, word))


def fill(target: View, element: bytes) -> None:
    if not target._strides:
        on_device.fill(target._queue(), target._live(), element, target._name)
        return
    word = _word_for(target)
    words = _as_words(target, word)
    for place, value in enumerate(np.frombuffer(element, word).tolist()):
        lane = words._viewed(target._shape, words._steps[:-1], place * word.itemsize)
        run(_identity("fill", word), (value,), lane)


def _word_for(*arrays: View) -> DType:
    size = math.gcd(8, arrays[0]._dtype.itemsize, *(each._live().start for each in arrays))
    return np.dtype(f"u{size}")


def _as_words(array: View, word: DType) -> View:
    count = array._dtype.itemsize // word.itemsize
    strides = (*(each * count for each in array._steps), 1)
    return array._viewed((*array._shape, count), strides, dtype=word)


def broadcast_shape(arrays: Sequence[View]) -> Shape:
    try:
        return np.broadcast_shapes(*(each._shape for each in arrays))
    except ValueError:
        listed = " and ".join(str(each._shape) for each in arrays)
        raise ArgumentError(f"The shapes {listed} cannot be broadcast together.") from None


def count_up(out: View, start: Any, step: Any) -> None:
    """Like NumPy, this takes the step from the first two elements as they are stored."""
    if out._dtype.kind not in "iuf":
        raise ArgumentError(f"arange makes integers or floats, not {out._dtype}.")
    dtype, last = templates.computed_as(out._dtype), start + (out.size - 1) * step
    host.convert([start, last], out._dtype, "arange", named=True)
    pair = host.convert([start, start + step * (out.size > 1)], out._dtype, "arange", named=True)
    run(_counting(dtype), (pair[0].item(), np.diff(pair.astype(dtype))[0].item()), out)


@functools.cache
def _counting(dtype: DType) -> Formula:
    type = "ulong" if dtype.kind in "iu" else value_type(dtype)
    return Formula("arange", f"({type})a + ({type})i0 * ({type})b", (dtype, dtype), dtype)
