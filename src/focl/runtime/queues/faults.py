"""Failures that come to light after their commands were submitted, and who must hear of them."""

import copy
import sys
import threading
import weakref
from collections.abc import Collection, Iterable


def _caller() -> object:
    """The running asyncio task, or else the thread."""
    asyncio = sys.modules.get("asyncio")
    task = asyncio and asyncio._get_running_loop() and asyncio.current_task()
    return task or threading.current_thread()


class Fault:
    """Something that commands rely on, and that may yet fail.

    That is a user event, work on one of focl's threads, or a program's assertions.
    """

    __slots__ = ("__weakref__", "_dependants", "_told", "by_user", "decided", "error", "raised")

    def __init__(self, *, by_user: bool = False) -> None:
        self.by_user = by_user
        """It is a user event, so the commands behind it must not run unless it succeeds."""
        self.decided = self.raised = False
        self.error: Exception | None = None
        self._dependants: weakref.WeakSet[object] = weakref.WeakSet()
        self._told: weakref.WeakSet[object] = weakref.WeakSet()

    @property
    def is_live(self) -> bool:
        """Whether new commands still depend on it. Once it is raised, they start afresh."""
        return not self.decided or (self.error is not None and not self.raised)

    @property
    def matters(self) -> bool:
        """Whether data that depends on it is, or may turn out to be, spoilt."""
        return not self.decided or self.error is not None

    def involve_caller(self) -> None:
        """If it is raised elsewhere, the caller's next wait raises it too, whatever it is for."""
        self._dependants.add(_caller())

    def mark_told(self) -> None:
        self.raised = True
        self._told.add(_caller())

    def is_due(self, *, waited_for: bool) -> bool:
        """Each thread and task hears of a failure once. Any wait raises a failed assertion."""
        if self.error is None or (caller := _caller()) in self._told:
            return False
        return waited_for or (caller in self._dependants if self.raised else not self.by_user)


class Faults:
    """The faults of one device that commands rely on."""

    def __init__(self) -> None:
        self.watched: set[weakref.ref[Fault]] = set()
        """Those that matter. While there are none, no command or wait spends time on faults."""
        self._unraised: list[Fault] = []

    def watch(self, fault: Fault) -> None:
        self.watched.add(weakref.ref(fault, self.watched.discard))
        if not fault.matters:
            self.watched.discard(weakref.ref(fault))
        elif fault.error and fault not in self._unraised:
            self._unraised.append(fault)

    def decide(self, fault: Fault, error: Exception | None = None) -> None:
        """Takes no lock, as a finaliser may call it."""
        fault.error, fault.decided = copy.copy(error), True  # A traceback would keep arrays alive.
        if weakref.ref(fault) in self.watched:
            self.watch(fault)

    def raise_due(self, waited_for: Collection[Fault], always: Iterable[Fault] = ()) -> None:
        """Raise a failure that the caller has not heard of, or else any among `always`."""
        known = {fault for ref in list(self.watched) if (fault := ref())}.union(waited_for)
        due = [fault for fault in known if fault.is_due(waited_for=fault in waited_for)]
        for fault in (*due, *always):
            if fault.error:
                fault.mark_told()
                self._unraised = self.unraised
                raise copy.copy(fault.error)

    @property
    def unraised(self) -> list[Fault]:
        return [fault for fault in self._unraised if not fault.raised]
