"""Work that stays off the caller's path."""

import threading
from collections.abc import Callable
from functools import partial

_MOMENT = 0.05


def start(work: Callable[[], None]) -> bool:
    """Run `work` on a thread that exit waits for, as drivers crash if unloaded while building."""
    try:
        threading.Thread(target=work, name="focl-background", daemon=False).start()
    except RuntimeError:  # The interpreter is shutting down, or has no thread to spare.
        return False
    return True


def start_later(work: Callable[[], None]) -> None:
    """Like `start`, but leave the interpreter to the program for a moment, or until it ends."""

    def wait_and_work() -> None:
        threading.main_thread().join(_MOMENT)
        work()

    start(wait_and_work)


class Turnstile:
    """Lets one job through at a time. None queues up, so exit waits for one at most."""

    def __init__(self) -> None:
        self._taken = threading.Lock()

    def offer(self, work: Callable[[], None]) -> None:
        """Start `work` on another thread, if the way is free."""
        if self._taken.acquire(blocking=False) and not start(partial(self._run, work)):
            self._taken.release()

    def offer_here(self, work: Callable[[], None]) -> None:
        if self._taken.acquire(blocking=False):
            self._run(work)

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            self._taken.release()


builds = Turnstile()
