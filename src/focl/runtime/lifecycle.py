"""What becomes of open devices when the process forks or exits."""

import atexit
import os
import sys
import weakref
from time import perf_counter
from typing import NoReturn

from focl.driver import exiting, native
from focl.driver.polling import NEVER
from focl.errors import DeviceError, Error, WaitTimeoutError
from focl.runtime.context import DeviceContext
from focl.runtime.queues.host_work import skipped
from focl.terminal import tell

# Whoever has given up on a wait does not want to sit through it at exit.
_GRACE = 0.2

contexts: weakref.WeakSet[DeviceContext] = weakref.WeakSet()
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
    for context in contexts:
        context.forked = True
        context.lock = _ForkedLock()


def fail_at_exit(message: str) -> None:
    """Report a failure that can no longer be raised, and keep the exit status from being 0."""
    tell(f"focl: {message}")
    if _ending() is None:
        exiting.exit_with_failure()


def was_interrupted() -> bool:
    return isinstance(_ending(), KeyboardInterrupt)


def _ending() -> BaseException | None:
    """The exception that has ended the program. At a prompt, the last one has not."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


@atexit.register
def _finish_work() -> None:
    """Drivers crash if they still run commands while the process unloads them."""
    errors: list[Exception | None] = []
    for context in [each for each in contexts if not each.forked]:
        try:
            _finish(context)
        except Error as error:
            errors.append(error)
        errors += [fault.error for fault in context.faults.unraised]
    for each in errors:
        fail_at_exit(f"{type(each).__name__} at exit: {each}")


def _finish(context: DeviceContext) -> None:
    for fault, event in list(context.user_events.items()):
        if not fault.decided:
            fault.raised = True  # Nothing can read the results any more.
            context.faults.decide(fault, skipped("The program ended before a user event."))
            native.complete(event)
    deadline = perf_counter() + _GRACE if context.given_up or was_interrupted() else NEVER
    try:
        for work in list(context.host_workers.started):
            context.wait(work.gate.handle, deadline)
        for queue in context.queues.all():
            queue.drain(deadline)
    except (WaitTimeoutError, KeyboardInterrupt):
        exiting.keep_forever(context)  # It holds the host memory that transfers still use.
        exiting.skip_driver_teardown()
    else:
        for check in context.checks:
            check()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
