"""Copies of a launch's arrays between zones that nothing may write.

They catch what the bounds checks cannot follow. Being copies, they guard views as closely as whole
arrays, and cost nothing in the kernels that do not need them.
"""

from typing import NamedTuple

import numpy as np

from focl.runtime.launch.bound import Call
from focl.runtime.launch.copies import Cluster, clusters
from focl.runtime.memory import on_device
from focl.runtime.memory.region import Region
from focl.units import KiB

ZONE = 64 * KiB
# As a float it is neither zero nor NaN, so that arithmetic on it changes it.
_PATTERN = 0xA5


class _Copy(NamedTuple):
    cluster: Cluster
    scratch: Region
    data: Region

    @property
    def zones(self) -> dict[int, Region]:
        """Each zone, by its distance in bytes from the start of the data."""
        return {
            start: self.scratch.part(self.data.start + start, ZONE)
            for start in (-ZONE, self.data.nbytes)
        }


class GuardZones:
    """`call` is the launch to run. Arrays that there is no room to copy stay unguarded."""

    def __init__(self, call: Call) -> None:
        self._original = call
        self._copies: list[_Copy] = []
        values = list(call.values)
        context, queue = call.bound.kernel.context, call.queue
        for cluster in clusters(call, ["global"]):
            # An array keeps its distance from an aligned address, and so suits the call's layout.
            hull, lead = cluster.hull, ZONE + cluster.hull.start % context.info.alignment
            if scratch := context.pool.try_scratch(lead + hull.nbytes + ZONE):
                self._copies.append(
                    copy := _Copy(cluster, scratch, scratch.part(lead, hull.nbytes))
                )
                on_device.copy(queue, hull, copy.data, "")
                for zone in copy.zones.values():
                    on_device.fill(queue, zone, bytes([_PATTERN]), "")
                for place, view in cluster.views(call, copy.data):
                    values[place] = view
        self.call = call.bound.checked(queue, tuple(values), call.spelling)

    def copy_back(self) -> None:
        written = dict(self.call.bound.kernel.accesses)
        for copy in self._copies:
            for index in filter(written.get, copy.cluster.places):
                on_device.copy(
                    self.call.queue, self.call.values[index], self._original.values[index], ""
                )

    def breach(self) -> str | None:
        """Wait for the launch, and describe the first stray write."""
        host = np.empty(ZONE, np.uint8)
        for copy in self._copies:
            for start, zone in copy.zones.items():
                self.call.bound.kernel.context.transfers.read(self.call.queue, zone, host, "")
                if (changed := np.flatnonzero(host != _PATTERN)).size:
                    return self._describe(copy, copy.cluster.hull.start + start + int(changed[0]))
        return None

    def _describe(self, copy: _Copy, address: int) -> str:
        views = {index: self._original.values[index] for index in copy.cluster.places}
        index = min(views, key=lambda i: max(views[i].start - address, address - views[i].stop))
        parameter, view = self.call.bound.kernel.parameters[index], views[index]
        size = parameter.slot.ctype.dtype.itemsize or 1
        return (
            f"index {(address - view.start) // size} was written, which is out of bounds for "
            f"{parameter.name} ({view.nbytes // size} elements)"
        )
