"""Host memory that a queue's unfinished commands still use."""

import os
from collections import deque
from collections.abc import Collection

from focl.driver import context, native
from focl.driver.native import EventHandle
from focl.units import MiB

# Asking the driver costs microseconds, so a few small loans are left to the next wait.
_WORTH_ASKING = 4 * MiB
_MOST_UNASKED = 32


class Loans:
    """A loan enters one list before it leaves the other, as Ctrl-C may come in between."""

    def __init__(self, queues: Collection[context.RawQueue]) -> None:
        self._queues = queues
        self._process = os.getpid()
        self.undated: list[object] = []
        """For commands that have no event."""
        self.dated: deque[tuple[EventHandle, object]] = deque()

    def date(self, later: EventHandle) -> None:
        """Give the undated loans an event that follows their commands."""
        self.dated.append((later, self.undated))
        self.undated = []
        self.end_finished()

    def date_last(self, event: EventHandle, nbytes: int) -> None:
        self.dated.append((event, self.undated[-1]))
        self.undated.pop()
        if nbytes * len(self.dated) > _WORTH_ASKING or len(self.dated) > _MOST_UNASKED:
            self.end_finished()

    def end_all(self) -> None:
        """For a queue that is idle."""
        self.undated.clear()
        self.dated.clear()

    def end_finished(self) -> None:
        while self.dated and not native.is_pending(self.dated[0][0]):
            self.dated.popleft()

    def wait_out(self) -> None:
        """For a queue that is being dropped with its device."""
        if (self.undated or self.dated) and os.getpid() == self._process:
            for queue in self._queues:
                native.lib.clFinish(queue.int_ptr)
