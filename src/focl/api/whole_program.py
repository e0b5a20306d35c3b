"""The one profile that FOCL_PROFILE and `focl profile` keep, and report when the program exits."""

import atexit
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Unpack

from focl.api.profile import Options, Profile
from focl.config.settings import settings
from focl.errors import Error
from focl.files import checked_destination
from focl.profiling.capture import Capture, HostWork, Process
from focl.profiling.recorder import Recorder
from focl.profiling.report import SUFFIXES, Report
from focl.runtime import lifecycle
from focl.runtime.context import DeviceContext
from focl.runtime.queues.scheduler import deadline_after
from focl.terminal import tell

# How long the report waits for commands that the program left unfinished, in seconds.
PATIENCE = 10.0
PATIENCE_AFTER_INTERRUPT = 1.0

Render = Callable[[Report], str]


class ForeignSource(Protocol):
    """Records the commands that bypass focl."""

    def wait(self, seconds: float) -> None: ...

    def results(self, elapsed: float) -> tuple[list[Capture], list[HostWork], list[HostWork]]: ...


_running: "WholeProgram | None" = None
_starting = threading.RLock()


def start(
    outputs: Sequence[Path], render: Render = str, **options: Unpack[Options]
) -> "WholeProgram":
    global _running
    with _starting:
        _running = _running or WholeProgram(outputs, render, **options)
        return _running


def watch(device: DeviceContext) -> None:
    """Add a device that has just opened."""
    output = settings().profile
    start([output] if isinstance(output, Path) else []).add(device)


class WholeProgram(Profile):
    def __init__(self, outputs: Sequence[Path], render: Render, **options: Unpack[Options]) -> None:
        super().__init__([], **options)
        # Absolute, because the program may change its folder.
        self._outputs = [checked_destination(path, SUFFIXES).absolute() for path in outputs]
        self._render = render
        self._foreign: ForeignSource | None = None
        self._owner = os.getpid()
        self.resume()
        atexit.register(self._report)

    def add(self, device: DeviceContext) -> None:
        with self._lock:
            if device not in self._recorders:
                self._recorders[device] = self._new_recorder()
                self._attach(device)

    def include(self, source: Callable[[Callable[[], Recorder]], ForeignSource]) -> None:
        self._foreign = source(self._new_recorder)

    @property
    def processes(self) -> Sequence[Process]:
        (process,) = super().processes
        if self._foreign is None:
            return [process]
        foreign, builds, retrievals = self._foreign.results(self._seconds())
        captures = [*process.captures, *foreign]
        return [process._replace(captures=captures, builds=builds, retrievals=retrievals)]

    def _report(self) -> None:
        if os.getpid() != self._owner:  # A forked child inherits exit handlers.
            return
        interrupted = lifecycle.was_interrupted()
        patience = PATIENCE_AFTER_INTERRUPT if interrupted else PATIENCE
        with suppress(Error, KeyboardInterrupt):
            if self._foreign:
                self._foreign.wait(patience)
            self._drain(deadline_after(patience))
        self.pause()
        tell(f"\n{self._render(self)}")
        for path in self._outputs:
            try:
                self.save(path)
            except Error as error:
                lifecycle.fail_at_exit(str(error))
        if interrupted:
            _restore_interrupt()

    def _drain(self, deadline: float) -> None:
        """Unlike a sync, this leaves failures for the exit to report."""
        for device in self._recorders:
            for queue in device.queues.all() if not device.gated else ():
                queue.drain(deadline)


def _restore_interrupt() -> None:
    """CPython sets the exit status of Ctrl-C by how the last source text that it ran has ended.

    The report's imports have run some, which would turn the status into 1.
    """
    with suppress(KeyboardInterrupt):
        exec("raise KeyboardInterrupt")
