"""One way to run a kernel, and how it has fared."""

import math
from enum import StrEnum, auto
from typing import Annotated, Any, Self

import msgspec

from focl.ndrange import axes_of

_Shape = tuple[Annotated[int, msgspec.Meta(gt=0)], ...]


class Verdict(StrEnum):
    WON = auto()
    TIED = auto()
    LOST = auto()


class _Value(msgspec.Struct, frozen=True):
    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class Variant(_Value, frozen=True):
    """Which passes rewrite a kernel. `passes.coarsen` explains the first four, and `strided`."""

    items: _Shape
    interleaved: bool = False
    swapped: bool = False
    looped: bool = False
    unrolled: bool = False
    window: int = 0
    """Rows move in vectors of this many elements. Only for items that run in turn."""
    strided: bool = False
    roomy: bool = False
    """The compiler may spend registers freely, so fewer items run at once but each runs ahead."""
    contiguous: bool = False
    """Each work-item takes adjacent turns of the kernel's grid-stride loop."""

    @property
    def axes(self) -> tuple[int, ...]:
        return axes_of(len(self.items), self.swapped)

    def __str__(self) -> str:
        parts = ["axes swapped"] * self.swapped + ["unrolled"] * self.unrolled
        parts += [f"rows by {self.window}"] * bool(self.window)
        parts += ["striding"] * self.strided + ["more registers"] * self.roomy
        parts += ["adjacent turns"] * self.contiguous
        if math.prod(self.items) > 1:
            order = "side by side" if self.interleaved else "in turn"
            parts.insert(0, f"{'x'.join(map(str, self.items))} items {order}")
        return ", ".join(parts) or "rewritten"


class Setting(_Value, frozen=True):
    """The default is the launch as it was written."""

    local: _Shape | None = None
    """The work-group, or for a looped variant the block of items that one work-item runs."""
    variant: Variant | None = None
    resident: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The most groups on a compute unit at a time, or 0 for any number.

    A strided variant launches no more. Others reserve local memory so that no more fit in it.
    """
    sizes: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        parts = [f"{name}={value}" for name, value in self.sizes]
        if self.local:
            unit = "blocks" if self.variant and self.variant.looped else "groups"
            parts.append(f"{unit} of {'x'.join(map(str, self.local))}")
        if self.variant:
            parts.append(str(self.variant))
        if self.resident:
            parts.append(f"{self.resident} resident")
        return ", ".join(parts) or "as written"
