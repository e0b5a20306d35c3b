"""Python values as `#define` lines."""

import math
import re
from typing import Any

import numpy as np

from focl.compiler.source import LITERAL
from focl.errors import CompileError

_NAME = re.compile(r"[A-Za-z_]\w*(\([\w ,.]*\))?", re.ASCII)
_LEAVES_ITS_LINE = re.compile(r"[\0\n\r]|(\\|\?\?/)\s*\Z")
_TYPES = {
    ("b", 1): "uchar", ("i", 1): "char", ("i", 2): "short", ("i", 4): "int", ("i", 8): "long",
    ("u", 1): "uchar", ("u", 2): "ushort", ("u", 4): "uint", ("u", 8): "ulong", ("f", 2): "half",
    ("f", 4): "float", ("f", 8): "double", ("c", 8): "float2", ("c", 16): "double2",
}  # fmt: skip


def define_line(name: str, value: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise CompileError(f"Cannot define {name!r}: a macro needs a C name, such as TILE.")
    text = _spelled(name, value)
    if _LEAVES_ITS_LINE.search(text) or "/*" in re.sub(LITERAL, "", text):
        raise CompileError(
            f"Cannot define {name} as {text!r}: a value is one line, with no comment and no "
            "backslash at its end. Put longer text in the source."
        )
    return f"#define {name} {text}".rstrip()


def _spelled(name: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        try:
            return type_name(np.dtype(value))
        except (KeyError, TypeError):
            raise CompileError(f"Cannot define {name}: OpenCL C has no type for {value}.") from None
    if isinstance(value, np.integer):
        return _typed_integer(value)
    if isinstance(value, np.complex64 | np.complex128):
        return f"(({type_name(value.dtype)})({_real(value.real)}, {_real(value.imag)}))"
    if isinstance(value, int | np.bool_):
        return _signed(_integer(name, int(value)))
    if isinstance(value, float | np.floating):
        return _signed(_real(value))
    raise CompileError(
        f"Cannot define {name} as a {type(value).__name__}. Give a number, a dtype, text or None."
    )


def type_name(dtype: np.dtype[Any]) -> str:
    """The type that a kernel gives an array's elements."""
    return _TYPES[dtype.kind, dtype.itemsize]


def _typed_integer(value: np.integer) -> str:
    suffix = "U" * (value.dtype.kind == "u") + "L" * (value.itemsize == 8)
    if value.itemsize < 4:  # With its sign, the cast is still a sum to `#if`.
        return f"(({type_name(value.dtype)}){int(value):+})"
    is_lowest = value < 0 and value == np.iinfo(value.dtype).min
    return f"({int(value) + 1}{suffix} - 1)" if is_lowest else _signed(f"{value}{suffix}")


def _integer(name: str, value: int) -> str:
    if not -(2**63) <= value < 2**64:
        raise CompileError(f"Cannot define {name}: its value does not fit in 64 bits.")
    if value == -(2**63):
        return "LONG_MIN"
    # Without a suffix the value can be pasted, as in float##WIDTH.
    return f"{value}UL" if value >= 2**63 else str(value)


def _real(value: float | np.floating) -> str:
    if not math.isfinite(value):
        text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"((double){text})" if isinstance(value, np.float64) else text
    return f"{float(value)!r}f" if isinstance(value, np.float32 | np.float16) else str(float(value))


def _signed(number: str) -> str:
    return f"({number})" if number.startswith("-") else number
