"""Large transfers between ordinary host memory and a discrete GPU.

A driver moves such memory through pinned buffers on one thread, at that core's copy rate. Here
several threads copy chunks through pinned slots, while the bus carries the chunks that are ready.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

import numpy as np

from focl.driver import context, native, steps
from focl.runtime.memory.host import Bytes, HostArray
from focl.runtime.queues.host_work import spawn
from focl.units import MiB

_MOST_THREADS = 11
_FEWEST_THREADS = 3
_MOST_SLOTS = 24
_IDLE_SECONDS = 10

ChunkStep = Callable[[int, Bytes], steps.Step]
"""The step that moves the chunk at an offset of the host memory, through the given slot."""


class Stager:
    def __init__(self, driver: context.Context) -> None:
        self._driver = driver
        self.chunk = 2 * MiB
        self.smallest = 8 * MiB
        # Pinning the slots costs about as much as moving this many bytes the slow way.
        self.patience = 64 * MiB
        self.threads = min(_MOST_THREADS, (os.cpu_count() or 1) * 3 // 4) or 1
        self.enabled = driver.info.discrete and self.threads >= _FEWEST_THREADS
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._awake = self._slots = 0
        self._free: list[Bytes] = []
        self._sent: list[Bytes] = []
        """Slots that an upload may still be reading."""
        self._lock = threading.Lock()
        self._sending, self._settling = threading.Lock(), threading.Lock()

    @functools.cached_property
    def queue(self) -> context.RawQueue:
        return self._driver.queue(timed=False)

    def suits(self, host: HostArray) -> bool:
        if not self.enabled or host.nbytes < self.smallest or context.is_pinned(host):
            return False
        self.patience -= host.nbytes
        return self.patience <= 0

    def move(self, host: Bytes, step: ChunkStep, *, uploading: bool, chunk: int = 0) -> None:
        """Transfer now, and wait for it. `chunk` may be less than the usual one."""
        chunks = _Chunks(self, host, step, uploading, chunk or self.chunk)
        try:
            self.hand_out(chunks.help, len(chunks.unfinished) - 1)
            chunks.complete()
        except KeyboardInterrupt:  # Other threads must not go on out of their turn.
            chunks.complete()
            raise

    def hand_out(self, task: Callable[[], None], threads: int = 1) -> None:
        threads = min(threads, self.threads)
        with self._lock:
            while self._awake < min(self.threads, threads + 1):
                spawn(Stager._serve, self)
                self._awake += 1
            for _ in range(threads):
                self._tasks.put(task)

    def upload(self, piece: Bytes, step: ChunkStep, offset: int) -> None:
        slot = self._take_slot()
        np.copyto(part := slot[: piece.size], piece)
        try:
            # A buffer's first use allocates it, which is not thread-safe in PoCL.
            with self._sending:
                steps.run(step(offset, part), self.queue.int_ptr, "The write")
        finally:
            self._sent.append(slot)

    def download(self, piece: Bytes, step: ChunkStep, offset: int) -> None:
        slot = self._take_slot()
        steps.run(step(offset, part := slot[: piece.size]), self.queue.int_ptr, "The read")
        np.copyto(piece, part)
        self._free.append(slot)

    def settle(self) -> None:
        """Wait for the uploads that have been enqueued."""
        with self._settling:
            count = len(self._sent)
            native.finish(self.queue.int_ptr)
            sent, self._sent[:count] = self._sent[:count], []
            self._free += sent

    def _take_slot(self) -> Bytes:
        if not self._free and self._slots >= _MOST_SLOTS:
            self.settle()
        try:
            return self._free.pop()
        except IndexError:
            self._slots += 1
            return self._driver.pinned(self.chunk)

    def _serve(self) -> None:
        while True:
            try:
                self._tasks.get(timeout=_IDLE_SECONDS)()
            except Empty:  # A thread that stayed would keep its device alive.
                with self._lock:
                    if self._tasks.empty():
                        self._awake -= 1
                        return


class _Chunks:
    """One transfer. Any number of threads may help, and one completes it."""

    def __init__(
        self, stager: Stager, host: Bytes, step: ChunkStep, uploading: bool, chunk: int
    ) -> None:
        self._stager = stager
        self._host = host
        self._step = step
        self._chunk = chunk
        self._uploading = uploading
        self.queue = stager.queue  # Made now, or each helper would make one.
        self.unfinished = set(offsets := range(0, host.size, chunk))
        self._unclaimed = iter(offsets)
        self._helpers: list[threading.Lock] = []

    def help(self) -> None:
        """A chunk that fails here is left to `complete`, which can raise the error."""
        with (working := threading.Lock()), contextlib.suppress(Exception):
            self._helpers.append(working)
            for offset in self._unclaimed:
                self._move(offset)

    def complete(self) -> None:
        """A call that Ctrl-C has cut short can be repeated."""
        try:
            self.help()
            list(self._unclaimed)  # After a failure, no helper may begin another chunk.
            for working in self._helpers:
                with working:
                    pass
            for offset in sorted(self.unfinished):
                self._move(offset)
        finally:
            if self._uploading:
                self._stager.settle()

    def _move(self, offset: int) -> None:
        move = self._stager.upload if self._uploading else self._stager.download
        move(self._host[offset : offset + self._chunk], self._step, offset)
        self.unfinished.remove(offset)
