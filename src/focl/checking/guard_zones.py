"""Copies of a launch's arrays between zones that nothing may write.

They catch what the bounds checks cannot follow. Being copies, they guard views as closely as whole
arrays, and cost nothing in the kernels that do not need them.
"""

from typing import NamedTuple

import numpy as np

from focl.runtime.launch.parameters import Pointer
from focl.runtime.launch.site import Call
from focl.runtime.memory import on_device
from focl.runtime.memory.region import Region
from focl.units import KiB

ZONE = 64 * KiB
# As a float it is neither zero nor NaN, so that arithmetic on it changes it.
_PATTERN = 0xA5


class _Copy(NamedTuple):
    """Arguments that overlap share one copy, so that they still do."""

    original: Region
    indices: list[int]
    scratch: Region

    def of(self, view: Region) -> Region:
        return self.scratch.part(ZONE + view.start - self.original.start, view.nbytes)

    @property
    def zones(self) -> dict[int, Region]:
        """Each zone, by its distance in bytes from the start of the data."""
        starts = (-ZONE, self.original.nbytes)
        return {start: self.scratch.part(ZONE + start, ZONE) for start in starts}


class GuardZones:
    """`call` is the launch to run. Arrays that there is no room to copy stay unguarded."""

    def __init__(self, call: Call) -> None:
        self._original = call
        self._copies: list[_Copy] = []
        values = list(call.values)
        for hull, indices in _overlapping(call):
            if scratch := call.queue.scheduler.pool.try_scratch(hull.nbytes + 2 * ZONE):
                self._copies.append(copy := _Copy(hull, indices, scratch))
                on_device.copy(call.queue, hull, copy.of(hull), "")
                for zone in copy.zones.values():
                    on_device.fill(call.queue, zone, bytes([_PATTERN]), "")
                for index in indices:
                    values[index] = copy.of(call.values[index])
                    values[index].make_pointer()
        self.call = call._replace(values=tuple(values))

    def copy_back(self) -> None:
        written = dict(self.call.site.kernel.accesses)
        for copy in self._copies:
            for index in filter(written.get, copy.indices):
                on_device.copy(
                    self.call.queue, self.call.values[index], self._original.values[index], ""
                )

    def breach(self) -> str | None:
        """Wait for the launch, and describe the first stray write."""
        host = np.empty(ZONE, np.uint8)
        for copy in self._copies:
            for start, zone in copy.zones.items():
                self.call.site.kernel.context.transfers.read(self.call.queue, zone, host, "")
                if (changed := np.flatnonzero(host != _PATTERN)).size:
                    return self._describe(copy, copy.original.start + start + int(changed[0]))
        return None

    def _describe(self, copy: _Copy, address: int) -> str:
        views = {index: self._original.values[index] for index in copy.indices}
        index = min(views, key=lambda i: max(views[i].start - address, address - views[i].stop))
        parameter, view = self.call.site.kernel.parameters[index], views[index]
        size = parameter.slot.ctype.dtype.itemsize or 1
        return (
            f"index {(address - view.start) // size} was written, which is out of bounds for "
            f"{parameter.name} ({view.nbytes // size} elements)"
        )


def _overlapping(call: Call) -> list[tuple[Region, list[int]]]:
    """The ranges that the global arrays cover, each with the parameters that lie in it."""
    views = {
        index: call.values[index]
        for index, parameter in enumerate(call.site.kernel.parameters)
        if isinstance(parameter, Pointer) and call.values[index].nbytes
        if parameter.slot.declaration.space == "global" and call.values[index].block.buffer
    }
    groups: list[tuple[Region, list[int]]] = []
    for index in sorted(views, key=lambda i: (id(views[i].allocation), views[i].start)):
        hull, indices = views[index], [index]
        if groups and groups[-1][0].overlaps(hull):
            last, earlier = groups.pop()
            hull = Region(last.allocation, last.start, max(last.stop, hull.stop) - last.start)
            indices = earlier + indices
        groups.append((hull, indices))
    return groups
