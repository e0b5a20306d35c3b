"""Large transfers between ordinary host memory and a discrete GPU.

A driver moves such memory through pinned buffers on one thread, at that core's copy rate. Here
several threads do, each through a pinned chunk of its own.
"""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from focl.driver import context, native
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.memory.host import HostArray
from focl.runtime.memory.region import Region
from focl.runtime.queues.stream import Stream
from focl.runtime.queues.timings import Reader, submitted
from focl.units import MiB

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

Bytes = NDArray[np.uint8]

_MOST_THREADS = 12
_FEWEST_THREADS = 3
_IDLE_SECONDS = 10


class Job:
    """One staged transfer. Its gate opens when the last chunk has arrived."""

    def __init__(
        self, command: Command, region: Region, host: HostArray, after: Sequence[native.EventHandle]
    ) -> None:
        engine: Engine = region.allocation.engine
        self.command = command
        self.host = host.ravel().view(np.uint8)
        self.after = after
        self.start = region.start
        self.block = region.block  # Keeps the buffer, should the array be freed.
        self.gate = engine.gate(by_user=False)
        self.readers: list[Reader] = engine.timings.announce(command)
        self.stream = engine.current.stream
        self.submission = submitted(command, self.stream.name, perf_counter_ns())
        self.chunks = iter(range(0, host.nbytes, engine.stager.chunk))
        self.first: native.EventHandle | None = None
        self.failure: Exception | None = None
        self.queue = self.workers = 0
        self.done = threading.Event()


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
    def _queue(self) -> context.RawQueue:
        return self._engine.context.queue()

    def suits(self, host: HostArray) -> bool:
        if not self.enabled or host.nbytes < self.smallest or context.is_pinned(host):
            return False
        self.patience -= host.nbytes
        return self.patience <= 0

    def start(self, job: Job) -> None:
        """Call under the device's lock."""
        job.queue = self._queue.int_ptr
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
            for event in job.after:
                native.wait(event)
            if job.readers:
                job.first = native.marker(job.queue)
            self._hand_out(job)
        except Exception as error:
            job.failure = error
            self._conclude(job)

    def _hand_out(self, job: Job) -> None:
        chunks = -(-job.host.size // self.chunk)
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
        try:
            for offset in job.chunks:
                self._move(job, offset, slot)
        except Exception as error:
            job.failure = error
        with self._lock:
            job.workers -= 1
            if job.workers:
                return
        self._conclude(job)

    def _move(self, job: Job, offset: int, slot: Bytes) -> None:
        piece = job.host[offset : offset + slot.size]
        slot = slot[: piece.size]
        uploading = job.command.kind == "write"
        if uploading:
            np.copyto(slot, piece)
        make_step = native.write if uploading else native.read
        step = make_step(job.block.handle, job.start + offset, slot)
        native.wait(native.enqueue(step, job.queue, f"The {job.command.kind}"))
        if not uploading:
            np.copyto(piece, slot)

    def _conclude(self, job: Job) -> None:
        with contextlib.suppress(Error):  # A lost time must not lose the transfer.
            if job.first is not None:
                last = native.marker(job.queue)
                native.wait(last)
                events = map(native.to_pyopencl, (job.first, last))
                self._engine.timings.watch(job.readers, job.submission, *events)
        try:
            job.gate.open(job.failure)
        finally:
            self._running.discard(job)
            job.done.set()


def _spawn(work: Callable[[Any], None], argument: object) -> None:
    # A daemon, because an executor takes no more work once the main thread has ended.
    threading.Thread(target=work, args=[argument], name="focl-staging", daemon=True).start()
