"""Running an expression once for each element, of arrays with any strides."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from focl.api.kernel import Kernel
from focl.api.operations import templates, view
from focl.api.operations.templates import KernelCache, Text, converted, loaded, stored, value_type
from focl.api.operations.view import Layout, View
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


class _Plan(NamedTuple):
    launch: Callable[..., None]
    extents: Shape
    strides: list[Shape | None]
    """Those of each operand and of the result, along the extents. A number has None."""


def run(formula: Formula, operands: Sequence[Any], out: View) -> None:
    """Arrays are broadcast to the shape of `out`, and may overlap it."""
    shape, allocation = out._shape, out.region.allocation
    dtypes: list[DType | None] = []
    for each in (*operands, out):
        if not isinstance(each, View):
            dtypes.append(None)
        elif each._origin is None and each._shape == shape and each._access == "rw":
            dtypes.append(each._dtype)
        else:
            return _run_strided(formula, operands, out)
    if allocation.sliced and not out._owner:  # PyOpenCL's arrays can overlap without being views.
        return _run_strided(formula, operands, out)
    size = math.prod(shape)
    is_wide = size >= view.NARROW
    kernel: Kernel = out.device._operations.kernel(_whole_text, formula, is_wide, *dtypes)
    return kernel[view.NARROW if is_wide else size](size, *operands, out)


def _run_strided(formula: Formula, operands: Sequence[Any], out: View) -> None:
    operands, layouts = [*operands, out], []
    for place, each in enumerate(operands):
        if isinstance(each, View) and each is not out and _could_be_overwritten(each, out):
            each = operands[place] = copied(each)
        layouts.append(each._layout if isinstance(each, View) else None)
    plan: _Plan = out.device._operations.plan(_plan, formula, *layouts)
    arguments = [*plan.extents]
    for each, strides in zip(operands, plan.strides, strict=True):
        arguments += each._pointer() + strides if strides else (each,)
    plan.launch(*arguments)


def _could_be_overwritten(operand: View, out: View) -> bool:
    """By another work-item than the one that reads it."""
    if operand.region.allocation is not out.region.allocation or not operand._overlaps(out):
        return False
    own, other = ((x._first_byte, x._dtype.itemsize, x._shape, x._steps) for x in (operand, out))
    return own != other


def _plan(cache: KernelCache, formula: Formula, *layouts: Layout | None) -> _Plan:
    arrays = [each for each in layouts if each]
    goal = arrays[-1][1]
    steps = [
        shapes.broadcast_strides(shape, strides or shapes.contiguous_strides(shape), goal)
        for _, shape, strides, _ in arrays
    ]
    # The innermost axis is the one along which the result's elements are closest.
    axes = sorted(zip(goal, *steps, strict=True), key=lambda axis: -abs(axis[-1]))
    extents, *steps = zip(*reversed(shapes.merged(axes, len(arrays))), strict=True)
    strides = [each and steps.pop(0) for each in layouts]
    operands = (
        (each[0], own[0] if own[0] in (0, 1) else _ANY_STRIDE) if each and own else None
        for each, own in zip(layouts, strides, strict=True)
    )
    is_wide = any(each[-1] for each in arrays)
    kernel = cache.kernel(_text, formula, is_wide, len(extents), *operands)
    last = _AXES_OF_A_LAUNCH - 1
    size = (*extents[:last], math.prod(extents[last:])) if extents[last:] else extents
    return _Plan(kernel[tuple(min(each, view.NARROW) for each in size)], extents, strides)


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
    macros = {
        "index": templates.index_type(is_wide),
        "PARAMETERS": ", ".join(parameters),
        "BODY": "; ".join(body),
        **_id_macros(axes, is_wide),
    }
    files = (*formula.templates, "elementwise")
    name = f"{formula.name}_{formula.inputs[-1].name}"
    return Text(name, formula.macros | macros, files, formula.rounds_exactly)


def _id_macros(axes: range, is_wide: bool) -> dict[str, str]:
    """The launch's last axis stands for all that remain."""
    launched, folded = axes[:_AXES_OF_A_LAUNCH], axes[_AXES_OF_A_LAUNCH:]
    ids = [f"index i{i} = " + (f"at{i};" if is_wide else f"get_global_id({i});") for i in launched]
    ids += [f"index i{i} = i{i - 1} / size{i - 1}; i{i - 1} %= size{i - 1};" for i in folded]
    if not is_wide:
        return {"IDS": " ".join(ids), "IS_INSIDE": " && ".join(f"i{i} < size{i}" for i in axes)}
    ends = [f"size{i}" for i in launched]
    ends[-1] += "".join(f" * size{i}" for i in folded)
    loops = (
        f"for (index at{i} = get_global_id({i}); at{i} < {end}; at{i} += {view.NARROW})"
        for i, end in enumerate(ends)
    )
    return {"IDS": " ".join(ids), "LOOPS": " ".join(loops)}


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
    elif target._dtype.char in "?bBhHiIlLqQfd":
        run(_identity("copy", target._dtype), (source,), target)
    else:  # Halves would be converted, and the rest may not be aligned as a kernel's type is.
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
    size = math.gcd(8, arrays[0]._dtype.itemsize, *(each._first_byte for each in arrays))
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
