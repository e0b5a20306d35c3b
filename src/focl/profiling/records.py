"""The plain records in a device's stream of timings, and what reads them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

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


Inputs = tuple[tuple[int | bytes | None, ...], tuple[int, ...], tuple[int, ...], Any]
"""What a launch's work depends on: its integers and arrays, its offset, size and work-group."""


class Work(NamedTuple):
    """What some launches had to do. A figure is None if `why` says that it cannot be told."""

    nbytes: int | None
    """The least traffic, with each element read once and written once."""
    singles: int | None
    """Floating-point operations in single or half precision."""
    doubles: int | None
    why: str = ""
    stray_doubles: str = ""
    """The file and line at which a kernel that names no double calculates with them."""
    scattering: tuple[str, str, int] | None = None
    """A file and line, an array, and how many bytes apart neighbouring accesses are."""
    is_estimate: bool = False


class Countable(Protocol):
    """A kernel's source."""

    def work(self, inputs: Inputs) -> Work:
        """That of one launch."""


class Peaks(NamedTuple):
    """The most that a device was measured to do in a second."""

    memory: float
    singles: float
    doubles: float
    """0 if it has none."""
    bus: float
    """Bytes from pinned host memory, or 0 if it shares the host's."""
    items: int
    """How many work-items it takes to keep it busy."""


class Witness(Protocol):
    """An observer that is also told what the host does. Commands without a name are left out."""

    def launched(self, command: Command, kernel: Countable, inputs: Inputs) -> None:
        """Not every repeat of a launch is told, unless it is timed."""

    def transferred(self, command: Command, host: Any, blocks: bool, is_pinned: bool) -> None:
        """A blocking read is told when it has ended, and any other transfer before it starts."""

    def built(self, recipe: object, kernels: Sequence[str], seconds: float) -> None:
        """Equal sources, options and devices make equal recipes."""

    def woke(self) -> None:
        """A wait for the device has ended."""

    def shared(self) -> None:
        """PyOpenCL has been given one of the device's queues."""


STILL_SEARCHING = "still searching"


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
