"""Waits that keep a timeout and yield to Ctrl-C.

Python cannot interrupt a driver's own wait, so focl polls an event. That costs several
microseconds, which only a tight loop of short waits would notice: such a loop blocks instead.
"""

import gc
import math
import os
from collections.abc import Collection
from numbers import Real
from time import perf_counter, sleep

from focl.driver import native
from focl.errors import ArgumentError, WaitTimeoutError

NEVER = math.inf
_SHORT_WAIT = 0.01
_SHORT_GAP = 0.001
_STREAK = 3
# A GPU's driver spins too. On a CPU device, spinning for long would take a core from the kernel.
_SPIN_ON_CPU = 0.0003
_SPIN_ON_GPU = 0.02
_LONGEST_NAP = 0.001
_SUSPICIOUS_WAIT = 0.5

_yield_core = getattr(os, "sched_yield", lambda: sleep(0))


def deadline_after(timeout: float | None) -> float:
    if timeout is None:
        return NEVER
    if not isinstance(timeout, Real) or not timeout >= 0:
        raise ArgumentError(f"A timeout is a number of seconds, 0 or more; got {timeout!r}.")
    return perf_counter() + timeout


class Waiter:
    """Waits for one queue, and learns when blocking in the driver is safe."""

    def __init__(self, gates: Collection[object], *, on_cpu: bool) -> None:
        self._gates = gates
        self._spin = _SPIN_ON_CPU if on_cpu else _SPIN_ON_GPU
        self._short_waits = 0
        self._last_end = 0.0
        self._surprises = 0
        """How often `expect_anything` was called. Queues that wait for this one compare it."""
        self._surprises_seen: dict[Waiter, int] = {}
        self.given_up = False
        """The last wait was interrupted or timed out, so the queue may never finish."""

    def expects_short_wait(self, now: float) -> bool:
        brisk = self._short_waits >= _STREAK and now - self._last_end < _SHORT_GAP
        return brisk and not self._gates

    def expect_anything(self) -> None:
        """The queue holds work of a kind that has not been waited for yet."""
        self._short_waits = 0
        self._surprises += 1

    def expect_work_of(self, other: "Waiter") -> None:
        """The queue now waits for another, and so for any unfamiliar work there."""
        if other is not self and self._surprises_seen.get(other, 0) != other._surprises:
            self._surprises_seen[other] = other._surprises
            self.expect_anything()

    def note(self, started: float) -> None:
        """Learn from a wait that has just ended."""
        self._last_end = now = perf_counter()
        self._short_waits = self._short_waits + 1 if now - started < _SHORT_WAIT else 0
        self.given_up = False

    def wait(self, event: native.EventHandle, deadline: float = NEVER) -> None:
        started = perf_counter()
        if deadline == NEVER and self.expects_short_wait(started):
            native.wait(event)
        elif not self._poll(event, started, deadline):
            self.expect_anything()
            self.given_up = True
            raise WaitTimeoutError(
                "The wait timed out with work still unfinished. Wait again, with a longer "
                "timeout or after completing any user event that the work waits for."
            )
        self.note(started)

    def linger(self, event: native.EventHandle, seconds: float) -> None:
        """Wait a while for an event that has more work behind it."""
        started = perf_counter()
        self._poll(event, started, started + seconds)
        self.expect_anything()

    def _poll(self, event: native.EventHandle, started: float, deadline: float) -> bool:
        """Whether the event was reached in time."""
        collect_at = started + _SUSPICIOUS_WAIT
        try:
            while not native.is_complete(event):
                now = perf_counter()
                if now >= deadline:
                    return False
                if now > collect_at and self._gates:
                    gc.collect()  # A user event that was dropped in a cycle would never be failed.
                    collect_at = now + (now - started)
                self._pause(now - started)
        except BaseException:
            self.expect_anything()
            self.given_up = True
            raise
        return True

    def _pause(self, waited: float) -> None:
        if waited < self._spin:
            _yield_core()
        else:  # Oversleeping stays a small share of the wait.
            sleep(min(waited / 32, _LONGEST_NAP))
