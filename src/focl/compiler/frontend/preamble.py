"""What Clang is told before a program, so that it reads the text as the driver does."""

import re
from collections.abc import Collection, Mapping

from focl.compiler.source import without_comments

SYMBOL = "focl_symbol_"
ASSERTION = "focl_assertion"
NO_ASSERTIONS = "focl_no_assertions"

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_CONDITION = re.compile(r"^[ \t]*(?:#|%:)[ \t]*(?:el)?if\w*(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"^[ \t]*(?:#|%:)[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_ANYWHERE = re.compile(r"\b(?:__[A-Z][A-Z_\d]+__|CL_VERSION_\d_\d|FP_ILOGB\w+)\b")
_THE_PREPROCESSORS = re.compile(r"defined|__(?:LINE|FILE|COUNTER|VA_ARGS|VA_OPT)__|__has_\w+")
_LIKELY = re.compile(
    r"[_a-z].*|(?:POCL|LLVM|CLANG|NV|AMD|INTEL|ATOMIC|CLK?|FLT|DBL|HALF|FP|M)_\w+"
    r"|\w+_(?:MAX|MIN|BIT)|MAXFLOAT|HUGE_VALF?|INFINITY|NAN|NULL"
)
_INCLUDE_GUARD = re.compile(r"\w+_(?:H|HPP|CLH?|INCLUDED|dot_h)_*")
_FLAG = re.compile(r"\bCLK_[A-Z][A-Za-z_\d]+\b")


def deciding_names(text: str) -> list[str]:
    """The names whose definition by the driver would change what the compiler reads."""
    if not ("if" in text and "#" in text) and "%:" not in text and not _ANYWHERE.search(text):
        return []
    code = without_comments(text).replace("\\\n", "")
    bodies: dict[str, list[str]] = {}
    for name, body in _DEFINITION.findall(code):
        bodies.setdefault(name, []).append(body)
    found, pending = set(_ANYWHERE.findall(code)), _CONDITION.findall(code)
    while pending:
        for name in set(_NAME.findall(pending.pop())) - found:
            found.add(name)
            pending += bodies.pop(name, [])
    return sorted(name for name in found if not _THE_PREPROCESSORS.fullmatch(name))


def is_likely_macro(name: str) -> bool:
    """Whether drivers are known to define names like this one."""
    return bool(_LIKELY.fullmatch(name)) and not _INCLUDE_GUARD.fullmatch(name)


def preamble(
    text: str, macros: Mapping[str, str | None], assertions: Collection[str], ignored: bool
) -> str:
    """`assertions` are those of `assert` and `assertf` that the program expects of focl."""
    # Drivers choose these values for themselves, so they stay names.
    lines = ['#undef NAN\n#define NAN __builtin_nanf("")']
    for flag in sorted(set(_FLAG.findall(text)) - macros.keys()):
        symbol = SYMBOL + flag
        lines += [f"#ifdef {flag}", f"enum {{ {symbol} = {flag} }};", f"#undef {flag}"]
        lines += [f"#define {flag} {symbol}", "#endif"]
    for name, value in macros.items():
        if value == name:  # That is how a macro with parameters shows.
            lines += [f"#ifndef {name}", f"#define {name} {name}", "#endif"]
        else:
            lines += [f"#undef {name}"] + [f"#define {name} {value}"] * (value is not None)
    lines.append(f"void {ASSERTION}(__constant const char *);")
    for name in assertions:
        check = f'{ASSERTION}("{name} " #__VA_ARGS__), __VA_ARGS__'
        lines.append(f"#define {name}(...) ((void)({0 if ignored else check}))")
    return "\n".join([*lines, ""])


def postscript() -> str:
    return f"\n#ifdef NDEBUG\ntypedef int {NO_ASSERTIONS};\n#endif\n"
