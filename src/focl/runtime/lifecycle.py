"""What becomes of open devices when the process forks or exits."""

import atexit
import contextlib
import os
import sys
import weakref
from typing import NoReturn

from focl.errors import DeviceError, Error
from focl.runtime.engine import Engine

engines: weakref.WeakSet[Engine] = weakref.WeakSet()
_driver_process: int | None = None


def claim_driver() -> None:
    """Call before the first use of a driver. Its threads do not survive a fork."""
    global _driver_process
    if _driver_process is None:
        _driver_process = os.getpid()
    elif _driver_process != os.getpid():
        _refuse()


def _refuse() -> NoReturn:
    raise DeviceError(
        "OpenCL cannot be used in a process forked from one that has used it. "
        'Start workers with spawn: multiprocessing.get_context("spawn").'
    )


class _ForkedLock:
    """Every use of a device takes its lock, so this refuses them all at no cost to the parent."""

    def __enter__(self) -> NoReturn:
        _refuse()

    def __exit__(self, *exception: object) -> None:
        pass


def _disown() -> None:
    for engine in engines:
        engine.forked = True
        engine.lock = _ForkedLock()


@atexit.register
def _finish_work() -> None:
    """Drivers crash if they still run commands while the process unloads them."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for engine in list(engines):
        with contextlib.suppress(Error):
            with engine.lock:
                engine.stager.finish()
                for gate in engine.gates():
                    if not gate.is_open:
                        gate.open()
            # Whoever has given up on a wait does not want to sit through it at exit.
            if not interrupted and not any(each.waiter.interrupted for each in engine.streams):
                for stream in engine.streams:
                    stream.drain()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
