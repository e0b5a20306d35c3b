"""Events as users see them."""

import sys
from collections.abc import Iterable, Sequence

from focl.driver import context, native
from focl.errors import ArgumentError, DeviceError
from focl.runtime.queues.fence import Fence, Gate
from focl.runtime.queues.waiting import deadline_after


class Event:
    """A point in a queue, which the host or another queue can wait for."""

    def __init__(self, fence: Fence) -> None:
        self.fence = fence
        self._handle = fence.event

    @property
    def cl(self) -> context.RawEvent:
        return native.to_pyopencl(self._handle)

    @property
    def done(self) -> bool:
        with self.fence.stream.engine.lock:
            return native.is_complete(self._handle)

    def wait(self, timeout: float | None = None) -> None:
        """Block until this point is reached, or raise after `timeout` seconds."""
        self._wait(deadline_after(timeout))

    def __repr__(self) -> str:
        return f"<focl.Event on {self.fence.stream.name!r}>"

    def _wait(self, deadline: float) -> None:
        self.fence.wait(deadline)
        self.fence.stream.conclude()


class UserEvent(Event):
    """An event that the host completes. Dropping it unfinished counts as failing it."""

    def __init__(self, gate: Gate) -> None:
        super().__init__(gate)
        self._gate = gate
        self._reason: str | None = None

    def __del__(self) -> None:
        gate = self._gate
        if not (sys.is_finalizing() or gate.stream.engine.forked or gate.is_open):
            reason = "A user event was dropped unfinished: keep it, and call complete()."
            gate.open(_unreliable(reason))

    def complete(self) -> None:
        self._finish(None)

    def fail(self, reason: str = "no reason was given") -> None:
        """Release the commands that wait, and make the next wait behind them raise."""
        self._finish(f"A user event failed: {reason}.")

    def _finish(self, reason: str | None) -> None:
        if self._gate.is_open:
            raise ArgumentError("This user event is already finished. Make a new one.")
        self._reason = reason
        self._gate.open(_unreliable(reason) if reason else None)

    def _wait(self, deadline: float) -> None:
        super()._wait(deadline)
        if self._reason:
            self._gate.failure = None
            raise _unreliable(self._reason)


def _unreliable(reason: str) -> DeviceError:
    return DeviceError(f"{reason} Commands that waited for it ran regardless.")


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
