"""Memory that focl and PyOpenCL both use, and the order of their commands on it."""

import sys
import weakref
from typing import Any

from focl.driver import context, ecosystem, native
from focl.driver.context import RawEvent, RawQueue, SubBuffer
from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import device_dtype
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.view import UNNAMED, TypedRegion
from focl.runtime.queues.command_queue import CommandQueue, HostQueue
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.registry import QueueRegistry

# Each command on shared memory is ordered against all of its guests.
_FEW_GUESTS = 4


class SharedMemory:
    def __init__(self, host_queue: HostQueue, queues: QueueRegistry, null: Region) -> None:
        self._host_queue = host_queue
        self._scheduler = scheduler = host_queue.scheduler
        self._queues = queues
        self._null = null
        self._by_handle: weakref.WeakValueDictionary[int, Allocation]
        self._by_handle = weakref.WeakValueDictionary()
        self._plain: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()
        """Buffers that came with no array, and so with no queue."""
        self._unknown = Allocation(scheduler, Block(None, 0), 0)
        """Stands for all images."""

    def export_queue(self, queue: CommandQueue) -> RawQueue:
        raw = context.another_handle(queue.raw)
        self._lend(queue, raw)
        return raw

    def adopt_queue(self, raw: RawQueue) -> CommandQueue:
        with self._scheduler.lock:
            queue = self._queues.find(raw)
            self._lend(queue, raw)
            return queue

    def export(self, queue: CommandQueue, array: TypedRegion) -> ecosystem.RawArray:
        region = array.region
        with self._scheduler.lock:
            block, raw = region.block, self.export_queue(queue)
            # PyOpenCL's array may outlive focl's, so the pool must never hand this block out again.
            block.reusable = False
            self._by_handle[block.handle] = region.allocation
            self._admit(queue, region.allocation)
            if region.pointer is None:
                region.make_pointer()
        # Many libraries refuse an array with an offset, so a view is a sub-buffer if it can be.
        if isinstance(region.view, SubBuffer):
            return ecosystem.make_array(raw, region.view.cl, 0, array.shape, array.dtype)
        return ecosystem.make_array(raw, block.buffer, region.start, array.shape, array.dtype)

    def adopt_array(self, array: ecosystem.RawArray, fallback: CommandQueue) -> TypedRegion:
        """`fallback` is the queue to assume for an array that has none."""
        if not array.flags.c_contiguous or not array.dtype.isnative:
            raise ArgumentError("focl needs PyOpenCL arrays in C order, without gaps. Pass a copy.")
        region = self._region_of(array, fallback) if array.size else self._null
        return TypedRegion(region, array.shape, device_dtype(array.dtype), UNNAMED, "rw")

    def _region_of(self, array: ecosystem.RawArray, fallback: CommandQueue) -> Region:
        place = self._locate(array.base_data)
        with self._scheduler.lock:
            allocation = self._by_handle.get(place.root.int_ptr)
            if allocation is None or allocation.block is None:
                allocation = self._by_handle[place.root.int_ptr] = self._allocation_of(place)
            guest = fallback if array.queue is None else self.adopt_queue(array.queue)
            guest.follow([self.fence_of(event) for event in array.events])
            self._admit(guest, allocation)
        return _region_in(allocation, place, array.offset, array.nbytes)

    def adopt_buffer(self, buffer: Any) -> Region:
        place = self._locate(buffer)
        allocation = self._by_handle.get(place.root.int_ptr)
        if allocation is not None and allocation.block is not None:
            return _region_in(allocation, place, 0, place.nbytes)
        with self._scheduler.lock:
            if (allocation := self._plain.get(place.root.int_ptr)) is None:
                allocation = self._plain[place.root.int_ptr] = self._allocation_of(place)
                # Nothing keeps the allocation between launches, so all such share their records.
                allocation.block.hazards = self._unknown.block.hazards  # type: ignore[union-attr]
        allocation.sliced |= place.nbytes != allocation.nbytes
        region = Region(allocation, place.offset, place.nbytes, native.handle_bytes(buffer.int_ptr))
        region.view, region.aligned = buffer, place.aligned
        return region

    def _allocation_of(self, place: ecosystem.Placement) -> Allocation:
        root = ecosystem.locate(place.root)
        return Allocation(
            self._scheduler, Block(place.root, root.nbytes, root.aligned), root.nbytes
        )

    def adopt_image(self, value: Any) -> Region:
        """Launches that write any image, or any buffer that came with no array, are ordered."""
        self.check_context(value)
        region = Region(self._unknown, 0, sys.maxsize, native.handle_bytes(value.int_ptr))
        region.view = value
        return region

    def fence_of(self, event: RawEvent) -> Fence:
        """A PyOpenCL event, behind which anything may lie."""
        ecosystem.flush_queue_of(event)
        handle = native.from_pyopencl(event)
        if ecosystem.is_user_event(event):
            return self._host_queue.relay(handle)
        return Fence(self._host_queue, handle)

    def check_context(self, value: Any) -> None:
        if ecosystem.context_of(value) != self._scheduler.driver.cl:
            raise ArgumentError(
                "This PyOpenCL object belongs to another context than the one that focl has for "
                f"{self._scheduler.info.name}. Compile on focl.from_pyopencl(its_queue).device, "
                "or make it on dev.current_queue.cl."
            )

    def _locate(self, buffer: Any) -> ecosystem.Placement:
        if not isinstance(buffer, ecosystem.MemoryObject):
            raise ArgumentError("focl needs PyOpenCL arrays in buffers, not shared virtual memory.")
        self.check_context(buffer)
        return ecosystem.locate(buffer)

    def _lend(self, queue: CommandQueue, raw: RawQueue) -> None:
        with self._scheduler.lock:
            self._queues.lend(queue, raw)
            while queue.dormant:
                if (allocation := queue.dormant.pop()).block:
                    self._admit(queue, allocation)

    def _admit(self, guest: CommandQueue, allocation: Allocation) -> None:
        """From now on, assume that PyOpenCL reads and writes the allocation on `guest`."""
        whole = Region(allocation, 0, allocation.nbytes)
        guests = whole.block.guests
        if guest in guests:
            return
        guest.share()
        guest.follow(guest.conflicts([(whole, True)]))
        # The new guest now stands in for the past of those that PyOpenCL can no longer reach.
        if len(guests) >= _FEW_GUESTS:
            gone = {each for each in guests if not self._queues.is_lent(each)}
            guests = [each for each in guests if each not in gone]
            for each in gone:
                each.dormant.add(allocation)
        whole.block.guests = (*guests, guest)


def _region_in(
    allocation: Allocation, place: ecosystem.Placement, offset: int, nbytes: int
) -> Region:
    allocation.sliced = True
    region = Region(allocation, place.offset + offset, nbytes)
    region.make_pointer()
    return region
