"""The record that a failing work-item fills in, and the message made from it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from focl.source.checks.formats import Format
from focl.source.text import Location

MAX_CALLERS = 32
MAX_VALUES = 16

RECORD = np.dtype(
    [
        ("claimed", "u4"),
        ("launch", "u4"),
        ("site", "u4"),
        ("dimensions", "u4"),
        ("depth", "u4"),
        ("callers", "u4", MAX_CALLERS),
        ("kinds", "u4", MAX_VALUES),
        ("item", "u8", 3),
        ("values", "u8", MAX_VALUES),
    ],
    align=True,
)
_SIZE, _FLOAT, _SIGNED = 15, 16, 32


class Site(NamedTuple):
    """An assertion (with its message), a call (with its callee), or an array access."""

    location: Location
    function: str
    message: Format | None = None
    callee: str = ""


class Failure(NamedTuple):
    """What went wrong, to which work-item, and where: the failed check, then each caller."""

    message: str
    item: tuple[int, ...]
    frames: Sequence[Site]

    def __str__(self) -> str:
        lines = [f"{self.frames[0].location}: {self.message}, work-item {self.item}"]
        for location, function, *_ in self.frames:
            lines += [f"  in {function}, {location}", f"    {location.text.strip()}"]
        return re.sub(r"[\0-\x08\x0b-\x1f]", "?", "\n".join(lines))


class Legend:
    """The meaning of the numbers that one checked kernel may put in a record."""

    def __init__(self) -> None:
        self._sites: list[Site] = []
        self._names: list[str] = []

    def site(self, site: Site) -> int:
        self._sites.append(site)
        return len(self._sites) - 1

    def name(self, name: str) -> int:
        self._names.append(name)
        return len(self._names) - 1

    def read(self, record: np.void) -> Failure:
        frames = [self._sites[record["site"]]]
        for number in record["callers"][: record["depth"]]:
            # A failed item still passes through helpers with barriers, and notes those too.
            if self._sites[number].callee == frames[-1].function:
                frames.append(self._sites[number])
        if message := frames[0].message:
            text = message.filled(map(_typed, record["values"], record["kinds"]))
        else:
            index, count, name = record["values"].view("i8")[:3]
            elements = "1 element" if count == 1 else f"{count} elements"
            text = f"index {index} is out of bounds for {self._names[name]} ({elements})"
        return Failure(text, tuple(record["item"][: record["dimensions"]].tolist()), frames)


def _typed(bits: np.uint64, kind: np.uint32) -> np.generic:
    letter = "f" if kind & _FLOAT else "i" if kind & _SIGNED else "u"
    value: np.generic = np.frombuffer(bits.tobytes(), f"{letter}{kind & _SIZE}")[0]
    return value
