"""One staged transfer, whose chunks any number of threads move."""

import contextlib
import threading
from collections.abc import Sequence
from time import perf_counter_ns

import numpy as np

from focl.driver import native
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.memory.host import Bytes, HostArray
from focl.runtime.memory.region import Region
from focl.runtime.queues.timings import submitted


class Job:
    """Made under the device's lock. Its gate opens when the last chunk has arrived."""

    def __init__(
        self, command: Command, region: Region, host: HostArray, after: Sequence[native.EventHandle]
    ) -> None:
        engine = region.allocation.engine
        self.after = after
        self.stream = engine.current.stream
        self.gate = engine.gate(by_user=False)
        self.chunks = range(0, host.nbytes, engine.stager.chunk)

        self._queue = engine.stager.queue.int_ptr
        self._kind = command.kind
        self._host = np.asarray(host).ravel().view(np.uint8)
        self._start = region.start
        self._block = region.block  # Keeps the buffer, should the array be freed.

        self._lock = threading.Lock()
        self._unclaimed = iter(self.chunks)
        self._workers = 0
        self._failure: Exception | None = None
        self._done = False
        # Not an Event, which Ctrl-C at the wrong moment leaves locked for good.
        self._latch = threading.Lock()
        self._latch.acquire()

        self._readers = engine.timings.announce(command)
        self._submission = submitted(command, self.stream.name, perf_counter_ns())
        self._first: native.EventHandle | None = None

    def await_turn(self) -> None:
        for event in self.after:
            native.wait(event)
        if self._readers:
            self._first = native.marker(self._queue)

    def help(self, slot: Bytes) -> None:
        """Move chunks through one thread's pinned `slot`, until none is left."""
        with self._lock:
            if self._done:
                return
            self._workers += 1
        try:
            for offset in self._unclaimed:
                piece = self._host[offset : offset + slot.size]
                self._move(piece, slot[: piece.size], self._start + offset)
        except Exception as error:
            self._failure = error
        with self._lock:
            self._workers -= 1
            self._conclude_if_idle()

    def wait(self) -> None:
        with self._latch:
            pass

    def fail(self, error: Exception) -> None:
        with self._lock:
            self._failure = error
            self._conclude_if_idle()

    def _move(self, piece: Bytes, slot: Bytes, offset: int) -> None:
        if self._kind == "write":
            np.copyto(slot, piece)
            self._run(native.write(self._block.handle, offset, slot))
        else:
            self._run(native.read(self._block.handle, offset, slot))
            np.copyto(piece, slot)

    def _run(self, step: native.Step) -> None:
        native.wait(native.enqueue(step, self._queue, f"The {self._kind}"))

    def _conclude_if_idle(self) -> None:
        if self._workers or self._done:
            return
        with contextlib.suppress(Error):  # A lost time must not lose the transfer.
            if self._first is not None:
                native.wait(last := native.marker(self._queue))
                events = map(native.to_pyopencl, (self._first, last))
                self.stream.engine.timings.watch(self._readers, self._submission, *events)
        try:
            self.gate.open(self._failure)
        finally:
            self._done = True
            self._latch.release()
