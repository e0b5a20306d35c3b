"""Copies of a launch's arguments to experiment on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from focl.errors import OutOfMemoryError
from focl.runtime.launch.site import Call
from focl.runtime.memory import on_device
from focl.runtime.memory.region import Allocation, Region
from focl.units import format_bytes

if TYPE_CHECKING:
    from focl.runtime.context import DeviceContext
    from focl.runtime.launch.kernel import Kernel


class Scratch:
    """A call's values, with copies in place of all that it may write. Overlaps are kept."""

    def __init__(self, call: Call) -> None:
        self.values = call.values
        self._call = call
        self._copies: list[tuple[Region, Region]] = []

    def restore(self) -> None:
        for original, copy in self._copies:
            on_device.copy(self._call.queue, original, copy, "")

    def _allocate(self) -> None:
        values = list(self.values)
        for allocation, places in _written_allocations(self._call).items():
            start = min(values[place].start for place in places)
            nbytes = max(values[place].stop for place in places) - start
            copy = spare(allocation.scheduler, nbytes)
            self._copies.append((Region(allocation, start, nbytes), copy))
            # Longest first, so that views of one start share a sub-buffer as the originals do.
            for place in sorted(places, key=lambda place: -values[place].nbytes):
                values[place] = copy.part(values[place].start - start, values[place].nbytes)
                if values[place].pointer is None:
                    values[place].make_pointer()
        self.values = tuple(values)

    def _release(self) -> None:
        """The driver frees the memory once the commands that use it have run."""
        for _, copy in self._copies:
            copy.free()
        self.values = ()
        self._call.queue.scheduler.pool.take_back()


@contextmanager
def scratch_copy(call: Call) -> Iterator[Scratch]:
    """Raises `OutOfMemoryError` unless the device has plenty to spare."""
    scratch = Scratch(call)
    try:
        scratch._allocate()
        scratch.restore()
        yield scratch
    finally:
        scratch._release()


def spare(context: "DeviceContext", nbytes: int) -> Region:
    if region := context.pool.try_scratch(nbytes):
        return region
    raise OutOfMemoryError(
        f"Tuning needs a scratch copy of {format_bytes(nbytes)}, and {context.info.name} has too "
        "little to spare. Tune with smaller arrays, or free some."
    )


def written_places(kernel: "Kernel") -> list[int]:
    """Of a kernel that is not understood, even a `const` array may be written."""
    return [
        place
        for place, _ in kernel.accesses
        if kernel.facts.may_write(place)
        and kernel.parameters[place].slot.declaration.space == "global"
    ]


def _written_allocations(call: Call) -> dict[Allocation, list[int]]:
    """Each allocation that may be written, with the places of all the arguments that lie in it."""
    kernel, values = call.site.kernel, call.values
    found: dict[Allocation, list[int]] = {
        values[place].allocation: [] for place in written_places(kernel) if values[place].nbytes
    }
    for place, _ in kernel.accesses:
        if values[place].nbytes and values[place].allocation in found:
            found[values[place].allocation].append(place)
    return found
