"""Events as users see them."""

import sys
from collections.abc import Iterable, Sequence

from focl.driver import context, native
from focl.errors import ArgumentError
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.faults import Fault
from focl.runtime.queues.fence import NO_FAULTS, Fence, Gate
from focl.runtime.queues.host_work import open_gate, skipped
from focl.runtime.queues.scheduler import deadline_after


class Event:
    """A point in a queue, which the host or another queue can wait for."""

    def __init__(
        self, queue: CommandQueue, fence: Fence, spoilt: frozenset[Fault] = NO_FAULTS
    ) -> None:
        """`spoilt` is what the data of a download relied on."""
        self._queue = queue
        self._fence = fence
        self._handle = fence.event
        self._faults = fence.faults | spoilt if spoilt else fence.faults

    @property
    def cl(self) -> context.RawEvent:
        return native.to_pyopencl(self._handle)

    @property
    def done(self) -> bool:
        """Whether this point has been reached. If so, it raises what `wait` would."""
        with self._queue.scheduler.lock:
            if not native.is_complete(self._handle):
                return False
        self._conclude()
        return True

    def wait(self, timeout: float | None = None) -> None:
        """Block until this point is reached, or raise after `timeout` seconds."""
        self._wait(deadline_after(timeout))

    def __repr__(self) -> str:
        return f"<focl.Event on {self._queue.name!r}>"

    def _wait(self, deadline: float) -> None:
        self._fence.wait(deadline)
        self._conclude()

    def _conclude(self) -> None:
        queue = self._queue
        try:
            queue.scheduler.conclude(always=self._faults)
        finally:
            if queue.doubtful_reads:
                queue.doubtful_reads -= {fault for fault in self._faults if fault.decided}


class UserEvent(Event):
    """An event that the host completes. Dropping it unfinished counts as failing it."""

    def __init__(self, queue: CommandQueue, gate: Gate) -> None:
        super().__init__(queue, gate)
        self._gate = gate

    def __del__(self) -> None:
        if not (sys.is_finalizing() or self._queue.scheduler.forked or self._gate.fault.decided):
            self._finish("A user event was dropped unfinished: keep it, and call complete().")

    def complete(self) -> None:
        self._finish(None)

    def fail(self, reason: str = "no reason was given") -> None:
        """Skip the commands that wait for this event, and make the waits behind it raise."""
        self._finish(f"A user event failed: {reason}.")

    def _finish(self, reason: str | None) -> None:
        if self._gate.fault.decided:
            raise ArgumentError("This user event is already finished. Make a new one.")
        open_gate(self._gate, self._queue.scheduler.faults, skipped(reason) if reason else None)


def wait(*events: Event | Sequence[Event], timeout: float | None = None) -> None:
    """Block until all the events are reached, on any queues and devices."""
    deadline = deadline_after(timeout)
    for event in flattened(events):
        if not isinstance(event, Event):
            raise ArgumentError(f"wait needs focl events, got {type(event).__name__}.")
        event._wait(deadline)


def flattened(events: Iterable[object]) -> list[object]:
    """Events given one by one or in lists."""
    groups = (each if isinstance(each, list | tuple) else [each] for each in events)
    return [event for group in groups for event in group]
