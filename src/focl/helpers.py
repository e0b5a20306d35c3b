"""Processes that build for this one, on spare cores.

NVIDIA's driver builds one program at a time in a process, and holds up every launch of the context
meanwhile. The passes would hold up the interpreter too. In a helper, neither is felt.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar

MOST = 3
_CORES_EACH = 4
_IDLE_SECONDS = 15
_POLL_SECONDS = 0.05
_START = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from focl.helpers import serve
serve()
"""

Result = TypeVar("Result")
_Answer = tuple[bool, Any] | None
"""Whether the call has returned, and its result or its exception. None if no helper could tell."""


class Helpers:
    def __init__(self, most: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        is_possible = (cores or 1) > 1 and sys.executable and not hasattr(sys, "frozen")
        self.most = max(min(most, MOST, (cores or 1) // _CORES_EACH), 1) if is_possible else 0
        self._jobs: SimpleQueue[tuple[bytes, SimpleQueue[_Answer]]] = SimpleQueue()
        self._running = 0
        self._lock = threading.Lock()

    def start(self, warm_up: Callable[[], object]) -> None:
        """Have all of them running. Each new one begins with `warm_up`."""
        with self._lock:
            while self._running < self.most:
                self._running += 1
                name = "focl-helper"
                threading.Thread(target=self._keep, args=[warm_up], name=name, daemon=True).start()

    def call(self, work: Callable[[], Result], warm_up: Callable[[], object]) -> Result:
        """Do picklable work in a helper, or here if none works. For focl's own threads only."""
        answers: SimpleQueue[_Answer] = SimpleQueue()
        answer: _Answer = None
        if self.most:
            self._jobs.put((pickle.dumps(work), answers))
        while self.most:
            try:
                self.start(warm_up)
                answer = answers.get(timeout=_POLL_SECONDS)
                break
            except (Empty, RuntimeError):
                if not threading.main_thread().is_alive():
                    raise SystemExit from None  # Exit need not wait. It ends this thread quietly.
        if answer is None:
            return work()
        if not answer[0]:
            raise answer[1]
        result: Result = answer[1]
        return result

    def _keep(self, warm_up: Callable[[], object]) -> None:
        answers: SimpleQueue[_Answer] = SimpleQueue()
        try:
            with subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                start_new_session=True,
            ) as process:  # fmt: skip
                assert process.stdin and process.stdout
                try:
                    _send(process.stdin, pickle.dumps(sys.path) + pickle.dumps(warm_up))
                    if not pickle.load(process.stdout)[0]:
                        raise OSError
                    while True:
                        job, answers = self._jobs.get(timeout=_IDLE_SECONDS)
                        _send(process.stdin, job)
                        answers.put(pickle.load(process.stdout))
                finally:
                    process.kill()
        except Empty:
            pass
        except Exception:  # The device may admit one process only.
            self.most = 0
            answers.put(None)
        finally:
            with self._lock:
                self._running -= 1


def serve() -> None:
    """A helper's whole life. A driver may print, so answers do not go to standard output."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        while True:
            work = pickle.load(sys.stdin.buffer)
            try:
                answer = True, work()
            except Exception as error:
                answer = False, error
            _send(answers, pickle.dumps(answer))
    finally:
        os._exit(0)


def _send(pipe: IO[bytes], content: bytes) -> None:
    pipe.write(content)
    pipe.flush()
