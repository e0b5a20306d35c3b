"""The list of steps that a batch reads, in 4-byte words.

The list starts with `HEAD` words for the groups to meet at. Each step then has the number of its
kernel, its rank, its size, offset and work-group, and from `FIRST_ARGUMENT` on its arguments.
"""

from typing import NamedTuple

KERNEL = "focl_batch"
HEAD = 64
FIRST_ARGUMENT = 11
BUFFERS = 32
"""A pointer is two words: the byte offset times this, plus the place of its buffer."""
MOST_WORDS = 4096
ALIGNMENT = 128
"""That of each array in local memory."""


class StepLayout(NamedTuple):
    formats: str
    """For each parameter, how `struct` packs it. Local memory has its offset, as a "I"."""
    local_bytes: int
    """What the kernel's own local variables take, at the start of the local memory."""
    uses_groups: bool


class BatchLayout(NamedTuple):
    steps: tuple[StepLayout, ...]
    words: int
    """Those of every step, whatever its kernel."""
