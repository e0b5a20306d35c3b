"""Large transfers between ordinary host memory and a discrete GPU.

A driver moves such memory through pinned buffers on one thread, at that core's copy rate. Here
several threads do, each through a pinned chunk of its own.
"""

import functools
import os
import threading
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
        self._running: set[Job] = set()
        self._lock = threading.Lock()

    @functools.cached_property
    def queue(self) -> context.RawQueue:
        return self._engine.context.queue()

    def suits(self, host: HostArray) -> bool:
        if not self.enabled or host.nbytes < self.smallest or context.is_pinned(host):
            return False
        self.patience -= host.nbytes
        return self.patience <= 0

    def start(self, job: Job) -> None:
        with self._lock:
            self._running.add(job)
            if job.after:
                if job.stream not in self._waiting:
                    self._waiting[job.stream] = deque()
                    _spawn(self._release_in_turn, job.stream)
                self._waiting[job.stream].append(job)
                return
        self._release(job)

    def _release_in_turn(self, stream: Stream) -> None:
        """One thread waits for the jobs of each queue, so that queues do not hold each other up."""
        while True:
            with self._lock:
                if not self._waiting[stream]:
                    del self._waiting[stream]
                    return
                job = self._waiting[stream].popleft()
            self._release(job)

    def _release(self, job: Job) -> None:
        try:
            job.await_turn()
            self._hand_out(job)
        except Exception as error:
            job.failure = error
            self._conclude(job)

    def _hand_out(self, job: Job) -> None:
        chunks = len(job.chunks)
        with self._lock:
            job.workers = min(self.threads, chunks)
            while self._awake < min(self.threads, chunks * len(self._running)):
                slot = self._slots.pop() if self._slots else self._engine.context.pinned(self.chunk)
                _spawn(self._serve, slot)
                self._awake += 1
            for _ in range(job.workers):
                self._tasks.put(job)

    def finish(self) -> None:
        for job in list(self._running):
            job.done.wait()

    def _serve(self, slot: Bytes) -> None:
        while True:
            try:
                self._help_with(self._tasks.get(timeout=_IDLE_SECONDS), slot)
            except Empty:  # A thread that stayed would keep its device alive.
                with self._lock:
                    if self._tasks.empty():
                        self._awake -= 1
                        self._slots.append(slot)
                        return

    def _help_with(self, job: Job, slot: Bytes) -> None:
        job.move_chunks(slot)
        with self._lock:
            job.workers -= 1
            if job.workers:
                return
        self._conclude(job)

    def _conclude(self, job: Job) -> None:
        try:
            job.conclude()
        finally:
            self._running.discard(job)


def _spawn(work: Callable[[Any], None], argument: object) -> None:
    # A daemon, because an executor takes no more work once the main thread has ended.
    threading.Thread(target=work, args=[argument], name="focl-staging", daemon=True).start()
