"""Work that one of focl's threads does in a queue's turn, while the queue waits at a gate."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from focl.driver import native
from focl.errors import DeviceError
from focl.runtime.queues.faults import Faults
from focl.runtime.queues.fence import Gate


def open_gate(gate: Gate, faults: Faults, error: Exception | None = None) -> None:
    # A failure is kept from the driver, which may answer one by giving up the whole context.
    faults.decide(gate.fault, error)
    native.complete(gate.handle)


class HostWork:
    """It starts once the events in `after` are complete, and its gate opens when it ends."""

    def __init__(self, gate: Gate, after: Sequence[native.EventHandle], faults: Faults) -> None:
        self.gate = gate
        self.after = after
        self.ended = False
        self._faults = faults
        # Not an Event, which Ctrl-C at the wrong moment leaves locked for good.
        self._latch = threading.Lock()
        self._latch.acquire()

    def begin(self) -> None:
        try:
            for event in self.after:
                native.wait(event)
            if any(fault.by_user and fault.error for fault in self.gate.faults):
                self.end()
            else:
                self.run()
        except Exception as error:
            self.end(error)

    def run(self) -> None:
        """Do the work, or hand it on. Whoever finishes it calls `end`."""
        self.end()

    def end(self, error: Exception | None = None) -> None:
        if not self.ended:
            self.ended = True
            try:
                open_gate(self.gate, self._faults, error)
            finally:
                self._latch.release()

    def wait(self) -> None:
        with self._latch:
            pass


class Relay(HostWork):
    """Passes on the outcome of a user event that PyOpenCL made."""

    def end(self, error: Exception | None = None) -> None:
        super().end(error and skipped("A user event of PyOpenCL's failed."))


def skipped(reason: str) -> DeviceError:
    return DeviceError(f"{reason} The commands that waited for it were skipped.")


class HostWorkers:
    """One thread for each queue that has work waiting, so that no queue holds up another."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, deque[HostWork]] = {}
        self.started: weakref.WeakSet[HostWork] = weakref.WeakSet()
        """Only threads keep their work, so what has ended drops out."""
        self._lock = threading.Lock()

    def start(self, work: HostWork, queue: Hashable) -> None:
        """A call that Ctrl-C has cut short can be repeated."""
        with self._lock:
            self.started.add(work)
            if work.after:
                if queue not in self._waiting:
                    spawn(self._serve, queue)
                waiting = self._waiting.setdefault(queue, deque())
                if not waiting or waiting[-1] is not work:
                    waiting.append(work)
                return
        work.begin()

    def _serve(self, queue: Hashable) -> None:
        while True:
            with self._lock:
                if not self._waiting.get(queue):
                    self._waiting.pop(queue, None)
                    return
                work = self._waiting[queue].popleft()
            work.begin()


def spawn(work: Callable[[Any], None], argument: object) -> None:
    # A daemon, because an executor takes no more work once the main thread has ended.
    threading.Thread(target=work, args=[argument], name="focl-worker", daemon=True).start()
