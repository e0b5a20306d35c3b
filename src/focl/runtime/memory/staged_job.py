"""A staged transfer that runs in the background, in its turn on a queue."""

import contextlib
from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns

from focl.driver import native, steps
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.memory.host import HostArray, as_bytes, contiguous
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
        self._uploading = command.kind == "write"
        self._host = host
        self._start = region.start
        self._block = region.block  # Keeps the buffer, should the array be freed.
        self._scheduler = scheduler
        self._readers = scheduler.timings.announce(command)
        self._times = submitted(command, queue_name, perf_counter_ns())
        self._turns = iter([True])

    def run(self) -> None:
        self._stager.hand_out(self._move)

    def _move(self) -> None:
        if not next(self._turns, False):  # After Ctrl-C, the job may have been started twice.
            return
        step = partial(steps.buffer_transfer, self._block.handle, self._start, self._uploading)
        try:
            first = self._timestamp()
            self._stager.move(as_bytes(contiguous(self._host)), step, uploading=self._uploading)
            if first is not None and (last := self._timestamp()) is not None:
                events = map(native.to_pyopencl, (first, last))
                self._scheduler.timings.watch(self._readers, self._times, *events)
        except Exception as error:
            self.end(error)
        else:
            self.end()

    def _timestamp(self) -> native.EventHandle | None:
        with contextlib.suppress(Error):  # A lost time must not lose the transfer.
            if self._readers:
                native.wait(event := native.marker(self._scheduler.driver.stopwatch.int_ptr))
                return event
        return None
