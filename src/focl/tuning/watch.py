"""Finding out whether a kernel runs for long enough to be worth tuning.

Timing a launch costs as much as a dozen launches. So a short program is only checked for a device
that falls behind, and launches are timed once the program has run for a while.
"""

import math
from collections.abc import Callable
from time import perf_counter

from focl.profiling.records import Timing
from focl.tuning.protocol import Launch, Plan, Timings

# A first launch may end while the host is still setting up, so another check follows soon.
_FIRST_CHECKS = (16, 24)
_SPARSER = 4


class Watch:
    def __init__(self, timings: Timings, worth: float) -> None:
        """`worth` is the running time, in seconds, from which a kernel is left to the tuner."""
        self._timings = timings
        self._worth = worth
        self._began = self._seconds = 0.0
        self._due_after = self.launches = 0
        self._has_timed = False
        self._is_behind: Callable[[], bool] = bool
        """Whether the last launch that was checked is still running."""

    def launch(self, launch: Launch, plan: Plan) -> bool:
        """Enqueue the plan, or return False if the kernel has proved itself."""
        now = perf_counter()
        self.launches += launch.counter.take_count()
        launches, self._began = self.launches + 1, self._began or now
        is_due, is_old = launches > self._due_after, now - self._began >= self._worth
        if is_due and self._is_behind():
            return False
        if self._has_timed:
            self._timings.deliver()
        if launches * self._seconds > self._worth:
            return False

        if is_due:
            later = (count for count in _FIRST_CHECKS if count > launches)
            self._due_after = next(later, _SPARSER * launches)
        times = is_old and launch.is_timed and (is_due or not self._has_timed)
        self._has_timed |= times
        until = min(self._due_after, self._worth / self._seconds if self._seconds else math.inf)
        launch.enqueue(plan, max(int(until) - launches, 0), self._read if times else None)
        if is_due and launch.can_wait:
            self._is_behind = launch.checkpoint()
        if not is_old:
            self._timings.revoke_after(self._began + self._worth)
        return True

    def _read(self, timing: Timing) -> None:
        self._seconds = max(timing.end - timing.start, 0) * 1e-9
        if self._seconds * self._due_after > self._worth:
            self._timings.revoke()
