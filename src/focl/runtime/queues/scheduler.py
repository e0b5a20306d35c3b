"""What the queues of one device share."""

import gc
import threading
import weakref
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from numbers import Real
from time import perf_counter

from focl.driver import native, polling
from focl.driver.context import Context
from focl.driver.polling import NEVER
from focl.errors import ArgumentError, WaitTimeoutError
from focl.runtime.queues.faults import Fault, Faults
from focl.runtime.queues.host_buffers import PendingHostBuffers
from focl.runtime.queues.host_work import HostWorkers
from focl.runtime.queues.timings import Timings

_PRECISE_COMMANDS = 16
_SUSPICIOUS_WAIT = 0.5


def deadline_after(timeout: float | None) -> float:
    if timeout is None:
        return NEVER
    if not isinstance(timeout, Real) or not timeout >= 0:
        raise ArgumentError(f"A timeout is a number of seconds, 0 or more; got {timeout!r}.")
    return perf_counter() + timeout


class Scheduler:
    def __init__(self, driver: Context) -> None:
        self.driver = driver
        self.info = info = driver.info
        self.lock: AbstractContextManager[object] = threading.RLock()
        self.forked = False
        self.timings = Timings(self.lock, info.quirks.tick)
        self.faults = Faults()
        self.host_buffers = PendingHostBuffers()
        self.host_workers = HostWorkers()
        self.user_events: weakref.WeakKeyDictionary[Fault, native.EventHandle]
        self.user_events = weakref.WeakKeyDictionary()
        self.checks: list[Callable[[], None]] = []
        """Run after every wait and read. They find out what has failed on the device."""
        self.precise_commands = 0
        """How many more commands are to close their own fences."""
        self.given_up = False
        """The last wait was interrupted or timed out, so the device may never finish."""

    def expect_handovers(self) -> None:
        """Have the next commands close their own fences, so that queues wait for no extra work."""
        self.precise_commands = _PRECISE_COMMANDS

    @property
    def gated(self) -> bool:
        """Whether some command may be waiting for a user event, so that a wait could hang."""
        watched = self.faults.watched
        return bool(watched) and any(
            (fault := ref()) and fault.by_user and not fault.decided for ref in list(watched)
        )

    def wait(self, event: native.EventHandle, deadline: float = NEVER) -> None:
        self.given_up = True
        if not self.linger(event, deadline):
            raise WaitTimeoutError(
                "The wait timed out with work still unfinished. Wait again, with a longer "
                "timeout or after completing any user event that the work waits for."
            )
        self.given_up = False

    def linger(self, event: native.EventHandle, deadline: float) -> bool:
        """Whether the event was reached in time."""
        patience = _SUSPICIOUS_WAIT
        while self.gated and (soon := perf_counter() + patience) < deadline:
            if polling.poll(event, soon, self.driver.spin):
                return True
            gc.collect()  # A user event that was dropped in a cycle would never be failed.
            patience *= 2
        return polling.poll(event, deadline, self.driver.spin)

    def conclude(self, waited_for: Collection[Fault] = (), always: Iterable[Fault] = ()) -> None:
        """What follows every wait and read, before the user sees the result."""
        if self.host_buffers.by_queue:
            with self.lock:
                self.host_buffers.release_finished()
        timings = self.timings
        if timings.unread:
            timings.deliver()
        if timings.revoke_at < NEVER and timings.revoke_at < perf_counter():
            timings.revoke()
        for check in self.checks:
            check()
        for witness in timings.witnesses:
            witness.woke()
        if self.faults.watched or always:
            self.faults.raise_due(waited_for, always)
