"""Commands as plain data, and putting one into a driver's queue."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from focl.driver import steps as driver_steps
from focl.driver.native import EventHandle
from focl.driver.steps import Step
from focl.profiling.records import Command
from focl.runtime.queues.fence import Fence, Timeline


class Memory(Protocol):
    """A range of memory that keeps a record of its accesses."""

    read_at: Fence | None
    written_at: Fence | None

    @property
    def block(self) -> object: ...

    def conflicts(self, writes: bool) -> list[Fence]: ...

    def record(self, writes: bool, fence: Fence) -> Collection["Follower"]: ...


class Follower(Timeline, Protocol):
    def follow(self, fences: Collection[Fence]) -> None: ...


Accesses = Sequence[tuple[Memory, bool]]
"""The memory that a command touches, and whether it writes each part."""


class Submission(NamedTuple):
    """A command that waits on the host. `blocks` keep its buffers, should the arrays be freed."""

    command: Command
    steps: Sequence[Step]
    arguments: Sequence[object]
    blocks: Sequence[object]


def run_with_events(
    command: Command,
    steps: Sequence[Step],
    arguments: Sequence[object],
    queue: int,
    waits: Sequence[EventHandle] = (),
    chained: bool = False,
) -> tuple[EventHandle, EventHandle]:
    """The events of the first and the last step. A queue that reorders needs them `chained`."""
    what = operation(command)
    first = last = driver_steps.run_with_event(steps[0], queue, what, waits, arguments)
    for step in steps[1:]:
        last = driver_steps.run_with_event(step, queue, what, [last] * chained, arguments)
    return first, last


def operation(command: Command) -> str:
    verb = "launch" if command.kind == "kernel" else command.kind
    return f"The {verb} of {command.name}" if command.name else f"A {verb}"
