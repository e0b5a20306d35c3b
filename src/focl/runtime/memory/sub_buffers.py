"""The sub-buffers of one buffer. They never overlap, and they last as long as it does.

OpenCL leaves using overlapping ones together undefined. NVIDIA's driver goes further, and may crash
at the release of one that overlaps another, even if they were never used together.
"""

import bisect

from focl.driver.context import Buffer, SubBuffer

_MOST = 4096


class SubBuffers:
    __slots__ = ("_by_start", "_starts")

    def __init__(self) -> None:
        self._by_start: dict[int, SubBuffer] = {}
        self._starts: list[int] = []

    def find(self, start: int, nbytes: int) -> SubBuffer | None:
        """A kernel sees only where one starts, so a longer one serves too."""
        known = self._by_start.get(start)
        return known if known and nbytes <= known.nbytes else None

    def obtain(self, buffer: Buffer, start: int, nbytes: int) -> SubBuffer | None:
        """None if another is in the way."""
        if known := self.find(start, nbytes):
            return known
        place = bisect.bisect_left(self._starts, start + nbytes)
        previous = self._starts[place - 1] if place else None
        overlaps = previous is not None and start < previous + self._by_start[previous].nbytes
        if overlaps or len(self._starts) >= _MOST:
            return None
        self._by_start[start] = made = SubBuffer(buffer, start, nbytes)
        self._starts.insert(place, start)
        return made
