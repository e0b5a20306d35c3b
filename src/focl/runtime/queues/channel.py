"""A driver's queue as the host sees it: how far behind it is, and how to wait for it."""

import weakref
from time import perf_counter
from typing import TYPE_CHECKING

from focl.driver import context, native
from focl.driver.native import NULL, EventHandle, Step
from focl.runtime.queues.fence import Gates
from focl.runtime.queues.loans import Loans
from focl.runtime.queues.waiting import NEVER, Waiter
from focl.units import KiB

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

# The host runs at most twice this many commands ahead: drivers would queue them without bound.
WINDOW = 1024
# The queue may be waiting for something that only the throttled thread can provide.
_LONGEST_THROTTLE = 1.0
_WORTH_A_SWITCH = 16


class Channel:
    """Commands go to `handle`, which is `raw` or its twin.

    On a GPU, a queue that can time commands adds microseconds to each transfer and event. So while
    nobody wants times, a twin that cannot stands in for it.
    """

    def __init__(
        self, engine: "Engine", raw: context.RawQueue, twin: context.RawQueue | None = None
    ) -> None:
        self.engine = engine
        self.raw = raw
        self.timed = context.has_timestamps(raw)
        self._twin = twin
        self.handle: int = (twin or raw).int_ptr
        self._twin_is_idle = False
        self._untimed_commands = 0
        self.busy: object = False
        """False only when every command is known to have finished."""
        self.shared = False
        """PyOpenCL may enqueue here unseen, so the queue always counts as busy."""
        self.gates = Gates()
        self.waiter = Waiter(self.gates, on_cpu=engine.info.type == "cpu")
        self.backlog = 0
        """Commands, and KiB of their data, since the last checkpoint."""
        self._checkpoint: EventHandle | None = None
        self.loans = Loans({raw, twin or raw})
        weakref.finalize(self, self.loans.wait_out).atexit = False

    def use_timed_queue(self) -> None:
        self._untimed_commands = 0
        if self._twin and not self._twin_is_idle:
            self._switch_to(self.raw)

    def _consider_twin(self) -> None:
        """After a command that nobody timed."""
        self._untimed_commands += 1
        if self._untimed_commands > _WORTH_A_SWITCH:
            self._use_twin()

    def _use_twin(self) -> None:
        if self._twin and not (self.shared or self.engine.timings.observers):
            self._switch_to(self._twin)

    def _switch_to(self, queue: context.RawQueue) -> None:
        handle = queue.int_ptr
        if self.busy:
            native.barrier(handle, [native.marker(self.handle)])
        self.handle, self._twin_is_idle = handle, queue is self.raw

    def share(self) -> None:
        with self.engine.lock:
            self.use_timed_queue()
            self.shared = self.busy = True
            self.waiter.expect_anything()

    def keep(self, snapshot: bytes) -> None:
        """Keep host memory alive for a command that has no event."""
        self.loans.undated.append(snapshot)
        self.backlog += len(snapshot) // KiB

    def throttle(self) -> None:
        """Wait until the device is less than two windows behind. Call without the lock."""
        if self.backlog < WINDOW:
            return
        with self.engine.lock:
            previous, self._checkpoint = self._checkpoint, native.marker(self.handle)
            self.backlog = 0
            self.loans.date(self._checkpoint)
        if previous is not None and not self.gates.await_user:
            self.waiter.linger(previous, _LONGEST_THROTTLE)

    def drain(self, deadline: float = NEVER, last: Step | None = None) -> None:
        """Wait for every command submitted so far, and then run `last`, a step that blocks."""
        started = perf_counter()
        with self.engine.lock:
            # Any command that another thread submits meanwhile replaces the token.
            token = self.busy = self.busy and object()
            polls = token and (deadline < NEVER or not self.waiter.expects_short_wait(started))
            marker = native.marker(self.handle) if polls else None
        if marker is not None:
            self.waiter.wait(marker, deadline)
        if last is not None:
            native.check(last(self.handle, 0, NULL, NULL), "A transfer")
        elif token and not polls:
            native.finish(self.handle)
        if token:
            if not polls:
                self.waiter.note(started)
            self._note_idle(token)

    def _note_idle(self, token: object) -> None:
        with self.engine.lock:
            if self.busy is token:
                self.busy = self.shared
                self.backlog = 0
                self.loans.end_all()
                if self._twin_is_idle:
                    self._use_twin()

    def conclude(self) -> None:
        """What follows every wait and read, before the user sees the result."""
        engine = self.engine
        if self.loans.dated:
            with engine.lock:
                self.loans.end_finished()
        timings = engine.timings
        if timings.unread:
            timings.deliver()
        if timings.revoke_at < NEVER and timings.revoke_at < perf_counter():
            timings.revoke()
        if self.gates:
            self.report_failures()
        for check in engine.checks:
            check()

    def report_failures(self) -> None:
        with self.engine.lock:
            self.gates.raise_failure()
