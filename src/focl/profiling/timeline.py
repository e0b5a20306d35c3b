"""Single commands as arrays: keeping them, and moving them to the host's clock."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from focl.profiling.records import Command
from focl.profiling.stats import Integers

Item = TypeVar("Item", bound=Hashable)

# The columns of `Timeline.times`. The last four come from the driver.
CALLED, RETURNED, QUEUED, SUBMITTED, START, END = range(6)
UNKNOWN = 0

# Clocks drift apart by up to 0.05%, so their offset is checked this often (in nanoseconds).
DRIFT_WINDOW = 100_000_000


class Origin(NamedTuple):
    """What a run of like commands has in common."""

    command: Command
    queue: str
    thread: int


class Timeline(NamedTuple):
    """Finished commands: number `i` is `origins[origin[i]]`, and ran at `times[i]`."""

    origins: Sequence[Origin]
    origin: Integers
    times: Integers

    def select(self, chosen: slice | Integers | NDArray[np.bool_]) -> "Timeline":
        return Timeline(self.origins, self.origin[chosen], self.times[chosen])


class Recent:
    """The latest commands, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.parts: deque[Timeline] = deque()
        self.dropped = 0
        self._room = limit

    def add(self, part: Timeline) -> None:
        if part.origin.size:
            self.parts.append(part)
            self._room -= len(part.origin)
        while self._room < 0:
            oldest = self.parts.popleft()
            surplus = min(-self._room, len(oldest.origin))
            if surplus < len(oldest.origin):
                self.parts.appendleft(oldest.select(slice(surplus, None)))
            self._room += surplus
            self.dropped += surplus


def numbered(items: Iterable[Item]) -> tuple[list[Item], Integers]:
    """Return the distinct items in order of appearance, and each item's place among them."""
    places: dict[Item, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(places.__getitem__, items), np.int64)
    return list(places), indices


def members(labels: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each label with the indices that carry it."""
    order = np.argsort(labels, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if indices.size:
            yield int(labels[indices[0]]), indices


def joined(parts: Sequence[Timeline]) -> Timeline:
    origins, places = numbered(origin for part in parts for origin in part.origins)
    indices, times = [np.empty(0, np.int64)], [np.empty((0, END + 1), np.int64)]
    first = 0
    for part in parts:
        indices.append(places[first + part.origin])
        times.append(part.times)
        first += len(part.origins)
    return Timeline(origins, np.concatenate(indices), np.concatenate(times))


def on_host_clock(timeline: Timeline) -> Timeline:
    """Translate the driver's times. Those that it got wrong become `UNKNOWN`."""
    times = timeline.times.copy()
    if not times.size:
        return timeline
    stamps = times[:, QUEUED:]
    known = (stamps > 0) & (stamps <= times[:, [END]])
    # Doubles lose nanoseconds on a clock that counts from 1970, so first come close in integers.
    stamps += times[0, CALLED] - times[0, START]
    moments, offsets = _clock_offsets(times, known[:, 0])
    stamps += np.interp(stamps, moments, offsets).astype(np.int64)
    stamps[~known] = UNKNOWN
    return timeline._replace(times=times)


def _clock_offsets(times: Integers, queued_known: NDArray[np.bool_]) -> tuple[Integers, Integers]:
    """Follow the host's clock minus the device's, as (device times, offsets).

    Few drivers can read both clocks at once. But a command is stamped as queued during its call,
    which bounds the offset from both sides. It moves only when those bounds force it to.
    """
    stamp = np.where(queued_known, times[:, QUEUED], times[:, START])
    least = times[:, CALLED] - stamp
    most = np.where(queued_known, times[:, RETURNED] - stamp, np.iinfo(np.int64).max)
    windows = [indices for _, indices in members(stamp // DRIFT_WINDOW)]
    bounds = [(least[window].max(), most[window].min()) for window in windows]
    offset, offsets = bounds[-1][0], []
    # The backward pass finds the best value to start the forward pass with.
    for low, high in [*reversed(bounds), *bounds]:
        offset = max(low, min(offset, high))
        offsets.append(offset)
    moments = [stamp[window].min() for window in windows]
    return np.array(moments), np.array(offsets[len(bounds) :])
