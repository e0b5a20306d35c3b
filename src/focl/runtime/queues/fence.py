"""Points in a queue that cost nothing until something has to wait for one."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from focl.driver import native
from focl.runtime.queues.waiting import NEVER

if TYPE_CHECKING:
    from focl.runtime.queues.stream import Stream


class Fence:
    """The point after a run of commands.

    Each stream has one open fence, which new commands join without asking for an event. It is
    closed, by a marker, when another queue first conflicts with one of them. So a region already
    recorded at a fence that is still open needs no further ordering: the launcher's fast path.
    """

    __slots__ = ("awaited_by", "event", "stream")

    def __init__(self, stream: "Stream", event: native.EventHandle | None = None) -> None:
        self.stream = stream
        self.event = event
        self.awaited_by: set[Stream] = set()
        """Streams that have waited for this point. If in order, they need not wait again."""

    @property
    def gated(self) -> bool:
        """Whether a gate may hold this point up."""
        return bool(self.stream.gates)

    def close(self) -> native.EventHandle | None:
        """Let no more commands join. Returns the event, or None if they are known to be done."""
        stream = self.stream
        if stream.fence is self:
            if stream.busy:
                self.event = native.marker(stream.handle)
            stream.fence = Fence(stream)
        return self.event

    def is_reached(self) -> bool:
        """Closes the fence, as there is no other way to ask."""
        event = self.close()
        if event is not None and (not self.stream.busy or native.is_complete(event)):
            self.event = None
        return self.event is None

    def wait(self, deadline: float = NEVER) -> None:
        with self.stream.engine.lock:
            event = self.close()
        if event is not None:
            self.stream.waiter.wait(event, deadline)
        self.stream.report_failures()

    def follows(self, other: "Fence") -> bool:
        return other.stream is self.stream and not self.stream.out_of_order

    def latest(self) -> "Fence":
        return self.stream.fence


class Gate(Fence):
    """A point that the host opens: the driver's side of a user event."""

    __slots__ = ("_opened", "by_user", "failure")

    def __init__(self, stream: "Stream", event: native.EventHandle, *, by_user: bool) -> None:
        super().__init__(stream, event)
        self.by_user = by_user
        self._opened = False
        self.failure: BaseException | None = None
        """What the next wait behind this gate is to raise."""

    @property
    def gated(self) -> bool:
        return True

    @property
    def is_open(self) -> bool:
        # One that PyOpenCL made is opened behind focl's back.
        return self._opened or self.event is None or not native.is_pending(self.event)

    def open(self, failure: BaseException | None = None) -> None:
        # A failure is kept from the driver, which may answer one by giving up the whole context.
        self.failure = failure
        native.complete(self.event)
        self._opened = True

    def wait(self, deadline: float = NEVER) -> None:
        self.stream.waiter.expect_anything()
        super().wait(deadline)

    def latest(self) -> Fence:
        return self

    def raise_failure(self) -> None:
        failure, self.failure = self.failure, None
        if failure:
            raise failure


class Gates(set[Gate]):
    """The gates that a stream's commands may be waiting for. Change it under the device's lock."""

    @staticmethod
    def ahead_of(fences: Collection[Fence]) -> set[Gate]:
        """Those that may hold up any of `fences`."""
        gates = {fence for fence in fences if isinstance(fence, Gate)}
        return gates.union(*(fence.stream.gates for fence in fences))

    @property
    def await_user(self) -> bool:
        """Whether one is an unfinished user event, so that a wait could hang."""
        return any(gate.by_user and not gate.is_open for gate in list(self))

    def forget_passed(self) -> None:
        self.difference_update([gate for gate in self if gate.is_open and not gate.failure])

    def raise_failure(self) -> None:
        """Forget the open gates, stopping to raise the failure of any."""
        for gate in [gate for gate in self if gate.is_open]:
            self.remove(gate)
            gate.raise_failure()
