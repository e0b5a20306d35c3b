"""What tuning needs to know of a device, as plain data."""

from typing import NamedTuple


class Target(NamedTuple):
    """A device's kind and limits."""

    type: str
    vendor: str
    compute_units: int
    largest_group: int
    largest_extents: tuple[int, ...]
    local_memory: int

    @property
    def is_cpu(self) -> bool:
        return self.type == "cpu"
