"""All that the tuner knows of a device. It never sees an array, a queue or a driver."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from focl.background import Turnstile
from focl.compiler.facts import KernelFacts
from focl.compiler.interface import Conditions, Interface
from focl.compiler.passes.base import Pass
from focl.config.settings import Config
from focl.ndrange import Cover, Layout, NDRange, Shape, Target
from focl.profiling.records import Resources, Timing, Tuning

Reader = Callable[[Timing], None]
Plan: TypeAlias = Any
"""An executable with its ranges and hidden arguments. It has one of `steps` for each range."""
Batch: TypeAlias = Any
"""A built kernel that runs several kernels' launches as its steps."""
State = TypeVar("State")


class Executable(Protocol):
    """A built form of the kernel."""

    resources: Resources
    required_group: Shape | None
    interface: Interface
    keep: Callable[[bool], None]
    """Stores it for later runs, with its binary if told so."""


class Device(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def platform(self) -> str: ...
    @property
    def driver(self) -> str: ...
    @property
    def compute_units(self) -> int: ...
    @property
    def max_offset(self) -> int: ...
    @property
    def is_nvidia(self) -> bool: ...
    @property
    def is_pocl(self) -> bool: ...


class Timings(Protocol):
    def deliver(self) -> None:
        """Call the readers of the launches that have finished."""

    def revoke(self) -> None:
        """Make each kernel's next launch ask the tuner again."""

    def revoke_after(self, moment: float) -> None: ...


class Subject(Protocol):
    """One kernel on one device."""

    name: str
    facts: KernelFacts
    target: Target
    config: Config
    text: str
    options: tuple[str, ...]
    build_key: str
    integers: list[int]
    """The places of its integer parameters."""
    arrays: list[int]

    @property
    def info(self) -> Device: ...
    @property
    def timings(self) -> Timings: ...
    @property
    def lock(self) -> AbstractContextManager[object]:
        """Readers are called with it. Nothing that builds or waits may hold it."""

    def as_written(self, layout: Layout) -> Executable: ...

    def build(
        self,
        layout: Layout,
        passes: Sequence[Pass],
        options: Sequence[str],
        sizes: Mapping[str, int],
    ) -> Executable:
        """Raises `RefusalError`, or a focl error."""

    def build_probe(self, layout: Layout) -> Executable:
        """The kernel with `passes.probe`, bounds checks, and loops that always end."""

    def prepare_rehearsals(self) -> None:
        """Build whatever copies need, so that using one does not have to."""

    @property
    def builds(self) -> Turnstile:
        """Where its background builds take their turns."""

    def expect_builds(self) -> None: ...

    @property
    def launches(self) -> int: ...

    @property
    def can_batch(self) -> bool: ...

    def shared(self, kind: type[State]) -> State:
        """The one object of this class that the device's kernels share."""

    def has_batch(self, members: Sequence[Any]) -> bool:
        """Whether an earlier run has built the batch of these subjects."""

    def build_batch(self, members: Sequence[Any]) -> Batch:
        """Raises `RefusalError`, or a focl error."""

    def publish(self, tuning: Callable[[], Tuning]) -> None:
        """Show running profiles where the tuner stands."""


class Copy(Protocol):
    """A launch's arguments, with a copy of every array."""

    def fork(self) -> Self: ...

    def restore(self) -> None:
        """Give a fork the contents that it started with."""

    def scramble(self, lowest: int, span: int, signed: bool) -> None:
        """Put random floats in place of all: with `span` exponents, or with 0 near the old ones."""

    def run(self, plan: Plan, reader: Reader | None = None) -> None: ...

    def report(self) -> list[int] | None:
        """Wait. Returns what a probe has counted at each site, or None if a check has failed."""

    def differences(self, other: Self, tolerance: float = 0.0) -> int:
        """Wait, and count the words that differ from those of another fork."""


class Counter(Protocol):
    def take_count(self) -> int:
        """How many launches of one size were submitted since this was last asked."""


class Launch(Protocol):
    """One call of the kernel, which is to be enqueued once."""

    offset: Shape
    size: Shape
    layout: Layout
    local: Shape | None
    """The work-group of the launch as it was written."""
    has_local: bool
    """The caller insists on it."""

    @property
    def counter(self) -> Counter: ...
    @property
    def local_bytes(self) -> int: ...
    @property
    def can_wait(self) -> bool:
        """False while a wait could hang."""

    @property
    def is_timed(self) -> bool:
        """Whether its queue has timestamps, and no comparison would disturb them."""

    @property
    def is_busy(self) -> bool: ...

    def integer(self, place: int) -> int: ...

    def meets(self, conditions: Conditions) -> bool: ...

    def admits(self, plan: Plan) -> bool: ...

    def plan(
        self,
        executable: Any,
        ranges: Sequence[NDRange],
        fixed: Mapping[tuple[str, int], int] | None = None,
        label: str = "",
        cover: Cover | None = None,
        /,
    ) -> Plan:
        """It serves any launch of this offset, size and layout that it `admits`."""

    def written_plan(self, size: Shape | None = None, local: Shape | None = None) -> Plan:
        """What runs when tuning is off, or would at another size and group."""

    def enqueue(
        self, plan: Plan, repeats: int = 0, reader: Reader | None = None, *, alone: bool = False
    ) -> None:
        """Up to `repeats` later launches may use the plan without asking the tuner."""

    def enqueue_as_written(self, size: Shape | None = None, local: Shape | None = None) -> None: ...

    @property
    def can_batch(self) -> bool: ...

    @property
    def items(self) -> int: ...

    @property
    def queue_key(self) -> object: ...

    @property
    def interruptions(self) -> int:
        """How many other commands and waits its queue has had."""

    def also_read(self, reader: Reader) -> None:
        """Have the launch timed, however it is enqueued."""

    def repeat_at_most(self, repeats: int) -> None:
        """After the launch, cut down the repeats that it was given. Needs the lock."""

    def as_step(self, batch: Batch, place: int) -> Plan | None:
        """The launch as a batch of one, for copies. `place` is the kernel's among the members."""

    def gather(self, batch: Batch, place: int, judge: Any) -> None:
        """After the launch, have its repeats go into batches. Needs the lock."""

    def checkpoint(self) -> Callable[[], bool]:
        """A function that says whether the device is still busy with what is enqueued by now."""

    def flush(self) -> None: ...

    def wait(self, timeout: float | None = None) -> None: ...

    def for_comparison(self, work: Callable[["Launch"], None]) -> None:
        """Call `work` with this launch or, from another thread, with a snapshot. Or not yet."""

    def copy(self) -> AbstractContextManager[Copy]:
        """Raises `OutOfMemoryError` unless the device has plenty to spare."""
