"""Keeping the host near the device while the tuner waits for times.

A loop that never waits would otherwise be enqueued whole before its first time came back.
"""

from collections import deque
from time import perf_counter, sleep

from focl.tuning.protocol import Launch, Timings

_PATIENCE = 1.0
_LONGEST_NAP = 0.001


class Pacer:
    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self._awaited: deque[int] = deque()
        self._given_up = False

    @property
    def is_level(self) -> bool:
        """Whether the device has caught up with every timed launch."""
        return not self._awaited

    def sent(self, launch: int) -> None:
        self._awaited.append(launch)

    def arrived(self, launch: int) -> None:
        if launch in self._awaited:
            self._awaited.remove(launch)

    def hold(self, launch: Launch, launches: int, lead: float, seconds_each: float) -> None:
        """Wait while a timed launch more than `lead` back is unfinished. Call without the lock.

        The launches after that one keep the device busy meanwhile.
        """
        if self._awaited:
            self._timings.deliver()
        if self._given_up or not self._is_ahead(launches, lead) or not launch.can_wait:
            return
        launch.flush()
        started = perf_counter()
        while self._is_ahead(launches, lead) and not self._given_up:
            waited = perf_counter() - started
            # The queue may be waiting for something that only this thread can provide.
            self._given_up = waited > _PATIENCE + 4 * lead * seconds_each
            sleep(min(waited / 8, _LONGEST_NAP))
            self._timings.deliver()

    def _is_ahead(self, launches: int, lead: float) -> bool:
        try:
            return launches - self._awaited[0] > lead
        except IndexError:  # Checking first would race with other threads.
            return False
