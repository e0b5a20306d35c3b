"""Who last read and wrote which bytes of one block of memory. Knows no driver."""

from typing import Generic, NamedTuple, Protocol, Self, TypeVar

CROWDED = 128


class Point(Protocol):
    """A point in a queue."""

    def follows(self, other: Self) -> bool:
        """Whether reaching this point, made later, implies having reached `other`."""

    def is_reached(self) -> bool: ...

    def latest(self) -> Self:
        """The last point known to follow this one."""


P = TypeVar("P", bound=Point)


class Access(NamedTuple, Generic[P]):
    start: int
    stop: int
    writes: bool
    point: P


class Hazards(Generic[P]):
    __slots__ = ("accesses",)

    def __init__(self) -> None:
        self.accesses: list[Access[P]] = []

    def conflicts(self, start: int, stop: int, writes: bool) -> list[P]:
        """The points that a new access must wait for."""
        return [
            old.point
            for old in self.accesses
            if (writes or old.writes) and old.start < stop and start < old.stop
        ]

    def record(self, start: int, stop: int, writes: bool, point: P) -> None:
        """Add an access that waited for its conflicts, and forget those that it stands in for."""
        kept = []
        for old in self.accesses:
            if old.point is point and old.writes and old.start <= start and stop <= old.stop:
                return
            covered = start <= old.start and old.stop <= stop
            if not (covered and (writes or (not old.writes and point.follows(old.point)))):
                kept.append(old)
        self.accesses = kept
        if kept and len(kept) % CROWDED == 0:
            self.forget_reached()
            if len(self.accesses) > CROWDED // 2:
                self._merge()
        self.accesses.append(Access(start, stop, writes, point))

    def forget_reached(self) -> None:
        self.accesses = [old for old in self.accesses if not old.point.is_reached()]

    def _merge(self) -> None:
        """Trade precision for a short list: one range per queue and kind of access."""
        hulls: dict[tuple[P, bool], Access[P]] = {}
        for start, stop, writes, point in self.accesses:
            key = (point.latest(), writes)
            if hull := hulls.get(key):
                start, stop = min(start, hull.start), max(stop, hull.stop)
                point = point.latest()
            hulls[key] = Access(start, stop, writes, point)
        self.accesses = list(hulls.values())
