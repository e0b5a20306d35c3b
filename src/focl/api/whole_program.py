"""The one profile that FOCL_PROFILE and `focl profile` keep, and report when the program exits."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Unpack

from focl import call_sites
from focl.api.foreign_commands import Destination, own_context
from focl.api.profile import Options, Profile
from focl.config.settings import settings
from focl.driver import discovery
from focl.driver.context import RawDevice
from focl.driver.hooks import watching
from focl.errors import Error
from focl.files import checked_destination
from focl.profiling.capture import Capture, Process
from focl.profiling.report import SUFFIXES, Report
from focl.runtime import lifecycle
from focl.runtime.context import DeviceContext
from focl.runtime.queues.scheduler import deadline_after
from focl.terminal import tell

# How long the report waits for commands that the program left unfinished, in seconds.
PATIENCE = 10.0
PATIENCE_AFTER_INTERRUPT = 1.0

Render = Callable[[Report], str]


_running: "WholeProgram | None" = None
_starting = threading.RLock()


def start(
    outputs: Sequence[Path], render: Render = str, by_size: bool = False, **options: Unpack[Options]
) -> "WholeProgram":
    global _running
    with _starting:
        _running = _running or WholeProgram(outputs, render, by_size, **options)
        return _running


def watch(device: DeviceContext) -> None:
    """Add a device that has just opened."""
    output = settings().profile
    start([output] if isinstance(output, Path) else []).add(device)


class WholeProgram(Profile):
    def __init__(
        self, outputs: Sequence[Path], render: Render, by_size: bool, **options: Unpack[Options]
    ) -> None:
        super().__init__([], **options)
        # Absolute, because the program may change its folder.
        self._outputs = [checked_destination(path, SUFFIXES).absolute() for path in outputs]
        self._render = render
        self._by_size = by_size
        self._others: dict[RawDevice, Destination] | None = None
        self.is_accelerated = False
        self._owner = os.getpid()
        self.resume()
        atexit.register(self._report)

    def add(self, device: DeviceContext) -> None:
        with self._lock:
            if device not in self._recorders:
                self._recorders[device] = self._new_recorder()
                self._attach(device)

    def include_pyopencl(self) -> None:
        """Also record what the program does in contexts of its own."""
        self._others = {}
        call_sites.watch_files()
        watching.watch_everything()
        watching.listen(self._foreign)

    def _destination_of(self, lane: watching.Lane) -> Destination | None:
        if (own := super()._destination_of(lane)) or self._others is None:
            return own
        if lane.device not in self._others:
            self._others.setdefault(
                lane.device, Destination(self._new_recorder(), threading.RLock())
            )
        return self._others[lane.device]

    def _captures(self, measures: bool) -> Iterator[Capture]:
        yield from super()._captures(measures)
        for device, source in list((self._others or {}).items()):
            context = partial(own_context, device) if measures else None
            capture = self._capture(source, discovery.describe(device), context)
            yield capture._replace(device=f"{capture.device} (PyOpenCL)")

    def _process(self, *, measures: bool) -> Process:
        return super()._process(measures=measures)._replace(is_accelerated=self.is_accelerated)

    def _report(self) -> None:
        if os.getpid() != self._owner:  # A forked child inherits exit handlers.
            return
        interrupted = lifecycle.was_interrupted()
        patience = PATIENCE_AFTER_INTERRUPT if interrupted else PATIENCE
        with suppress(Error, KeyboardInterrupt):
            self._foreign.wait(patience)
            self._drain(deadline_after(patience))
        self.pause()
        tell(f"\n{self._render(self)}")
        for path in self._outputs:
            try:
                self.save(path, by_size=self._by_size)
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
