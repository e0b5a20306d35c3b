"""Python values as `#define` lines."""

import math
import re

import numpy as np

from focl.compiler.source import LITERAL
from focl.errors import CompileError

_NAME = re.compile(r"[A-Za-z_]\w*(\([\w ,.]*\))?", re.ASCII)
_LEAVES_ITS_LINE = re.compile(r"[\0\n\r]|(\\|\?\?/)\s*\Z")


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
    if isinstance(value, int | np.integer | np.bool_):
        return _signed(_integer(name, int(value)))
    if isinstance(value, float | np.floating):
        return _signed(_real(value))
    raise CompileError(
        f"Cannot define {name} as a {type(value).__name__}. Give a number, a string or None."
    )


def _integer(name: str, value: int) -> str:
    if not -(2**63) <= value < 2**64:
        raise CompileError(f"Cannot define {name}: its value does not fit in 64 bits.")
    if value == -(2**63):
        return "LONG_MIN"
    # Without a suffix the value can be pasted, as in float##WIDTH.
    return f"{value}UL" if value >= 2**63 else str(value)


def _real(value: float | np.floating) -> str:
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{float(value)!r}f" if isinstance(value, np.float32 | np.float16) else str(float(value))


def _signed(number: str) -> str:
    return f"({number})" if number.startswith("-") else number
