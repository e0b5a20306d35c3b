"""The messages of assertions: `printf` formats, filled in on the host."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_CONVERSION = re.compile(r"%(?:([-+ #0]*+\d{0,3}(?:\.\d{0,3})?)[hlz]{0,2}([diuoxXfFeEgGaAcsp%]))?")
_ESCAPES = {"n": "\n", "t": "\t"}


class Format(NamedTuple):
    """A format, and the strings for its `%s`, which never go to the device."""

    template: str
    strings: Sequence[str] = ()

    def filled(self, values: Iterator[np.generic]) -> str:
        strings = iter(self.strings)

        def fill(match: re.Match[str]) -> str:
            flags, letter = match.groups()
            if letter in "%s":
                return f"%{flags}s" % next(strings) if letter == "s" else "%"
            return _formatted(flags, letter, next(values))

        return _CONVERSION.sub(fill, self.template).strip()


def conversions(template: str) -> list[str | None]:
    """The letter of each conversion that takes a value, or None for one that is not supported."""
    return [match[2] for match in _CONVERSION.finditer(template) if match[2] != "%"]


def string_value(literals: str) -> str:
    """The text that one or more adjacent C string literals stand for."""
    joined = "".join(re.findall(r'"((?:\\.|[^"\\])*)"', literals))
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), joined)


def _formatted(flags: str, letter: str, value: np.generic) -> str:
    """The value's own type decides what it is: `%d` shows a long whole, and a float as a float."""
    if letter in "aA":
        return float(value.item()).hex()
    if letter in "fFeEgG":
        return f"%{flags}{letter}" % float(value.item())
    if isinstance(value, np.floating):
        return str(value)
    if letter in "diu":
        return f"%{flags}d" % int(value.item())
    bits = int(value.item()) % (1 << 8 * value.itemsize)
    return {"c": chr(bits % 256), "p": hex(bits)}.get(letter) or f"%{flags}{letter}" % bits
