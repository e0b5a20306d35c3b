"""Commands behind a user event.

A driver would run them even if the event failed, as focl cannot tell it of the failure. So they
stay on the host, while their queue waits at a gate, and go to a side queue if the event succeeds.
"""

from collections.abc import Sequence
from time import perf_counter_ns

from focl.driver import context, native
from focl.runtime.queues.fence import Gate
from focl.runtime.queues.host_work import HostWork
from focl.runtime.queues.scheduler import Scheduler
from focl.runtime.queues.submission import Submission, run_with_events
from focl.runtime.queues.timings import HostTimes, Reader, submitted


class HeldCommands(HostWork):
    def __init__(
        self,
        gate: Gate,
        after: Sequence[native.EventHandle],
        scheduler: Scheduler,
        side_queue: context.RawQueue,
    ) -> None:
        super().__init__(gate, after, scheduler.faults)
        self.is_open = True
        """More commands may join. Both that and reading this need the device's lock."""
        self._scheduler = scheduler
        self._queue = side_queue
        self._commands: list[tuple[Submission, Sequence[Reader], HostTimes]] = []

    def add(self, submission: Submission, readers: Sequence[Reader], queue_name: str) -> None:
        times = submitted(submission.command, queue_name, perf_counter_ns())
        self._commands.append((submission, readers, times))

    def run(self) -> None:
        queue, timings = self._queue.int_ptr, self._scheduler.timings
        try:
            with self._scheduler.lock:
                self.is_open = False
                for (command, steps, arguments, _), readers, times in self._commands:
                    events = run_with_events(command, steps, arguments, queue)
                    if readers:
                        timings.watch(readers, times, *map(native.to_pyopencl, events))
        finally:
            native.finish(queue)
        self.end()

    def end(self, error: Exception | None = None) -> None:
        with self._scheduler.lock:
            self.is_open = False
            self._commands = []
        super().end(error)
