"""NumPy's element-wise functions on device arrays. NumPy itself decides the dtypes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from focl.api.operations import elementwise, formulas
from focl.api.operations.elementwise import Formula
from focl.api.operations.view import View
from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import BOOL, DType
from focl.runtime.memory.packing import BOUNDS, describe

_WEAK = (int, float, complex)
"""Python's numbers take the array's precision."""
# NumPy's own shortcuts for these exponents, which are exact too.
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


def is_operand(value: object) -> bool:
    return isinstance(value, (View, *_WEAK, np.number, np.bool_)) or (
        isinstance(value, np.ndarray) and not value.ndim
    )


def apply(function: Any, operands: Sequence[Any], out: View | None = None) -> Any:
    """`function` is a ufunc or `np.where`. One operand at least is an array, unless `out` is."""
    array, shape, has_numbers = out, None, False
    kinds: list[Any] = []
    for each in operands:
        if isinstance(each, View):
            kinds.append(each._dtype)
            if shape is None:
                array, shape = each, each._shape
            elif each._shape != shape:
                shape = elementwise.broadcast_shape([x for x in operands if isinstance(x, View)])
        else:
            has_numbers = True
            kinds.append(type(each) if type(each) in _WEAK else _dtype_of(each, function))
    assert array is not None
    if has_numbers and function in _SPECIAL_CASES:
        function, operands, kinds = _SPECIAL_CASES[function](function, [*operands], kinds)
    formula = _formula(function, *kinds)
    if has_numbers:
        operands = [*map(_argument, operands, formula.inputs)]
    if out is None:
        out = array._allocate(array.device, shape or (), formula.result)
    elif out._dtype is not formula.result and not np.can_cast(
        formula.result, out._dtype, "same_kind"
    ):
        raise ArgumentError(
            f"The result of {formula.name} is {formula.result}, which cannot be stored as "
            f"{out._dtype}. Make a new array, and convert that with .astype()."
        )
    elementwise.run(formula, operands, out)
    return out


def _dtype_of(value: Any, function: Any) -> DType:
    if not is_operand(value):
        raise ArgumentError(
            f"{function.__name__} takes device arrays and numbers, got {describe(value)}. Upload "
            "it with dev.array(data), or download the other side with .numpy()."
        )
    return np.asarray(value).dtype


@functools.lru_cache(None, typed=True)
def _formula(function: Any, *kinds: Any) -> Formula:
    try:
        if function is np.where:
            result = np.maximum.resolve_dtypes((*kinds[1:], None))[-1]
            return formulas.of("where", (BOOL, result, result), result)
        *inputs, result = function.resolve_dtypes((*kinds, *[None] * function.nout))
    except TypeError as error:
        listed = " and ".join(getattr(each, "__name__", str(each)) for each in kinds)
        raise ArgumentError(f"{function.__name__} does not take {listed}: {error}") from None
    return formulas.of(function.__name__, tuple(inputs), result)


def _argument(operand: Any, dtype: Any) -> Any:
    if isinstance(operand, View):
        return operand
    if type(operand) in (int, float) and dtype.char in "fd" and abs(operand) <= BOUNDS[dtype][1]:
        return operand
    if type(operand) is int and dtype.kind in "iu":
        if BOUNDS[dtype][0] <= operand <= BOUNDS[dtype][1]:
            return operand
        raise ArgumentError(f"{operand} does not fit {dtype}. Widen the array with .astype().")
    with np.errstate(over="ignore"):
        return dtype.type(operand).item()


def _compared(function: Any, operands: list[Any], kinds: list[Any]) -> Any:
    """Any Python integer can be compared with any integers, even if it does not fit them."""
    for place, other in enumerate(kinds[::-1]):
        if kinds[place] is int and getattr(other, "kind", "f") in "biu":
            value, (low, high) = operands[place], BOUNDS[other]
            fits = low <= value <= high
            operands[place] = value if fits else math.inf if value > high else -math.inf
            kinds[place] = other if fits else np.dtype("float32")
    return function, operands, kinds


def _raised(function: Any, operands: list[Any], kinds: list[Any]) -> Any:
    base, exponent = operands
    if isinstance(base, View) and not isinstance(exponent, View):
        result = _formula(function, *kinds).result
        if result.kind in "iu" and exponent < 0:
            raise ArgumentError("Integers have no negative powers. Convert them with .astype().")
        if result == base._dtype and (simpler := _POWERS.get(np.asarray(exponent).item())):
            return simpler, [base], kinds[:1]
    return function, operands, kinds


_SPECIAL_CASES = {
    **{getattr(np, name): _compared for name in formulas.COMPARISONS},
    np.power: _raised,
}


def clip(
    array: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is not None:
        array = apply(np.maximum, (array, low), out if high is None else None)
        if high is None:
            return array
    return apply(np.minimum, (array, array if high is None else high), out)


def rounded(array: View, decimals: int = 0) -> Any:
    if array._dtype.kind in "biu" and decimals >= 0:
        return elementwise.copied(array)
    if not decimals:
        return apply(np.rint, (array,))
    scale, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    factor = 10.0 ** abs(decimals)
    result = apply(back, (apply(np.rint, (apply(scale, (array, factor)),)), factor))
    return result.astype(array._dtype, copy=False)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    return apply(np.where, (condition, chosen, other))
