"""One way to run a kernel."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from focl.source.variants import Variant
from focl.tuning.tiling import Shape


class Setting(NamedTuple):
    """The default is the launch as it was written."""

    local: Shape | None = None
    """The work-group, or for a looped variant the block of items that one work-item runs."""
    variant: Variant | None = None
    resident: int = 0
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


def _positive(numbers: Any) -> Shape:
    if not all(isinstance(number, int) and number > 0 for number in numbers):
        raise ValueError(f"{numbers} is not a shape")
    return tuple(numbers)
