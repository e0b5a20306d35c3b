"""Host memory that a device's unfinished commands still use."""

import weakref
from collections import deque
from collections.abc import Hashable
from typing import Any

from focl.driver import native
from focl.driver.native import EventHandle
from focl.units import MiB

# Asking the driver costs microseconds, so a few small buffers are left to the next wait.
_WORTH_ASKING = 4 * MiB
_MOST_UNASKED = 32
MOST_BYTES = 256 * MiB
# However large they are, a pipeline needs this many arrays in flight.
_FEWEST_ARRAYS = 4


class _Held:
    """A whole allocation, which any view of it keeps alive."""

    __slots__ = ("__weakref__", "nbytes", "owner")

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.nbytes: int = owner.nbytes


class PendingHostBuffers:
    """Change it under the device's lock."""

    def __init__(self) -> None:
        self.by_queue: dict[Hashable, deque[tuple[EventHandle, object]]] = {}
        self._held: weakref.WeakValueDictionary[int, _Held] = weakref.WeakValueDictionary()
        self._unasked = self._unasked_bytes = 0

    def keep(self, queue: Hashable, event: EventHandle, memory: object) -> None:
        self.by_queue.setdefault(queue, deque()).append((event, memory))

    def keep_array(self, queue: Hashable, event: EventHandle, host: Any) -> None:
        owner = _owner_of(host)
        held = self._held.setdefault(id(owner), _Held(owner))
        self.keep(queue, event, (host, held))
        self._unasked += 1
        self._unasked_bytes += held.nbytes

    def obstacle_to(self, host: Any) -> EventHandle | None:
        """An event to wait for first, if holding `host` as well would hold too much."""
        if self._unasked_bytes < _WORTH_ASKING and self._unasked < _MOST_UNASKED:
            return None
        self.release_finished()
        if len(self._held) < _FEWEST_ARRAYS or id(_owner_of(host)) in self._held:
            return None
        if sum(held.nbytes for held in self._held.values()) < MOST_BYTES:
            return None
        self._unasked = _MOST_UNASKED
        return next((pending[0][0] for pending in self.by_queue.values()), None)

    def release(self, queue: Hashable) -> None:
        """For a queue that is idle."""
        self.by_queue.pop(queue, None)

    def release_finished(self) -> None:
        self._unasked = self._unasked_bytes = 0
        for queue, pending in list(self.by_queue.items()):
            while pending and not native.is_pending(pending[0][0]):
                pending.popleft()
            if not pending:
                del self.by_queue[queue]


def _owner_of(host: Any) -> Any:
    while hasattr(getattr(host, "base", None), "nbytes"):
        host = host.base
    return host
