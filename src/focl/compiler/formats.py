"""The messages of assertions: `printf` formats, filled in on the host."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

MAX_VALUES = 16

_CONVERSION = re.compile(r"%(?:([-+ #0]*+\d{0,3}(?:\.\d{0,3})?)[hlz]{0,2}([diuoxXfFeEgGaAcsp%]))?")


class Format(NamedTuple):
    """A format, and the strings for its `%s`, which never go to the device."""

    template: str
    strings: tuple[str, ...] = ()

    def filled(self, values: Iterator[np.generic]) -> str:
        strings = iter(self.strings)

        def fill(match: re.Match[str]) -> str:
            flags, letter = match.groups()
            if letter in "%s":
                return f"%{flags}s" % next(strings) if letter == "s" else "%"
            return _formatted(flags, letter, next(values))

        return _CONVERSION.sub(fill, self.template).strip()


def message_of(name: str, text: str, literals: Sequence[str | None]) -> Format:
    """The message of `name(text)`. `literals` has each argument that is a string, as it is spelled.

    Raises `ValueError` if the assertion is misused.
    """
    if name == "assert":
        if len(literals) != 1:
            raise ValueError("assert takes one condition. For a message, use assertf")
        return Format("assertion failed: %s", (text,))
    if len(literals) < 2 or literals[1] is None:
        raise ValueError("assertf takes a condition, a format in quotes, and its values")
    template, values = string_value(literals[1]), literals[2:]
    letters = [match[2] for match in _CONVERSION.finditer(template) if match[2] != "%"]
    if None in letters:
        raise ValueError("assertf formats scalars, as printf does. Write a percent sign as %%")
    if len(letters) != len(values):
        raise ValueError(f"the format needs {len(letters)} values, and has {len(values)}")
    if len(values) > MAX_VALUES:
        raise ValueError(f"assertf takes at most {MAX_VALUES} values")
    if [letter == "s" for letter in letters] != [value is not None for value in values]:
        raise ValueError("a string in quotes goes with %s, and %s with nothing else")
    return Format(template, tuple(string_value(value) for value in values if value))


def string_value(literal: str) -> str:
    """The text of a string literal as Clang spells it, with octal escapes for all but ASCII."""
    return (
        literal[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    )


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
