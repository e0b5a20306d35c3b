"""A program's failure record, and the exception that it becomes at the next wait."""

import threading
from types import CodeType

from focl.call_sites import find_caller
from focl.compiler import failure
from focl.compiler.source import Source
from focl.errors import KernelError
from focl.runtime.context import DeviceContext
from focl.runtime.launch.instance import KernelInstance
from focl.runtime.launch.record import FailureRecord, Ticket
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.faults import Fault
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.scheduler import deadline_after

# How long a failing kernel on another queue gets to finish its record. A user event may hold that
# queue, so the wait has to end.
_GRACE = 0.5


class Failures:
    """A `Monitor` for all the kernels of one program."""

    def __init__(self, context: DeviceContext, source: Source) -> None:
        self._context = context
        self._source = source
        self._record = FailureRecord(context.driver)
        self._origins: dict[tuple[KernelInstance, str, int], int] = {}
        self._tickets: dict[tuple[KernelInstance, CodeType, int], Ticket] = {}
        self._fault = Fault()
        """Stands for the launches that have not been seen to pass."""
        self._unsettled: dict[CommandQueue, Fence | None] = {}
        """A point after the launches on each queue, once a check has asked for one."""
        self._checking = threading.Lock()

    def admit(self, queue: CommandQueue, instance: KernelInstance) -> Ticket:
        if not self._unsettled and self.check not in self._context.checks:
            self._context.checks = [*self._context.checks, self.check]
        if self._fault in queue.fence.faults:
            self._fault.involve_caller()
        else:
            queue.inherit(frozenset([self._fault]))
        self._unsettled[queue] = None
        caller = find_caller()
        if (key := (instance, caller.f_code, caller.f_lasti)) not in self._tickets:
            origin = instance, caller.f_code.co_filename, caller.f_lineno
            self._tickets[key] = self._record.ticket(
                self._origins.setdefault(origin, len(self._origins))
            )
        return self._tickets[key]

    def check(self) -> None:
        """Decide the fault, if the record shows a failure or all launches have finished."""
        context = self._context
        with self._checking:
            with context.lock:
                if not self._unsettled:
                    return
                points = {queue: at or queue.fence for queue, at in self._unsettled.items()}
                finished = {queue for queue, at in points.items() if at.is_reached()}
                self._unsettled = dict(points)
            if self._record.read()["claimed"]:
                self._fail()
            with context.lock:
                self._unsettled = {
                    q: at for q, at in self._unsettled.items() if not (at and q in finished)
                }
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
        record = self._record.read()
        # Launches that are still queued keep the spoilt record, and so go on skipping themselves.
        with context.lock:
            self._record, self._tickets = FailureRecord(context.driver), {}
            instance, file, line = list(self._origins)[record["launch"]]
            message = failure.describe(record, instance.interface.legend, self._source)
            error = KernelError(f"{message}\n{launched_from(instance.kernel.name, file, line)}")
            context.faults.decide(self._fault, error)
            self._fault, self._unsettled = Fault(), {}


def launched_from(kernel: str, file: str, line: int) -> str:
    return f"  {kernel} was launched from {file}:{line}"
