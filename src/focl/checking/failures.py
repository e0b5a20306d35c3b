"""A program's failure record, and the exception that it becomes at the next wait.

The record is left out of hazard tracking, or it would put all of a program's launches in one line.
"""

import threading
from typing import NamedTuple

import numpy as np

from focl.driver import steps
from focl.errors import KernelError
from focl.runtime.context import DeviceContext
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.faults import Fault
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.scheduler import deadline_after
from focl.source.checks.report import RECORD, Legend

# How long a failing kernel on another queue gets to finish its record. A user event may hold that
# queue, so the wait has to end.
_GRACE = 0.5


class Origin(NamedTuple):
    """A kernel and the line of Python that launches it."""

    kernel: str
    legend: Legend
    file: str
    line: int


def launched_from(kernel: str, file: str, line: int) -> str:
    return f"  {kernel} was launched from {file}:{line}"


class Failures:
    def __init__(self, context: "DeviceContext") -> None:
        self._context = context
        self.record = self._blank_record()
        self._origins: dict[Origin, int] = {}
        self._fault = Fault()
        """Stands for the launches that have not been seen to pass."""
        self._unsettled: dict[CommandQueue, Fence | None] = {}
        """A point after the launches on each queue, once a check has asked for one."""
        self._checking = threading.Lock()

    def number(self, origin: Origin) -> int:
        """What a launch writes in the record to say that it was the one."""
        return self._origins.setdefault(origin, len(self._origins))

    def expect(self, queue: CommandQueue) -> None:
        """Note a launch that is about to be submitted. Call with the device's lock."""
        context = self._context
        if self.check not in context.checks:
            context.checks = [*context.checks, self.check]
        if self._fault in queue.fence.faults:
            self._fault.involve_caller()
        else:
            queue.inherit(frozenset([self._fault]))
        self._unsettled[queue] = None

    def check(self) -> None:
        """Decide the fault, if the record shows a failure or all launches have finished."""
        context = self._context
        with self._checking:
            with context.lock:
                if not self._unsettled:
                    return
                points = {queue: at or queue.fence for queue, at in self._unsettled.items()}
                self._unsettled = {queue: at for queue, at in points.items() if not at.is_reached()}
            if self._read()["claimed"]:
                self._fail()
            with context.lock:
                if (
                    not self._unsettled
                ):  # Leave later waits alone, and let the program be collected.
                    context.faults.decide(self._fault)
                    self._fault = Fault()
                    context.checks = [each for each in context.checks if each != self.check]

    def _fail(self) -> None:
        context, deadline = self._context, deadline_after(_GRACE)
        with context.lock:
            events = [queue.mark().event for queue in self._unsettled]
        for event in events:
            context.linger(event, deadline)
        record = self._read()
        # Launches that are still queued keep the spoilt record, and so go on skipping themselves.
        with context.lock:
            self.record = self._blank_record()
            context.timings.revoke()
            kernel, legend, file, line = list(self._origins)[record["launch"]]
            error = KernelError(f"{legend.read(record)}\n{launched_from(kernel, file, line)}")
            context.faults.decide(self._fault, error)
            self._fault, self._unsettled = Fault(), {}

    def _read(self) -> np.void:
        host = np.empty(1, RECORD)
        self._run(steps.Read(self.record.block.handle, 0, host.view(np.uint8)))
        record: np.void = host[0]
        return record

    def _blank_record(self) -> Region:
        size = RECORD.itemsize
        block = Block(self._context.driver.allocate(size), size)
        self._run(steps.Write(block.handle, 0, bytes(size)))
        return Region(Allocation(self._context, block, size), 0, size, block.pointer)

    def _run(self, step: steps.Step) -> None:
        self._context.driver.run_errand(step, "A check for failed assertions")
