"""Finding out whether a kernel runs for long enough to be worth tuning.

Timing a launch costs as much as a dozen launches. So a short program is only checked for a device
that falls behind, and launches are timed once the program has run for a while.
"""

import math
from functools import partial
from time import perf_counter

from focl.driver import native
from focl.profiling.records import Timing
from focl.runtime.autotune.padding import first_plan
from focl.runtime.launch.site import Call, Site

# A first launch may end while the host is still setting up, so another check follows soon.
_FIRST_CHECKS = (16, 24)
_SPARSER = 4


class Watch:
    def __init__(self, worth: float) -> None:
        """`worth` is the running time, in seconds, from which a kernel is left to the tuner."""
        self._worth = worth
        self._began = self._seconds = 0.0
        self._launches = self._due_after = 0
        self._has_timed = False
        self._marker: native.EventHandle | None = None
        """Follows the last launch that was checked."""

    def launch(self, call: Call) -> bool:
        """Launch as written, or return False if the kernel has proved itself."""
        queue, now = call.queue, perf_counter()
        timings = queue.scheduler.timings
        self._launches = launches = max(self._launches, call.site.launches) + 1
        self._began = self._began or now
        is_due, is_old = launches > self._due_after, now - self._began >= self._worth
        if is_due and self._marker is not None and native.is_pending(self._marker):
            return False
        if self._has_timed:
            timings.deliver()
        if launches * self._seconds > self._worth:
            return False

        if is_due:
            later = (count for count in _FIRST_CHECKS if count > launches)
            self._due_after = next(later, _SPARSER * launches)
        times = is_old and queue.timed and (is_due or not self._has_timed)
        self._has_timed |= times
        reader = partial(self._read, call.site) if times else None
        call.submit(first_plan(call), self._credit(), reader)
        with queue.scheduler.lock:
            if is_due:
                self._marker = native.marker(queue.handle)
            if not is_old:
                timings.revoke_at = min(timings.revoke_at, self._began + self._worth)
        return True

    def _credit(self) -> int:
        until = min(self._due_after, self._worth / self._seconds if self._seconds else math.inf)
        return max(int(until) - self._launches, 0)

    def _read(self, site: Site, timing: Timing) -> None:
        self._seconds = max(timing.end - timing.start, 0) * 1e-9
        if self._seconds * self._due_after > self._worth:
            site.settle()
