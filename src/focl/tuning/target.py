"""What tuning needs to know of a device, as plain data."""

from typing import Any, NamedTuple


class Target(NamedTuple):
    """A device's kind and limits."""

    type: str
    vendor: str
    compute_units: int
    largest_group: int
    largest_extents: tuple[int, ...]
    local_memory: int

    @classmethod
    def of(cls, info: Any) -> "Target":
        limits = (info.compute_units, info.max_group, info.max_group_shape, info.local_memory)
        return cls(info.type, info.vendor, *limits)

    @property
    def is_cpu(self) -> bool:
        return self.type == "cpu"
