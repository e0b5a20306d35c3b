"""Large transfers between ordinary host memory and a discrete GPU.

A driver moves such memory through pinned buffers on one thread, at that core's copy rate. Here
several threads do, each through a pinned chunk of its own.
"""

import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from focl.driver import context
from focl.runtime.memory.host import Bytes, HostArray
from focl.runtime.memory.staged_job import Job
from focl.runtime.queues.stream import Stream
from focl.units import MiB

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

_MOST_THREADS = 12
_FEWEST_THREADS = 3
_IDLE_SECONDS = 10


class Stager:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.chunk = 4 * MiB
        self.smallest = 16 * MiB
        # Pinning the chunks costs about as much as moving this many bytes the slow way.
        self.patience = 64 * MiB
        self.threads = min(_MOST_THREADS, (os.cpu_count() or 1) * 3 // 4) or 1
        self.enabled = engine.info.discrete and self.threads >= _FEWEST_THREADS
        self._tasks: SimpleQueue[Job] = SimpleQueue()
        self._awake = 0
        self._slots: list[Bytes] = []
        self._waiting: dict[Stream, deque[Job]] = {}
        self._running: weakref.WeakSet[Job] = weakref.WeakSet()
        """Only queues of tasks and threads keep a job, so one that has ended drops out."""
        self._lock = threading.Lock()

    @functools.cached_property
    def queue(self) -> context.RawQueue:
        return self._engine.context.queue()

    def suits(self, host: HostArray, *, awaited: bool) -> bool:
        """The driver's own copy would hold up a caller who has other things to do."""
        smallest = self.smallest if awaited else self.smallest // 2
        if not self.enabled or host.nbytes < smallest or context.is_pinned(host):
            return False
        self.patience -= host.nbytes
        return self.patience <= 0

    def start(self, job: Job) -> None:
        """Starting a job twice does no harm, so a call that was interrupted can be repeated."""
        with self._lock:
            self._running.add(job)
            if job.after:
                if job.stream not in self._waiting:
                    _spawn(self._release_in_turn, job.stream)
                self._waiting.setdefault(job.stream, deque()).append(job)
                return
        self._release(job)

    def finish(self) -> None:
        with self._lock:
            jobs = list(self._running)
        for job in jobs:
            job.wait()

    def _release_in_turn(self, stream: Stream) -> None:
        """One thread waits for the jobs of each queue, so that queues do not hold each other up."""
        while True:
            with self._lock:
                if not self._waiting.get(stream):
                    self._waiting.pop(stream, None)
                    return
                job = self._waiting[stream].popleft()
            self._release(job)

    def _release(self, job: Job) -> None:
        try:
            job.await_turn()
            self._hand_out(job)
        except Exception as error:
            job.fail(error)

    def _hand_out(self, job: Job) -> None:
        with self._lock:
            while self._awake < min(self.threads, len(job.chunks) * len(self._running)):
                slot = self._slots.pop() if self._slots else self._engine.context.pinned(self.chunk)
                _spawn(self._serve, slot)
                self._awake += 1
            for _ in range(min(self.threads, len(job.chunks))):
                self._tasks.put(job)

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


def _spawn(work: Callable[[Any], None], argument: object) -> None:
    # A daemon, because an executor takes no more work once the main thread has ended.
    threading.Thread(target=work, args=[argument], name="focl-staging", daemon=True).start()
