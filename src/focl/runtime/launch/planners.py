"""The planners that run a kernel's own code: as written, and on views at odd offsets."""

import math
import struct
import sys
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from focl.errors import ArgumentError, CompileError
from focl.runtime.launch import geometry
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.parameters import Pointer, Value
from focl.runtime.launch.site import Call, Plan, Site
from focl.runtime.memory import on_device
from focl.runtime.memory.region import Region
from focl.source.shifted import shifted
from focl.tuning import tiling
from focl.tuning.tiling import Box, Shape

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

FOREVER = sys.maxsize
_FEW_SIZES = 12


def boxes_for(call: Call) -> Sequence[Box]:
    """Cover a launch with unchanged code: in one box if possible, else a body and its tails."""
    site, local = call.site, call.local
    kernel = site.kernel
    target = kernel.context.target
    if local is None:
        local = _better_than_drivers_group(site)
        if local is None:
            return [Box(site.offset, site.size, None)]
        return tiling.body_and_tails(site.offset, site.size, local, target)
    if tiling.divides(local, site.size):
        return [Box(site.offset, site.size, local)]
    if kernel.required_group or not kernel.facts.splittable:
        reason = "the kernel could tell if its last groups were smaller"
        raise geometry.not_dividing(kernel.name, site.size, local, reason)
    return tiling.body_and_tails(site.offset, site.size, local, target)


def _better_than_drivers_group(site: Site) -> Shape | None:
    """A group to use with tails, if the driver's choice, which must divide the size, would hurt."""
    kernel = site.kernel
    info, target = kernel.context.info, kernel.context.target
    reachable = max(site.size) + max(site.offset) <= info.max_offset
    if not (reachable and kernel.module.config.tune):
        return None
    hurts = tiling.is_cliff(site.size, target) or (info.is_pocl and _sizes_keep_changing(site))
    if not (hurts and kernel.facts.splittable):
        return None
    local = tiling.usual_group(site.size, target)
    return local if math.prod(local) <= kernel.entry.resources.largest_group else None


def _sizes_keep_changing(site: Site) -> bool:
    """PoCL compiles a kernel anew, for a tenth of a second, for each group that it chooses."""
    seen = site.kernel.entry.first_sizes
    if len(seen) < _FEW_SIZES:
        seen.add(site.size)
    return site.size not in seen


def plain_plan(call: Call) -> Plan:
    memo, key = call.site.memo, ("plain", call.local)
    if key not in memo:
        memo[key] = Plan(call.site, call.site.kernel.entry, boxes_for(call))
    plan: Plan = memo[key]
    return plan


class Unaligned:
    """For memory that no variant may assume anything of: PyOpenCL's, and views at odd offsets.

    A driver refuses a sub-buffer at such an offset. So a rewrite of the kernel adds the offset
    itself or, if there can be none, the kernel runs on aligned copies. The rewrite also takes
    overlapping views, as OpenCL leaves writing through overlapping sub-buffers undefined.
    """

    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel

    def launch(self, call: Call) -> None:
        entangled = call.site.entangled(call.values)
        odd = {index for index, _ in self._kernel.accesses if call.values[index].pointer is None}
        if (odd or entangled) and self._shifted:
            values, offsets = shift(call, entangled)
            hidden = tuple(struct.pack("Q", offset) for offset in offsets)
            plan = Plan(call.site, self._shifted, boxes_for(call), hidden)
            call._replace(values=values).submit(plan)
        elif odd & entangled:
            raise ArgumentError(
                f"{self._kernel.parameters[min(odd & entangled)].subject} is a view that "
                "overlaps another argument, and focl cannot rewrite this kernel to "
                "take it. Pass the whole array, and the offset as a number."
            )
        elif odd:
            self._launch_on_copies(call)
        else:
            call.submit(plain_plan(call))

    @cached_property
    def _shifted(self) -> Entry | None:
        kernel, module = self._kernel, self._kernel.module
        try:
            source = shifted(module.analysis, kernel.name)
            return source and Entry(module.compile(source).kernel(kernel.name), kernel.parameters)
        except CompileError:
            return None

    def _launch_on_copies(self, call: Call) -> None:
        kernel, values = self._kernel, list(call.values)
        copies: dict[tuple[object, int, int], Region] = {}
        results = []
        for index, writes in kernel.accesses:
            view = call.values[index]
            if view.pointer is None:
                if (key := (view.allocation, view.start, view.nbytes)) not in copies:
                    copies[key] = kernel.context.pool.allocate(
                        call.queue, view.nbytes, "an aligned copy"
                    )
                    on_device.copy(call.queue, view, copies[key], view.block.name)
                values[index] = copies[key]
                results += [(copies[key], view)] * writes
        call._replace(values=tuple(values)).submit(plain_plan(call))
        for copy, view in results:
            on_device.copy(call.queue, copy, view, view.block.name)


def shift(call: Call, entangled: Collection[int] = ()) -> tuple[tuple[Value, ...], list[int]]:
    """Values that a driver accepts, and the bytes that the kernel must add to each pointer."""
    values, offsets = list(call.values), []
    for index, parameter in enumerate(call.site.kernel.parameters):
        if isinstance(parameter, Pointer):
            view = values[index]
            addressable = view.pointer is not None and index not in entangled
            base = view if addressable else _base_of(view, parameter)
            offsets.append(view.start - base.start)
            if base is not view:
                values[index] = Region(view.allocation, view.start, view.nbytes, base.pointer)
                values[index].view = base.view
    return tuple(values), offsets


def _base_of(view: Region, parameter: Pointer) -> Region:
    allocation = view.allocation
    if parameter.slot.declaration.space == "constant":  # The whole array may be past the limit.
        start = view.start - view.start % allocation.scheduler.info.alignment
        base = Region(allocation, start, view.stop - start)
        base.make_pointer()
        if base.pointer is not None:
            return base
    return Region(allocation, 0, allocation.nbytes, view.block.pointer)
