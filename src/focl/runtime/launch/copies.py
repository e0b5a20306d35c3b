"""Scratch copies of a launch's arrays. Arguments that overlap share a copy, and so still do."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from focl.runtime.launch.bound import Call
from focl.runtime.launch.parameters import Pointer
from focl.runtime.memory.region import Region


class Cluster(NamedTuple):
    """A range that some arguments cover between them."""

    hull: Region
    places: list[int]

    def views(self, call: Call, copy: Region) -> Iterator[tuple[int, Region]]:
        """Each argument as it lies in a copy of the hull, ready for the call's plans."""
        # Longest first, so that views of one start share a sub-buffer as the originals do.
        for place in sorted(self.places, key=lambda place: -call.values[place].nbytes):
            original = call.values[place]
            view = Region(
                copy.allocation, copy.start + original.start - self.hull.start, original.nbytes
            )
            view.make_pointer()
            view.make_base(call.bound.kernel.parameters[place].slot.declaration.space == "constant")
            yield place, view


def clusters(call: Call, spaces: Iterable[str]) -> list[Cluster]:
    """Those of the arrays in these address spaces."""
    views = {
        place: call.values[place]
        for place, parameter in call.bound.kernel.memory_parameters.items()
        if isinstance(parameter, Pointer) and call.values[place].nbytes
        if parameter.slot.declaration.space in spaces
    }
    found: list[Cluster] = []
    for place in sorted(views, key=lambda i: (id(views[i].allocation), views[i].start)):
        hull, places = views[place], [place]
        if found and found[-1].hull.overlaps(hull):
            last, earlier = found.pop()
            hull = Region(last.allocation, last.start, max(last.stop, hull.stop) - last.start)
            places = earlier + places
        found.append(Cluster(hull, places))
    return found
