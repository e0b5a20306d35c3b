"""Large transfers between ordinary host memory and a discrete GPU.

A driver moves such memory through pinned buffers on one thread, at that core's copy rate. Here
several threads do, each through a pinned chunk of its own.
"""

import functools
import os
import threading
import weakref
from queue import Empty, SimpleQueue
from typing import Protocol

from focl.driver import context
from focl.runtime.memory.host import Bytes, HostArray
from focl.runtime.queues.host_work import spawn
from focl.units import MiB

_MOST_THREADS = 12
_FEWEST_THREADS = 3
_IDLE_SECONDS = 10


class Task(Protocol):
    def help(self, slot: Bytes) -> None:
        """Move chunks through one thread's pinned `slot`, until none is left."""


class Stager:
    def __init__(self, driver: context.Context) -> None:
        self._driver = driver
        self.chunk = 4 * MiB
        self.smallest = 16 * MiB
        # Pinning the chunks costs about as much as moving this many bytes the slow way.
        self.patience = 64 * MiB
        self.threads = min(_MOST_THREADS, (os.cpu_count() or 1) * 3 // 4) or 1
        self.enabled = driver.info.discrete and self.threads >= _FEWEST_THREADS
        self._tasks: SimpleQueue[Task] = SimpleQueue()
        self._awake = 0
        self._slots: list[Bytes] = []
        self._running: weakref.WeakSet[Task] = weakref.WeakSet()
        self._lock = threading.Lock()

    @functools.cached_property
    def queue(self) -> context.RawQueue:
        return self._driver.queue()

    def suits(self, host: HostArray, *, awaited: bool) -> bool:
        """The driver's own copy would hold up a caller who has other things to do."""
        smallest = self.smallest if awaited else self.smallest // 2
        if not self.enabled or host.nbytes < smallest or context.is_pinned(host):
            return False
        self.patience -= host.nbytes
        return self.patience <= 0

    def hand_out(self, task: Task, chunks: int) -> None:
        with self._lock:
            self._running.add(task)
            while self._awake < min(self.threads, chunks * len(self._running)):
                spawn(self._serve, self._slots.pop() if self._slots else self._new_slot())
                self._awake += 1
            for _ in range(min(self.threads, chunks)):
                self._tasks.put(task)

    def _new_slot(self) -> Bytes:
        return self._driver.pinned(self.chunk)

    def _serve(self, slot: Bytes) -> None:
        while True:
            try:
                self._tasks.get(timeout=_IDLE_SECONDS).help(slot)
            except Empty:  # A thread that stayed would keep its device alive.
                with self._lock:
                    if self._tasks.empty():
                        self._awake -= 1
                        self._slots.append(slot)
                        return
