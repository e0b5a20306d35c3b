"""One staged transfer, whose chunks any number of threads move."""

import contextlib
import threading
from collections.abc import Sequence
from time import perf_counter_ns

import numpy as np

from focl.driver import native, steps
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.memory.host import Bytes, HostArray, contiguous
from focl.runtime.memory.region import Region
from focl.runtime.memory.staging import Stager
from focl.runtime.queues.fence import Gate
from focl.runtime.queues.host_work import HostWork
from focl.runtime.queues.timings import submitted


class Job(HostWork):
    """Made under the device's lock. Its gate opens when the last chunk has arrived."""

    def __init__(
        self,
        gate: Gate,
        after: Sequence[native.EventHandle],
        stager: Stager,
        command: Command,
        region: Region,
        host: HostArray,
        queue_name: str,
    ) -> None:
        scheduler = region.allocation.scheduler
        super().__init__(gate, after, scheduler.faults)
        self._stager = stager
        self._queue = stager.queue.int_ptr
        self._kind = command.kind
        self._host = host
        self._start = region.start
        self._block = region.block  # Keeps the buffer, should the array be freed.

        self._lock = threading.Lock()
        self._chunks = range(0, host.nbytes, stager.chunk)
        self._unclaimed = iter(self._chunks)
        self._workers = 0
        self._failure: Exception | None = None

        self._timings = scheduler.timings
        self._readers = scheduler.timings.announce(command)
        self._times = submitted(command, queue_name, perf_counter_ns())
        self._first: native.EventHandle | None = None

    def run(self) -> None:
        self._host = contiguous(self._host).reshape(-1).view(np.uint8)
        if self._readers:
            self._first = native.marker(self._queue)
        self._stager.hand_out(self, len(self._chunks))

    def help(self, slot: Bytes) -> None:
        with self._lock:
            if self.ended:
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
            if not self._workers:
                self._report_times()
                self.end(self._failure)

    def _move(self, piece: Bytes, slot: Bytes, offset: int) -> None:
        if self._kind == "write":
            np.copyto(slot, piece)
            self._run(steps.Write(self._block.handle, offset, slot))
        else:
            self._run(steps.Read(self._block.handle, offset, slot))
            np.copyto(piece, slot)

    def _run(self, step: steps.Step) -> None:
        native.wait(steps.run_with_event(step, self._queue, f"The {self._kind}"))

    def _report_times(self) -> None:
        with contextlib.suppress(Error):  # A lost time must not lose the transfer.
            if self._first is not None:
                native.wait(last := native.marker(self._queue))
                events = map(native.to_pyopencl, (self._first, last))
                self._timings.watch(self._readers, self._times, *events)
