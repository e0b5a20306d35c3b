"""Work that stays off the caller's path."""

import _thread
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_LONGEST_DELAY = 1.0

_this_thread = threading.local()


def start(work: Callable[[], None], name: str) -> bool:
    """Run `work` on a thread that exit waits for, as drivers crash if unloaded while building."""
    try:
        threading.Thread(target=work, name=name, daemon=False).start()
    except RuntimeError:  # The interpreter is shutting down, or has no thread to spare.
        return False
    return True


@contextmanager
def alongside(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` during the block. It is given an event that is set when the block has ended."""
    ended, working = threading.Event(), threading.Lock()

    def run() -> None:
        with working:
            if not ended.is_set():
                work(ended)

    _thread.start_new_thread(run, ())  # Unlike `Thread.start`, this does not wait for the thread.
    try:
        yield
    finally:
        ended.set()
        with working:
            pass


class Turnstile:
    """Lets some jobs through at a time. None queues up, so exit waits for those at most."""

    def __init__(self, width: int = 1) -> None:
        self._places = [threading.Lock() for _ in range(width)]

    def offer(self, work: Callable[[], None]) -> bool:
        """Start `work` on another thread, if the way is free. Returns whether it was."""
        if place := self._take():
            if start(partial(_run_aside, place, work), "focl-tuner"):
                return True
            place.release()
        return False

    def offer_here(self, work: Callable[[], None]) -> None:
        if place := self._take():
            try:
                work()
            finally:
                place.release()

    @property
    def is_full(self) -> bool:
        return all(each.locked() for each in self._places)

    def wait(self) -> None:
        """Let the jobs finish that are under way. A job cannot wait for itself."""
        for each in () if is_aside() else self._places:
            with each:
                pass

    def _take(self) -> "threading.Lock | None":
        return next((each for each in self._places if each.acquire(blocking=False)), None)


def is_aside() -> bool:
    """Whether this is a thread that a turnstile has started, which no caller waits for."""
    return hasattr(_this_thread, "is_aside")


def _run_aside(place: "threading.Lock", work: Callable[[], None]) -> None:
    _this_thread.is_aside = True
    try:
        work()
    finally:
        place.release()


class Postponed:
    """Writes to the cache. They wait a second, or until exit, and so keep out of a short run."""

    def __init__(self) -> None:
        self._jobs: dict[str, Callable[[], None]] = {}
        self._waiting = threading.Lock()
        self._working = threading.RLock()

    def put(self, key: str, job: Callable[[], None]) -> None:
        """Take the place of any job that is waiting under this key."""
        self._jobs[key] = job
        if self._waiting.acquire(blocking=False) and not start(self._wait_and_run, "focl-cache"):
            self._waiting.release()
            self.run_all()

    def run(self, key: str) -> None:
        if key in self._jobs:
            with self._working:
                if job := self._jobs.pop(key, None):
                    job()

    def run_all(self) -> None:
        with self._working:
            for key in list(self._jobs):
                self.run(key)

    def _wait_and_run(self) -> None:
        threading.main_thread().join(_LONGEST_DELAY)
        self._waiting.release()
        self.run_all()


builds = Turnstile()
comparisons = Turnstile()
writes = Postponed()
