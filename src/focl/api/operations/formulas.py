"""Each element-wise function in OpenCL C, for each kind of dtype."""

import re

from focl.api.operations import templates
from focl.api.operations.elementwise import Formula
from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import DType

COMPARISONS = {
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=",
}  # fmt: skip
_SAME_NAME = "cbrt cos cosh exp exp2 expm1 fabs log log10 log1p log2 sin sinh sqrt tan tanh"
_INVERSES = "cos cosh sin sinh tan tanh"

# Signed overflow is undefined in C and wraps in NumPy, so integers are added as the unsigned U.
_EXPRESSIONS: dict[str, dict[str, str]] = {
    "add": {"b": "a | b", "iu": "(U)a + (U)b", "fc": "a + b"},
    "subtract": {"iu": "(U)a - (U)b", "fc": "a - b"},
    "multiply": {"b": "a & b", "iu": "(U)a * (U)b", "f": "a * b", "c": "product(a, b)"},
    "divide": {"f": "a / b", "c": "quotient(a, b)"},
    "floor_divide": {"iuf": "floor_quotient(a, b)"},
    "remainder": {"iuf": "floor_remainder(a, b)"},
    "fmod": {"iu": "c_remainder(a, b)", "f": "fmod(a, b)"},
    "power": {"i": "raised(a, b); assert(b >= 0)", "uc": "raised(a, b)", "f": "pow(a, b)"},
    "negative": {"iu": "-(U)a", "fc": "-a"},
    "positive": {"iufc": "a"},
    "absolute": {"bu": "a", "i": "a < 0 ? -(U)a : (U)a", "f": "fabs(a)", "c": "hypot(a.x, a.y)"},
    "square": {"iu": "(U)a * (U)a", "f": "a * a", "c": "product(a, a)"},
    "reciprocal": {"f": "1 / a", "c": "quotient((T)(1, 0), a)"},
    "sign": {"iu": "(a > 0) - (a < 0)", "f": "a > 0 ? 1 : a < 0 ? -1 : fabs(a)"},
    "conjugate": {"iuf": "a", "c": "(T)(a.x, -a.y)"},
    "maximum": {"biuf": "a > b || a != a ? a : b"},
    "minimum": {"biuf": "a < b || a != a ? a : b"},
    "fmax": {"biuf": "a > b || b != b ? a : b"},
    "fmin": {"biuf": "a < b || b != b ? a : b"},
    "bitwise_and": {"biu": "a & b"},
    "bitwise_or": {"biu": "a | b"},
    "bitwise_xor": {"biu": "a ^ b"},
    "invert": {"b": "!a", "iu": "~a"},
    "left_shift": {"iu": "(U)b < 8 * sizeof(T) ? (U)a << b : 0"},
    "right_shift": {"iu": "(U)b < 8 * sizeof(T) ? a >> b : -(a < 0)"},
    "logical_and": {"biuf": "a != 0 && b != 0"},
    "logical_or": {"biuf": "a != 0 || b != 0"},
    "logical_xor": {"biuf": "(a != 0) != (b != 0)"},
    "logical_not": {"biuf": "a == 0"},
    "isnan": {"biu": "0", "f": "isnan(a)", "c": "isnan(a.x) || isnan(a.y)"},
    "isinf": {"biu": "0", "f": "isinf(a)", "c": "isinf(a.x) || isinf(a.y)"},
    "isfinite": {"biu": "1", "f": "isfinite(a)", "c": "isfinite(a.x) && isfinite(a.y)"},
    "signbit": {"f": "signbit(a)"},
    "arctan2": {"f": "atan2(a, b)"},
    "where": {"biufc": "a ? b : c"},
    **dict.fromkeys(("deg2rad", "radians"), {"f": "radians(a)"}),  # noqa: RUF024 (never changed)
    **dict.fromkeys(("rad2deg", "degrees"), {"f": "degrees(a)"}),  # noqa: RUF024
    **{name: {"f": f"{name}(a, b)"} for name in ("copysign", "hypot")},
    **{name: {"biu": "a", "f": f"{name}(a)"} for name in ("ceil", "floor", "rint", "trunc")},
    **{name: {"f": f"{name}(a)"} for name in _SAME_NAME.split()},
    **{f"arc{name}": {"f": f"a{name}(a)"} for name in _INVERSES.split()},
    **{name: {"biuf": f"a {sign} b"} for name, sign in COMPARISONS.items()},
}
_EXPRESSIONS["equal"]["c"] = "a.x == b.x && a.y == b.y"
_EXPRESSIONS["not_equal"]["c"] = "a.x != b.x || a.y != b.y"
_EXPRESSIONS["exp"]["c"] = "exponential(a)"
_EXPRESSIONS["log"]["c"] = "logarithm(a)"
_EXPRESSIONS["sqrt"]["c"] = "root(a)"
_HELPER = re.compile("product|quotient|remainder|raised|exponential|logarithm|root")
_DIVIDES = re.compile("/|quotient|sqrt|root")


def is_known(name: str) -> bool:
    return name in _EXPRESSIONS


def of(name: str, inputs: tuple[DType, ...], result: DType) -> Formula:
    for each in inputs:
        templates.check_numeric(each, name)
    dtype = inputs[-1]
    text = expression(name, dtype)
    if name in COMPARISONS and inputs[0].kind != dtype.kind:  # C would make both unsigned.
        sign = COMPARISONS[name]
        text = f"b < 0 ? 1 {sign} 0" if dtype.kind == "i" else f"a < 0 ? 0 {sign} 1"
        text += f" : (ulong)a {sign} (ulong)b"
    helpers = ("arithmetic",) if _HELPER.search(text) else ()
    rounds_exactly = dtype.char in "efF" and bool(_DIVIDES.search(text))
    return Formula(name, text, inputs, result, macros_for(dtype), helpers, rounds_exactly)


def expression(name: str, dtype: DType) -> str:
    for kinds, text in _EXPRESSIONS[name].items():
        if dtype.kind in kinds:
            return text
    raise ArgumentError(f"focl has no {name} for {dtype}. Download the array with .numpy().")


def macros_for(dtype: DType) -> dict[str, object]:
    """What expressions and `arithmetic.cl` need to know of the operands' dtype."""
    type = templates.value_type(dtype)
    unsigned = "ulong" if dtype.itemsize == 8 else "uint"
    return {"T": type, "U": unsigned, "REAL": type.removesuffix("2"), "KIND": f"'{dtype.kind}'"}
