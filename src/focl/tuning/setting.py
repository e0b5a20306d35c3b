"""One way to run a kernel, and the launches that share one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from focl.source.variants import Variant
from focl.tuning.tiling import Shape

# A variant with `int` ids needs its rounded-up range to stay below 2**30.
_NARROW_IDS = 1_000_000_000


class Setting(NamedTuple):
    """The default is the launch as it was written."""

    local: Shape | None = None
    """The work-group, or for a looped variant the block of items that one work-item runs."""
    variant: Variant | None = None
    resident: int = 0
    """Reserve local memory so that only this many groups fit in it. 0 reserves none."""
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

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"variant": self.variant and self.variant._asdict()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Setting":
        """Raises ValueError, TypeError or KeyError for a record that `record` did not make."""
        local, variant = record["local"], record["variant"]
        return cls(
            local and _positive(local),
            variant and Variant(**variant | {"items": _positive(variant["items"])}),
            max(int(record["resident"]), 0),
            tuple((str(name), int(value)) for name, value in record["sizes"]),
        )


class SizeClass(NamedTuple):
    """Launches that are within a factor of two of each other on every axis."""

    bits: Shape
    has_offset: bool
    wide: bool

    @classmethod
    def of(cls, offset: Shape, size: Shape) -> "SizeClass":
        wide = max(offset) + max(size) > _NARROW_IDS
        return cls(tuple(extent.bit_length() for extent in size), any(offset), wide)

    @property
    def smallest(self) -> Shape:
        return tuple(1 << (bits - 1) for bits in self.bits)

    def __str__(self) -> str:
        ranges = " x ".join(f"{low}-{2 * low - 1}" for low in self.smallest)
        return f"{ranges} with an offset" if self.has_offset else ranges


def _positive(numbers: Any) -> Shape:
    if not all(isinstance(number, int) and number > 0 for number in numbers):
        raise ValueError(f"{numbers} is not a shape")
    return tuple(numbers)
