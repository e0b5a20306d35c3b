"""The one profile that FOCL_PROFILE and `focl profile` keep, and report when the program exits."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from focl.config.settings import settings
from focl.driver import hooks
from focl.errors import Error
from focl.files import checked_destination
from focl.profiling.capture import Process
from focl.profiling.report import SUFFIXES, Report
from focl.runtime.device import Device
from focl.runtime.foreign import ForeignCommands
from focl.runtime.profile import Options, Profile

# How long the report waits for commands that the program left unfinished, in seconds.
PATIENCE = 10.0
PATIENCE_AFTER_INTERRUPT = 1.0

Render = Callable[[Report], str]

_running: "WholeProgram | None" = None
_starting = threading.RLock()


def start(output: Path | None, render: Render = str, **options: Unpack[Options]) -> "WholeProgram":
    global _running
    with _starting:
        _running = _running or WholeProgram(output, render, **options)
        return _running


def watch(device: Device) -> None:
    """Add a device that has just opened."""
    output = settings().profile
    start(output if isinstance(output, Path) else None).add(device)


class WholeProgram(Profile):
    def __init__(self, output: Path | None, render: Render, **options: Unpack[Options]) -> None:
        super().__init__([], **options)
        # Absolute, because the program may change its folder.
        self._output = output and checked_destination(output, SUFFIXES).absolute()
        self._render = render
        self._foreign = ForeignCommands(self._new_recorder)
        self._owner = os.getpid()
        self.resume()
        atexit.register(self._report)

    def add(self, device: Device) -> None:
        with self._lock:
            if device not in self._recorders:
                self._recorders[device] = self._new_recorder()
                self._attach(device)

    def watch_pyopencl(self) -> None:
        hooks.install(self._foreign)

    @property
    def processes(self) -> Sequence[Process]:
        (process,) = super().processes
        foreign, builds, retrievals = self._foreign.results(self._seconds())
        captures = [*process.captures, *foreign]
        return [process._replace(captures=captures, builds=builds, retrievals=retrievals)]

    def _report(self) -> None:
        if os.getpid() != self._owner:  # A forked child inherits exit handlers.
            return
        # At a prompt, the last exception is not what ended the program.
        ending = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        interrupted = isinstance(ending, KeyboardInterrupt)
        with suppress(Error, KeyboardInterrupt):
            patience = PATIENCE_AFTER_INTERRUPT if interrupted else PATIENCE
            self._foreign.wait(patience)
            self._sync(patience)
        self.pause()
        _tell(f"\n{self._render(self)}")
        if self._output:
            try:
                self.save(self._output)
            except Error as error:
                _tell(str(error))
        if interrupted:
            _restore_interrupt()


def _restore_interrupt() -> None:
    """CPython sets the exit status of Ctrl-C by how the last source text that it ran has ended.

    The report's imports have run some, which would turn the status into 1.
    """
    with suppress(KeyboardInterrupt):
        exec("raise KeyboardInterrupt")


def _tell(text: str) -> None:
    """Write to the real standard error, which the program may have replaced or closed."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()  # Where both streams share a log, the program's output comes first.
    with suppress(OSError), open(2, "w", errors="replace", closefd=False) as terminal:
        terminal.write(f"{text}\n")
