"""Records the commands that a program sends through PyOpenCL itself."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

from focl.compiler.interface import RefusalError
from focl.config.settings import settings
from focl.driver import discovery
from focl.driver.context import Context, RawDevice, is_pinned
from focl.driver.hooks.builds import BuildRequest
from focl.driver.hooks.calls import Transfer
from focl.driver.hooks.watching import Enqueued, Lane, Launch
from focl.profiling.capture import MAX_ROWS
from focl.profiling.habits import Habit, Habits
from focl.profiling.recorder import Recorder
from focl.profiling.records import Command, Resources, Timing
from focl.runtime.programs.counting import CountableKernel
from focl.runtime.programs.options import BuildOptions
from focl.runtime.programs.reading import Reader, Reading
from focl.sizes import Sizes
from focl.units import format_bytes

_BATCH = 64
_POLL_SECONDS = 0.001


class Destination(NamedTuple):
    recorder: Recorder
    lock: AbstractContextManager[object]


class ForeignCommands:
    """A `watching.Listener`. `destination_of` says where a queue's commands go, if anywhere."""

    def __init__(
        self, destination_of: Callable[[Lane], Destination | None], habits: Habits
    ) -> None:
        self._destination_of = destination_of
        self._habits = habits
        self._lock = threading.RLock()
        self._pending: list[tuple[Command, Enqueued, Destination]] = []
        self._collect_at = _BATCH
        numbers = count(1)
        self._queue_name = lru_cache(MAX_ROWS)(lambda _: f"PyOpenCL queue {next(numbers)}")

    def enqueued(self, what: Launch | Transfer, how: Enqueued) -> None:
        if not (destination := self._destination_of(how.lane)):
            return
        recorder, lock = destination
        command = _command(*what[:4]) if isinstance(what, Launch) else Command(*what[:3])
        with self._lock:
            with lock:
                if recorder.due(command) <= 0:
                    self._pending.append((command, how, destination))
                _tell(recorder, command, what, how.lane)
                recorder.count(command, 1)
            if len(self._pending) >= self._collect_at:
                self.collect()

    def built(self, recipe: int, kernels: list[str], seconds: float) -> None:
        self._habits.built(recipe, kernels, seconds)

    def allocated(self, nbytes: int, host: Any, seconds: float) -> None:
        self._habits.add(Habit.ALLOCATION, "", seconds * (host is None), nbytes)
        if host is not None:
            command = Command("write", f"buffer of {format_bytes(nbytes)}", nbytes)
            self._habits.transferred(command, host, True, is_pinned(host), seconds)

    def wait(self, seconds: float) -> None:
        """Give unfinished commands some time. The program may have left them blocked for good."""
        deadline = time.monotonic() + seconds
        with self._lock:
            self.collect()  # The queue of a finished command may be gone.
            for how in {how.lane: how for _, how, _ in self._pending}.values():
                how.flush()
            while self.collect() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def collect(self) -> int:
        """Record the commands that have finished, and return how many have not."""
        with self._lock:
            unfinished = []
            for command, how, destination in self._pending:
                if (times := how.times()) is None:
                    unfinished.append((command, how, destination))
                    continue
                known = command, self._queue_name(how.lane), how.thread, how.called, how.returned
                with destination.lock:
                    destination.recorder.record(Timing(*known, *times))
            self._pending = unfinished
            # Doubling keeps the cost per command constant, however far the device lags behind.
            self._collect_at = max(_BATCH, 2 * len(unfinished))
            return len(unfinished)


def _tell(recorder: Recorder, command: Command, what: Launch | Transfer, lane: Lane) -> None:
    if isinstance(what, Transfer):
        if what.host is not None:
            recorder.transferred(command, what.host, what.blocks, is_pinned(what.host))
        return
    if what.is_new:
        recorder.habits.add(Habit.RETRIEVAL, what.name, key=what.name)
    inputs = what.arguments, what.offset, what.size, what.local
    recorder.launched(
        command, _countable(what.name, what.program if what.size else None, lane.device), inputs
    )


@lru_cache(1024)
def _command(name: str, size: Any, local: Any, resources: tuple[int, ...]) -> Command:
    return Command("kernel", name, 0, size, local, "", Resources(*resources))


@lru_cache(1024)
def _countable(name: str, program: BuildRequest | None, device: RawDevice) -> CountableKernel:
    on_cpu = discovery.type_of(device) == "cpu"
    return CountableKernel(name, partial(_reading, program, device), on_cpu)


@lru_cache(64)
def _reading(program: BuildRequest | None, device: RawDevice) -> Reading:
    if program is None:
        raise RefusalError("a program that it did not see being built from source")
    options = BuildOptions.of(program.source, None, (), program.options, Sizes({}, {}))
    reader = Reader(own_context(device), options.options, settings().cache_dir)
    return reader.reading(options.load(reader.expand), False)


@cache
def own_context(device: RawDevice) -> Context:
    """For a profile's questions about a device that the program has opened by itself."""
    return Context(discovery.describe(device))
