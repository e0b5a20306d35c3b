"""What becomes of open devices when the process forks or exits."""

import atexit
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
    for engine in list(engines):
        try:
            if not engine.forked:
                _finish(engine)
        except Error as error:
            print(f"focl: {type(error).__name__} at exit: {error}", file=sys.stderr)


def _finish(engine: Engine) -> None:
    for gate in {gate for stream in engine.streams for gate in list(stream.gates)}:
        if gate.by_user and not gate.is_open:
            gate.open()
    # Whoever has given up on a wait does not want to sit through it at exit.
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    if not interrupted and not any(stream.waiter.given_up for stream in engine.streams):
        engine.stager.finish()
        for stream in engine.streams:
            stream.drain()
        for check in engine.checks:
            check()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
