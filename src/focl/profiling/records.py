"""The plain records in a device's stream of timings, and what reads them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

Kind = Literal["kernel", "write", "read", "copy", "fill", "map"]

EVERY = -1
"""An answer of `Observer.due`: time all such commands, without asking again for each."""


class Resources(NamedTuple):
    """What the driver says that a built kernel needs."""

    local_memory: int
    private_memory: int
    group_multiple: int
    largest_group: int


class Command(NamedTuple):
    """What was asked of a device. Repeated launches share one record."""

    kind: Kind
    name: str
    nbytes: int = 0
    size: tuple[int, ...] = ()
    local: tuple[int, ...] | None = None
    variant: str = ""
    resources: Resources | None = None


class Timing(NamedTuple):
    """One finished command, in nanoseconds.

    `called` and `returned` bracket the enqueue on the host's `perf_counter_ns`. The other times
    are the driver's own, unchecked. A command of several parts spans its first to its last.
    """

    command: Command
    queue: str
    thread: int
    called: int
    returned: int
    queued: int
    submitted: int
    start: int
    end: int


class Observer(Protocol):
    """Watches a device. Calls arrive one at a time, under that device's lock."""

    def due(self, command: Command) -> int:
        """How many such commands may pass untimed from now; 0 or `EVERY` times the next one."""

    def count(self, command: Command, times: int) -> None:
        """Note that `command` was submitted this many more times, timed or not."""

    def record(self, timing: Timing) -> None:
        """Take the times of a command that `due` asked for."""

    def memory(self, in_use: int) -> None:
        """Note the bytes held by the device's arrays, after each change."""


class Trial(NamedTuple):
    """One launch that the tuner timed."""

    at: float
    setting: str
    state: str
    seconds: float


class Tuning(NamedTuple):
    """Where the tuner stands with one kernel at one class of sizes."""

    kernel: str
    sizes: str
    variant: str
    gain: float | None
    history: Sequence[Trial]
    reason: str = ""
    """Why the kernel is not tuned, or is tuned less than it might be."""
