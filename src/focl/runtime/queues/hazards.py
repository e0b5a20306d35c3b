"""Who last read and wrote which bytes of one block of memory. Knows no driver."""

from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

CROWDED = 128


class Point(Protocol):
    """A point in a queue."""

    def follows(self, other: Self) -> bool:
        """Whether reaching this point, made later, implies having reached `other`."""

    def is_over(self) -> bool:
        """Whether it has been reached, and later accesses need not know of it."""

    def latest(self) -> Self:
        """The last point known to follow this one."""


P = TypeVar("P", bound=Point)


Access = tuple[int, int, bool, P]
"""A range's start and stop, whether it was written, and when. Plain tuples are quickest to make."""


class Hazards(Generic[P]):
    __slots__ = ("accesses",)

    def __init__(self) -> None:
        self.accesses: list[Access[P]] = []

    def conflicts(self, start: int, stop: int, writes: bool) -> list[P]:
        """The points that a new access must wait for."""
        found = []
        for first, last, wrote, point in self.accesses:
            if (writes or wrote) and first < stop and start < last:
                found.append(point)
        return found

    def record(self, start: int, stop: int, writes: bool, point: P) -> None:
        """Add an access that waited for its conflicts, and forget those that it stands in for."""
        kept = []
        for old in self.accesses:
            first, last, wrote, earlier = old
            if earlier is point and wrote and first <= start and stop <= last:
                return
            covered = start <= first and last <= stop
            if not (covered and (writes or (not wrote and point.follows(earlier)))):
                kept.append(old)
        self.accesses = kept
        self._append((start, stop, writes, point))

    def _append(self, access: Access[P]) -> None:
        if self.accesses and len(self.accesses) % CROWDED == 0:
            self.forget(lambda point: point.is_over())
            if len(self.accesses) > CROWDED // 2:
                self._merge()
        self.accesses.append(access)

    def forget(self, is_past: Callable[[P], bool]) -> None:
        self.accesses = [old for old in self.accesses if not is_past(old[-1])]

    def _merge(self) -> None:
        """Trade precision for a short list: one range per queue and kind of access."""
        hulls: dict[tuple[P, bool], Access[P]] = {}
        for start, stop, writes, point in self.accesses:
            key = (point.latest(), writes)
            if hull := hulls.get(key):
                start, stop = min(start, hull[0]), max(stop, hull[1])
                point = point.latest()
            hulls[key] = (start, stop, writes, point)
        self.accesses = list(hulls.values())


class WideHazards(Hazards[P]):
    """For an address space. A pipeline keeps moving on to new ranges, which need no search."""

    __slots__ = ("_hulls",)

    def __init__(self) -> None:
        super().__init__()
        self._hulls: dict[bool, tuple[int, int]] = {}
        """A range around all that was read, and one around all that was written."""

    def conflicts(self, start: int, stop: int, writes: bool) -> list[P]:
        is_near = self._is_near(start, stop, True) or (writes and self._is_near(start, stop, False))
        return super().conflicts(start, stop, writes) if is_near else []

    def record(self, start: int, stop: int, writes: bool, point: P) -> None:
        if not self.accesses:
            self._hulls = {}
        first, last = self._hulls.get(writes, (start, start))
        self._hulls[writes] = min(first, start), max(last, stop)
        if first < stop and start < last:
            super().record(start, stop, writes, point)
        else:
            self._append((start, stop, writes, point))

    def _is_near(self, start: int, stop: int, writes: bool) -> bool:
        first, last = self._hulls.get(writes, (0, 0))
        return first < stop and start < last
