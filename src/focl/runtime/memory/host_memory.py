"""Which host memory the non-blocking transfers of any device still use."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from focl.driver import native
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.hazards import WideHazards
from focl.runtime.queues.scheduler import Scheduler

_ARRAYS = (np.ndarray, np.void, memoryview)
_NESTS = (list, tuple, Mapping)
_MOST_DIMENSIONS = 64

in_use: set[weakref.ref["HostMemory"]] = set()
"""While this is empty, no use of host memory has anything to wait for."""


class HostMemory:
    """The address space as one block, with the accesses of one device's transfers."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        block = Block(None, 0)
        self._hazards = block.hazards = WideHazards[Fence]()
        self._allocation = Allocation(scheduler, block, 0)
        self._self = weakref.ref(self, in_use.discard)

    def region_of(self, host: Any) -> Region:
        """For a transfer to put on record. Call with the device's lock."""
        in_use.add(self._self)
        return Region(self._allocation, *_extent(host))

    def pending(self, start: int, nbytes: int, writes: bool) -> list[Fence]:
        with self._scheduler.lock:
            found = self._hazards.conflicts(start, start + nbytes, writes)
            unfinished = [fence for fence in found if not fence.is_reached()]
            if not unfinished:
                self._hazards.forget(Fence.is_reached)
                if not self._hazards.accesses:
                    in_use.discard(self._self)
            return unfinished

    def wait(self, start: int, nbytes: int, writes: bool) -> None:
        for fence in self.pending(start, nbytes, writes):
            fence.wait()
            self._scheduler.conclude(fence.faults)


def await_transfers(data: Any, *, writes: bool = False) -> None:
    """Let the transfers finish that conflict with the host's use of the arrays in `data`."""
    if in_use:
        for array in _arrays_in(data, _MOST_DIMENSIONS):
            extent = _extent(array)
            for memory in _all():
                memory.wait(*extent, writes)


def pending_elsewhere(host: Any, writes: bool, own: HostMemory) -> list[Fence]:
    """The conflicting transfers of other devices. Call without any lock."""
    others = [memory for memory in _all() if memory is not own]
    return [fence for memory in others for fence in memory.pending(*_extent(host), writes)]


def _all() -> list[HostMemory]:
    return [memory for ref in list(in_use) if (memory := ref())]


def _arrays_in(data: Any, depth: int) -> Iterator[Any]:
    if isinstance(data, _ARRAYS):
        yield np.asarray(data)
    elif isinstance(data, _NESTS) and depth:
        items = data.values() if isinstance(data, Mapping) else data
        if not set(map(type, items)) <= {int, float}:
            for item in items:
                yield from _arrays_in(item, depth - 1)
    elif hasattr(data, "__array__") and not isinstance(data, np.generic):
        yield np.asarray(data)
    elif isinstance(data, bytearray):
        yield np.frombuffer(data, np.uint8)


def _extent(array: Any) -> tuple[int, int]:
    """The lowest address of an array's elements, and the bytes from there to their end."""
    if array.flags.c_contiguous:
        return native.address_of(array), array.nbytes
    spans = [(count - 1) * step for count, step in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(span for span in spans if span < 0)
    return start, sum(map(abs, spans)) + array.itemsize
