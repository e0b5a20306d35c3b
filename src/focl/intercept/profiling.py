"""Records the commands that a program sends through PyOpenCL itself."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import count

from focl.driver.hooks import watching
from focl.driver.hooks.calls import Transfer
from focl.driver.hooks.watching import Enqueued, Lane, Launch
from focl.profiling.capture import MAX_ROWS, Capture, HostTotals, HostWork, told_apart
from focl.profiling.recorder import Recorder
from focl.profiling.records import Command, Resources, Timing

_BATCH = 64
_POLL_SECONDS = 0.001
_NAMED_KERNELS = 3


class ForeignCommands:
    """A `watching.Listener` with a recorder for each device that the program turns out to use."""

    def __init__(self, new_recorder: Callable[[], Recorder]) -> None:
        self._new_recorder = new_recorder
        self._lock = threading.RLock()
        self._recorders: dict[tuple[int, str], Recorder] = {}
        self._pending: list[tuple[Command, Enqueued]] = []
        self._collect_at = _BATCH
        self._builds: dict[int, HostWork] = {}
        self._retrievals = HostTotals()
        numbers = count(1)
        self._queue_name = lru_cache(MAX_ROWS)(lambda _: f"PyOpenCL queue {next(numbers)}")
        watching.install(self)

    def enqueued(self, what: Launch | Transfer, how: Enqueued) -> None:
        command = _command(what)
        with self._lock:
            recorder = self._recorder(how.lane)
            if recorder.due(command) <= 0:
                self._pending.append((command, how))
            recorder.count(command, 1)
            if len(self._pending) >= self._collect_at:
                self._collect()

    def built(self, recipe: int, kernels: str, seconds: float) -> None:
        names = [name for name in kernels.split(";") if name]
        name = ", ".join(names[:_NAMED_KERNELS]) + (", ..." if names[_NAMED_KERNELS:] else "")
        with self._lock:
            if recipe in self._builds or len(self._builds) < MAX_ROWS:
                _, times, total = self._builds.get(recipe, (name, 0, 0.0))
                self._builds[recipe] = HostWork(name, times + 1, total + seconds)

    def retrieved(self, kernel: str) -> None:
        with self._lock:
            self._retrievals.add(kernel, 0.0)

    def wait(self, seconds: float) -> None:
        """Give unfinished commands some time. The program may have left them blocked for good."""
        deadline = time.monotonic() + seconds
        with self._lock:
            self._collect()  # The queue of a finished command may be gone.
            for how in {how.lane: how for _, how in self._pending}.values():
                how.flush()
            while self._collect() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def results(self, elapsed: float) -> tuple[list[Capture], list[HostWork], list[HostWork]]:
        """The captures, the builds and the retrievals so far."""
        with self._lock:
            self._collect()
            captures = [
                recorder.capture(f"{name} (PyOpenCL)", elapsed)
                for (_, name), recorder in self._recorders.items()
            ]
            builds, retrievals = self._builds.values(), self._retrievals.rows.values()
            return list(told_apart(captures)), list(builds), list(retrievals)

    def _recorder(self, lane: Lane) -> Recorder:
        device = lane.device, lane.device_name
        if device not in self._recorders:
            self._recorders[device] = self._new_recorder()
        return self._recorders[device]

    def _collect(self) -> int:
        """Record the commands that have finished, and return how many have not."""
        unfinished = []
        for command, how in self._pending:
            if (times := how.times()) is None:
                unfinished.append((command, how))
            else:
                queue = self._queue_name(how.lane)
                timing = Timing(command, queue, how.thread, how.called, how.returned, *times)
                self._recorder(how.lane).record(timing)
        self._pending = unfinished
        # Doubling keeps the cost per command constant, however far the device lags behind.
        self._collect_at = max(_BATCH, 2 * len(unfinished))
        return len(unfinished)


@lru_cache(1024)
def _command(what: Launch | Transfer) -> Command:
    if isinstance(what, Transfer):
        return Command(*what)
    return Command("kernel", what.name, 0, what.size, what.local, "", Resources(*what.resources))
