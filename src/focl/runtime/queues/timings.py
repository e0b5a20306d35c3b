"""A device's one stream of timings, which the profiler and the tuner both read."""

import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from time import perf_counter_ns
from typing import Any, Protocol

from focl.driver import native
from focl.driver.context import RawEvent, is_pinned
from focl.driver.polling import NEVER
from focl.profiling.records import EVERY, Command, Observer, Timing, Witness

Reader = Callable[[Timing], None]
HostTimes = tuple[Command, str, int, int, int]
"""The fields of a timing that the host knows."""
_Watched = tuple[Sequence[Reader], HostTimes, RawEvent, RawEvent]

command_for = functools.lru_cache(256)(Command)
"""Loops repeat their commands, and finding a record is quicker than making one."""

_BATCH = 64
_MOST_REPEATERS = 1024


class Repeater(Protocol):
    """Something that may submit a number of commands without reporting each."""

    def settle(self) -> None:
        """Report the commands that it has repeated, and repeat no more."""


class Timings:
    def __init__(self, lock: AbstractContextManager[object], tick: float) -> None:
        self._tick = tick
        self.observers: tuple[Observer, ...] = ()
        self.witnesses: tuple[Witness, ...] = ()
        self.repeaters: weakref.WeakSet[Repeater] = weakref.WeakSet()
        self._lock = lock
        self._unsettled: set[Repeater] = set()
        self.unread: deque[_Watched] = deque()
        self._batch = _BATCH
        self.slot = native.EventSlot()
        self.revoke_at = NEVER

    def add(self, observer: Any, *, is_witness: bool = False) -> None:
        with self._lock:
            self.revoke()
            self.observers += (observer,)
            self.witnesses += (observer,) * is_witness

    def remove(self, observer: object) -> None:
        with self._lock:
            self.collect()
            self.observers = tuple(each for each in self.observers if each is not observer)
            self.witnesses = tuple(each for each in self.witnesses if each is not observer)

    def revoke(self) -> None:
        """Make each kernel's next launch ask its strategy and the observers again."""
        with self._lock:
            self.revoke_at = NEVER
            for repeater in list(self.repeaters):
                repeater.settle()

    def revoke_after(self, moment: float) -> None:
        """Have the first wait that ends after this time `revoke`."""
        with self._lock:
            self.revoke_at = min(self.revoke_at, moment)

    def collect(self) -> None:
        """Bring every count up to date, and deliver the times of finished commands."""
        with self._lock:
            while self._unsettled:
                self._unsettled.pop().settle()
            self.deliver()

    def announce(self, command: Command) -> list[Reader]:
        """Those who want the times of a command that is about to be submitted."""
        return [each.record for each in self.observers if command.name and each.due(command) <= 0]

    def count(self, command: Command, times: int = 1) -> None:
        if command.name:
            for observer in self.observers:
                observer.count(command, times)

    def transferred(self, command: Command, host: Any, blocks: bool) -> None:
        with self._lock:
            for witness in self.witnesses if command.name else ():
                witness.transferred(command, host, blocks, is_pinned(host))

    def grant(self, repeater: Repeater, command: Command, repeats: int) -> tuple[int, list[Reader]]:
        """As many `repeats` as the observers allow, and those who want each launch timed."""
        readers: list[Reader] = []
        for observer in self.observers:
            if (untimed := observer.due(command)) == EVERY:
                readers.append(observer.record)
            else:
                repeats = min(repeats, untimed)
        if repeats and self.observers:
            if len(self._unsettled) >= _MOST_REPEATERS:
                self.collect()
            self._unsettled.add(repeater)
        return repeats, readers

    def watch(
        self,
        readers: Sequence[Reader],
        known: HostTimes,
        first: RawEvent,
        last: RawEvent,
    ) -> None:
        """Give `readers` a command's times once it has finished. Needs no lock."""
        self.unread.append((readers, known, first, last))

    def deliver_in_batches(self) -> None:
        if len(self.unread) >= self._batch:
            self.deliver()

    def deliver(self) -> None:
        """Hand out the times of finished commands, and release their events."""
        unread, read = self.unread, native.timestamps
        with self._lock:
            waiting: list[_Watched] = []
            stalled: set[str] = set()  # Queues whose later commands are not worth asking about.
            try:
                while unread:
                    readers, known, first, last = watched = unread.popleft()
                    queue = known[1]
                    if queue in stalled or (times := read(first, last, self._tick)) is None:
                        stalled.add(queue)
                        waiting.append(watched)
                        continue
                    timing = Timing._make((*known, *times))
                    for reader in readers:
                        reader(timing)
            finally:
                unread.extendleft(reversed(waiting))
            self._batch = max(_BATCH, 2 * len(waiting))


def submitted(command: Command, queue: str, called: int) -> HostTimes:
    return command, queue, threading.get_ident(), called, perf_counter_ns()
