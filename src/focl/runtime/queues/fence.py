"""Points in a queue that cost nothing until something has to wait for one."""

from typing import Protocol

from focl.driver import native
from focl.driver.polling import NEVER
from focl.runtime.queues.faults import Fault

NO_FAULTS: frozenset[Fault] = frozenset()


class Timeline(Protocol):
    """What a fence needs of its queue."""

    fence: "Fence"
    busy: object
    out_of_order: bool

    def close_fence(self) -> None: ...

    def wait_for_fence(self, fence: "Fence", deadline: float) -> None: ...


class Fence:
    """The point after a run of commands.

    Each queue has one open fence, which new commands join without asking for an event. It is
    closed, by a marker, when another queue first conflicts with one of them. So a region already
    recorded at a fence that is still open needs no further ordering: the launcher's fast path.
    """

    __slots__ = ("awaited_by", "event", "faults", "queue")

    def __init__(
        self,
        queue: Timeline,
        event: native.EventHandle | None = None,
        faults: frozenset[Fault] = NO_FAULTS,
    ) -> None:
        self.queue = queue
        self.event = event
        self.faults = faults
        """What the commands before this point rely on."""
        self.awaited_by: set[Timeline] = set()
        """Queues that have waited for this point. If in order, they need not wait again."""

    def close(self) -> native.EventHandle | None:
        """Let no more commands join. Returns the event, or None if they are known to be done."""
        if self.queue.fence is self:
            self.queue.close_fence()
        return self.event

    def is_reached(self) -> bool:
        """Closes the fence, as there is no other way to ask."""
        event = self.close()
        if event is not None and (not self.queue.busy or native.is_complete(event)):
            self.event = None
        return self.event is None

    @property
    def is_suspect(self) -> bool:
        return bool(self.faults) and any(fault.matters for fault in self.faults)

    def is_over(self) -> bool:
        return self.is_reached() and not self.is_suspect

    def wait(self, deadline: float = NEVER) -> None:
        self.queue.wait_for_fence(self, deadline)

    def follows(self, other: "Fence") -> bool:
        return other.queue is self.queue and not self.queue.out_of_order

    def latest(self) -> "Fence":
        latest = self.queue.fence
        return latest if latest.faults == self.faults or not self.is_suspect else self


class Gate(Fence):
    """A point that the host opens, through a user event of the driver's."""

    __slots__ = ("fault", "handle")

    def __init__(
        self, queue: Timeline, handle: native.EventHandle, fault: Fault, behind: frozenset[Fault]
    ) -> None:
        super().__init__(queue, handle, behind | {fault})
        self.handle = handle
        self.fault = fault

    def latest(self) -> Fence:
        return self
