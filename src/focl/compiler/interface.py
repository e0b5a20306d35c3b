"""What a launch must know of a rewritten kernel. It is stored beside the kernel's binary."""

from typing import Literal, NamedTuple

import msgspec

from focl.compiler.formats import Format

Pairs = tuple[tuple[int, int], ...]


class RefusalError(Exception):
    """The compiler leaves a kernel alone. The text names the obstacle, as in "inline assembly"."""


class Conditions(msgspec.Struct, frozen=True):
    """What holds of a launch's arguments. Parameters are counted from 0."""

    separate: bool = False
    """No array that is written overlaps another."""
    constants: Pairs = ()
    """Integer parameters and their values."""
    multiples: Pairs = ()
    """Integer parameters and powers of two that divide them."""

    def __and__(self, other: "Conditions") -> "Conditions":
        """What holds for the launches of both."""
        pairs = zip(self._pairs, other._pairs, strict=True)
        shared = (tuple(fact for fact in own if fact in theirs) for own, theirs in pairs)
        return Conditions(self.separate and other.separate, *shared)

    def __or__(self, other: "Conditions") -> "Conditions":
        pairs = zip(self._pairs, other._pairs, strict=True)
        return Conditions(self.separate or other.separate, *(own + theirs for own, theirs in pairs))

    @property
    def _pairs(self) -> tuple[Pairs, ...]:
        return self.constants, self.multiples


class Hidden(NamedTuple):
    """A parameter that a pass has added.

    | `kind` | `place` | Takes |
    |---|---|---|
    | offset, size, block | an axis | the range that was asked for, and a work-item's share of it |
    | bulk | | 1, or 0 to send every item down the path that handles the edges |
    | shift, nbytes | a parameter | where its view starts in the buffer, and how long it is |
    | reserved | | local memory that is never touched |
    | record, launch | | where to report a failure, and the number of the line of Python |
    | site | | the rounding to disturb |
    """

    kind: Literal[
        "offset", "size", "block", "bulk", "shift", "nbytes", "reserved", "record", "launch", "site"
    ]
    place: int = 0
    format: str = ""
    """How the `struct` module packs it, if it is a number."""


class Site(NamedTuple):
    """An assertion, an access to memory, or a call."""

    line: int
    function: str
    message: Format | None = None
    element: int = 1
    """The bytes of what an access reads or writes."""


class Legend(msgspec.Struct, frozen=True):
    """The meaning of the numbers that a checked kernel puts in its failure record."""

    sites: tuple[Site, ...] = ()
    arrays: tuple[str, ...] = ()
    callers: tuple[tuple[str, tuple[Site, ...]], ...] = ()
    """The calls of each helper."""
    unchecked: tuple[tuple[int, str], ...] = ()
    """The line and the text of each access whose array is not known."""


class Interface(msgspec.Struct, frozen=True):
    hidden: tuple[Hidden, ...] = ()
    conditions: Conditions = Conditions()
    legend: Legend = Legend()
