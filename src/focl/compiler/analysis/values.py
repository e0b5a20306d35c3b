"""What is known of a kernel's values once a launch's integers are: forms, pointers, or nothing."""

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from focl.compiler.analysis.forms import Axis, Derived, Form, Region, narrowed
from focl.compiler.types import Type


class Unknown(Enum):
    """The value says why, as in "it depends on the data"."""

    DATA = "depends on the data"
    OPAQUE = "depends on values that focl cannot follow"
    LARGE = "has too many separate cases to count"


class Pointer(NamedTuple):
    """Into the array at this place among the parameters, by this many bytes."""

    place: int
    offset: Form


Value = Form | Pointer | Unknown


class SplitNeededError(Exception):
    """An axis is divided by a number. As two axes, its quotient and remainder would be sums."""

    def __init__(self, axis: Axis, divisor: int) -> None:
        self.axis, self.divisor = axis, divisor


def _quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "*": operator.mul, "/": _quotient, "%": np.fmod, "<<": np.left_shift, ">>": np.right_shift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "&&": np.logical_and, "||": np.logical_or, "?": np.where, "min": np.minimum, "max": np.maximum,
    "clamp": np.clip, "abs": np.abs,
}  # fmt: skip


def applied(name: str, *operands: Value) -> Value:
    """An operator or a built-in function of integers."""
    forms = [each for each in operands if isinstance(each, Form)]
    if len(forms) < len(operands) or name not in ("+", "-", "mul24", "mad24", *_FUNCTIONS):
        return Unknown.DATA if Unknown.DATA in operands else Unknown.OPAQUE
    if name in ("+", "-"):
        return forms[0] + forms[1] if name == "+" else forms[0] - forms[1]
    if name.endswith("24"):
        return applied("+", applied("*", *forms[:2]), (*forms, Form())[2])
    if not any(each.terms for each in forms):
        with np.errstate(all="ignore"):
            return Form(int(_FUNCTIONS[name](*(_wrapped(each.constant) for each in forms))))
    if name == "*" and not forms[0].terms:
        forms.reverse()
    simple = _by_constant(name, forms[0], forms[1].constant) if _is_constant(forms[1:]) else None
    return simple or Form.of(Derived(_FUNCTIONS[name], tuple(forms)))


def _wrapped(number: int) -> np.int64:
    return np.int64((number + 2**63) % 2**64 - 2**63)


def _is_constant(forms: list[Form]) -> bool:
    return len(forms) == 1 and not forms[0].terms


def _by_constant(name: str, form: Form, number: int) -> Form | None:
    if name in ("<<", ">>") and 0 <= number < 63:
        name, number = "*" if name == "<<" else "/", 1 << number
    elif name == "&" and number > 0 and not number & number + 1:
        name, number = "%", number + 1
    if name == "*":
        return form * number
    if name not in ("/", "%") or number <= 0:
        return None
    if parts := form.divided(number):
        return parts[name == "%"]
    [(axis, factor), *others] = form.terms
    if isinstance(axis, Axis) and (factor, others, form.constant) == (1, [], 0):
        raise SplitNeededError(axis, number)
    return None


def fitted(value: Value, type: Type) -> Value:
    """As an integer type holds it. Wrapping below zero is passed over, as guards prevent that."""
    if not isinstance(value, Form) or not type.is_integer or type.size >= 8:
        return value
    if type.name == "bool":
        return applied("!=", value, Form())
    if value.bounds()[1] < 1 << 8 * type.size or not type.name.startswith("u"):
        return value
    mask = Form((1 << 8 * type.size) - 1)
    return (
        Form.of(Derived(operator.and_, (value, mask))) if value.terms else applied("&", value, mask)
    )


def where_true(value: Form, regions: list[Region], wanted: bool = True) -> list[Region]:
    """The parts of these regions in which a value is true, or is false. They do not overlap."""
    [(symbol, _), *others] = value.terms or [(None, 0)]
    is_whole = isinstance(symbol, Derived) and not others and value == Form.of(symbol)
    function = symbol.function if is_whole else None  # type: ignore[union-attr]
    left, right = symbol.operands[:2] if function in _TESTS else (value, Form())  # type: ignore[union-attr]
    if function in (np.logical_and, np.logical_or):
        decisive = function is np.logical_or
        rest = where_true(right, where_true(left, regions, not decisive), wanted)
        return rest + where_true(left, regions, decisive) if wanted == decisive else rest
    if function is operator.eq and right == Form() and not left.is_affine:
        return where_true(left, regions, not wanted)
    below, above = left - right, right - left
    cases = {
        operator.lt: ([[below]], [[above + -1]]),
        operator.le: ([[below + -1]], [[above]]),
        operator.gt: ([[above]], [[below + -1]]),
        operator.ge: ([[above + -1]], [[below]]),
        operator.eq: ([[below + -1, above + -1]], [[below], [above]]),
    }.get(function, ([[below], [above]], [[below + -1, above + -1]]))  # type: ignore[arg-type]
    found = []
    for tests in cases[not wanted]:
        parts = regions
        for test in (each for whole in tests for each in _all_of(whole)):
            parts = [each for part in parts for each in narrowed(part, test)]
        found += parts
    return found


def _all_of(test: Form) -> list[Form]:
    """To be less than the least of two numbers is to be less than each, which may be sums."""
    for symbol, factor in test.terms:
        if isinstance(symbol, Derived) and symbol.function is (np.maximum, np.minimum)[factor < 0]:
            rest = test - Form.of(symbol) * factor
            return [x for each in symbol.operands for x in _all_of(rest + each * factor)]
    return [test]


_TESTS = [_FUNCTIONS[each] for each in ("<", "<=", ">", ">=", "==", "!=", "&&", "||")]
