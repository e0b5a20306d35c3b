"""All that the accelerator keeps for one of the program's contexts.

The program's own objects hold the session, so that it ends when the last of them is dropped.
"""

import gc
import threading
import weakref
from collections.abc import Hashable
from typing import Any

from focl import background
from focl.driver.context import RawContext
from focl.driver.hooks import memory
from focl.errors import Error
from focl.intercept.queues import ForeignContext
from focl.intercept.summary import tally
from focl.runtime.memory.region import Region

SEVERAL_DEVICES = "its context has several devices"
_FEW_SESSIONS = 4

sessions: weakref.WeakValueDictionary[int, "Session"] = weakref.WeakValueDictionary()
_opening = threading.RLock()
_collect_at = _FEW_SESSIONS


class Session:
    def __init__(self, raw: RawContext) -> None:
        self._raw = RawContext.from_int_ptr(raw.int_ptr)  # Its handle must not pass to another.
        self.context: ForeignContext | None = None
        self.obstacle = SEVERAL_DEVICES
        """Why there is no `context`, if there is none."""
        self.programs: dict[Hashable, Any] = {}
        """The latest that were built, by all that a build depends on."""
        self.regions: dict[int, Region] = {}
        """The pool's buffers that are in use and that nothing else overlaps, by handle."""
        self.spare_bytes = 0
        try:
            if len(raw.devices) == 1:
                self.context = ForeignContext(raw)
        except Error as error:
            self.obstacle = f"focl cannot open its device: {error}"
        if not self.context:
            tally.left_alone("memory and transfers", self.obstacle)


def session_of(raw: RawContext) -> Session:
    notes = vars(raw)
    if "_focl_session" not in notes:
        notes["_focl_session"] = sessions.get(raw.int_ptr) or _open(raw)
    session: Session = notes["_focl_session"]
    return session


def _open(raw: RawContext) -> Session:
    global _collect_at
    with _opening:
        if (session := sessions.get(raw.int_ptr)) is None:
            # A session that has ended waits for the collector, and a GPU's context is large.
            if len(sessions) >= _collect_at:
                gc.collect()
                _collect_at = len(sessions) + max(len(sessions), _FEW_SESSIONS)
            session = sessions[raw.int_ptr] = Session(raw)
            tally.expect_work()
        return session


def give_way(error: Exception) -> bool:
    """If `error` is for want of memory, free what is cached. Returns whether there was any."""
    had_any = False
    for session in list(sessions.values()) if memory.is_shortage(error) else ():
        if context := session.context:
            had_any |= context.pool.scratch > 0
            background.comparisons.wait()
            with context.lock:
                context.pool.take_back()
                had_any |= context.pool.cached > 0
                context.pool.trim()
                session.spare_bytes = 0
    return had_any


def giving_way(function: Any) -> Any:
    """A function of PyOpenCL's that does not run out of memory while some is cached."""

    def retrying(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except memory.SHORTAGES as error:
            if not give_way(error):
                raise
        return function(*arguments, **named)

    return retrying
