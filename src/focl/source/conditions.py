"""The value of an `#if` condition, where it does not depend on the driver."""

import operator
import re
from collections.abc import Callable

from focl.source.syntax import Node, parse
from focl.source.text import NotUnderstoodError

_INTEGER = re.compile(r"(?:(0[xX][\da-fA-F]+)|(0[0-7]*)|([1-9]\d*))[uUlL]*")
_UNSIGNED = re.compile(r"\b\d\w*[uU]")
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "~": operator.invert,
    "-": operator.neg,
    "+": operator.pos,
}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# Python and C agree on these only for operands that are not negative.
_NATURAL: dict[str, Callable[[int, int], int]] = {
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda value, bits: value << min(bits, 64),
    ">>": operator.rshift,
}


def evaluate(condition: str) -> bool | None:
    """The truth of a condition whose macros are expanded, or None if the compiler must say."""
    if condition.strip() in ("0", "1"):
        return condition.strip() == "1"
    root = parse(f"int _ = ({condition});")
    if root.broken:
        return None
    lowest = 0 if _UNSIGNED.search(condition) else -(2**63)
    try:
        return bool(_value(root.children[0]["declarator"]["value"], range(lowest, 2**63)))
    except (NotUnderstoodError, ZeroDivisionError):
        return None


def _value(node: Node, exact: range) -> int:
    value = int(_compute(node, lambda operand: _value(operand, exact)))
    if value not in exact:
        raise NotUnderstoodError("arithmetic that wraps")
    return value


def _compute(node: Node, value: Callable[[Node], int]) -> int:
    match node.kind, node.operator:
        case "number_literal", _ if digits := _INTEGER.fullmatch(node.text.lstrip("+-")):
            magnitude = int(digits[1] or digits[2] or digits[3], 8 if digits[2] else 0)
            return -magnitude if node.text.startswith("-") else magnitude
        case "parenthesized_expression", _:
            return value(node.children[0])
        case "conditional_expression", _:
            return value(node["consequence" if value(node["condition"]) else "alternative"])
        case "unary_expression", sign:
            return _UNARY[sign](value(node["argument"]))
        case "binary_expression", "&&":
            return bool(value(node["left"]) and value(node["right"]))
        case "binary_expression", "||":
            return bool(value(node["left"]) or value(node["right"]))
        case "binary_expression", sign:
            left, right = value(node["left"]), value(node["right"])
            if sign in _BINARY or min(left, right) >= 0:
                return (_BINARY | _NATURAL)[sign](left, right)
    raise NotUnderstoodError(node.text)
