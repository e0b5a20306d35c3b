"""A program's failure record, and the exception that it becomes at the next wait.

The record is left out of hazard tracking, or it would put all of a program's launches in one line.
"""

import contextlib
import threading
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from focl.driver import native
from focl.errors import KernelError, WaitTimeoutError
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.stream import Stream
from focl.runtime.queues.waiting import deadline_after
from focl.source.checks.report import RECORD, Legend

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

# How long a failing kernel on another queue gets to finish its record. A user event may hold that
# queue, so the wait has to end.
_GRACE = 0.5

_Launchers = dict[tuple[threading.Thread, Stream], Fence]


class Origin(NamedTuple):
    """A kernel and the line of Python that launches it."""

    kernel: str
    legend: Legend
    file: str
    line: int


def launched_from(kernel: str, file: str, line: int) -> str:
    return f"  {kernel} was launched from {file}:{line}"


class Failures:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.record = self._blank_record()
        self._origins: dict[Origin, int] = {}
        self._unsettled: _Launchers = {}
        self._owed: dict[threading.Thread, str] = {}
        self._is_watching = False
        self._checking = threading.Lock()

    def number(self, origin: Origin) -> int:
        """What a launch writes in the record to say that it was the one."""
        return self._origins.setdefault(origin, len(self._origins))

    def expect(self) -> None:
        """Note a launch by this thread on its current queue. Call with the device's lock."""
        engine = self._engine
        stream = engine.current.stream
        self._unsettled[threading.current_thread(), stream] = stream.fence
        if not self._is_watching:
            self._is_watching = True
            engine.checks = [*engine.checks, self.check]

    def check(self) -> None:
        """Raise a failure in the first thread that waits, and in each whose launches it spoilt."""
        this_thread = threading.current_thread()
        with self._checking:
            launchers = self._settle()
            if launchers and self._read()["claimed"]:
                self._fail(launchers, this_thread)
            message = self._owed.pop(this_thread, None)
            self._stop_watching_if_idle()
        if message:
            raise KernelError(message)

    def _settle(self) -> _Launchers:
        """The launches that a read is about to cover. Finished ones need no read after it."""
        with self._engine.lock:
            launchers = self._unsettled
            self._unsettled = {
                key: fence
                for key, fence in launchers.items()
                if fence.stream.busy and not fence.is_reached()
            }
        return launchers

    def _fail(self, launchers: _Launchers, this_thread: threading.Thread) -> None:
        deadline = deadline_after(_GRACE)
        for _, stream in launchers:
            with contextlib.suppress(WaitTimeoutError):
                stream.drain(deadline)
        record = self._read()
        # Launches that are still queued keep the spoilt record, and so go on skipping themselves.
        with self._engine.lock:
            self.record = self._blank_record()
            self._engine.timings.revoke()
            launchers |= self._unsettled
            self._unsettled = {}
            kernel, legend, file, line = list(self._origins)[record["launch"]]
        message = f"{legend.read(record)}\n{launched_from(kernel, file, line)}"
        self._owed |= dict.fromkeys([this_thread, *(thread for thread, _ in launchers)], message)

    def _stop_watching_if_idle(self) -> None:
        """Leave later waits alone, and let the program be collected."""
        self._owed = {thread: text for thread, text in self._owed.items() if thread.is_alive()}
        with self._engine.lock:
            if not self._unsettled and not self._owed:
                self._is_watching = False
                self._engine.checks = [each for each in self._engine.checks if each != self.check]

    def _read(self) -> np.void:
        host = np.empty(1, RECORD)
        self._run(native.read(self.record.block.handle, 0, host.view(np.uint8), blocking=True))
        record: np.void = host[0]
        return record

    def _blank_record(self) -> Region:
        size = RECORD.itemsize
        block = Block(self._engine.context.allocate(size), size)
        self._run(native.write(block.handle, 0, bytes(size), blocking=True))
        return Region(Allocation(self._engine, block, size), 0, size, block.pointer)

    def _run(self, step: native.Step) -> None:
        queue = self._engine.context.errands.int_ptr
        native.wait(native.enqueue(step, queue, "A check for failed assertions"))
