"""A parsed program, and what parsing one takes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from focl.compiler.interface import RefusalError

if TYPE_CHECKING:  # A warm run does not load the IR.
    from focl.compiler.ir import Kernel
    from focl.compiler.types import Type

MAX_CHARACTERS = 2_000_000


class Dialect(NamedTuple):
    """How one driver reads one program."""

    options: Sequence[str] = ()
    macros: Mapping[str, str | None] = {}
    """What the driver expands each name to, or None if it has no such macro."""
    address_bits: int = 64


class Unit(NamedTuple):
    kernels: Mapping[str, "Kernel | str"] = {}
    """Each kernel, or what stands in the way of having it."""
    obstacle: str = "its definition"
    """The same for any kernel that is not listed."""
    types: Mapping[str, "Type"] = {}
    """The typedefs, structs and unions at the top level, by name."""
    assertions: frozenset[str] = frozenset()
    """Those of `assert` and `assertf` that the program uses without defining them."""
    checks_assertions: bool = False
    """There are some, and `NDEBUG` has not turned them off."""
    without_assertions: frozenset[str] = frozenset()
    """In such a program, the functions that reach none."""
    uses_doubles: bool = False

    def kernel(self, name: str) -> "Kernel":
        found = self.kernels.get(name, self.obstacle)
        if isinstance(found, str):
            raise RefusalError(found)
        return found
