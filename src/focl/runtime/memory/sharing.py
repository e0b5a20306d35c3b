"""Memory that focl and PyOpenCL both use, and the order of their commands on it."""

from typing import TYPE_CHECKING, Any

from focl.driver import ecosystem, native
from focl.driver.context import SubBuffer
from focl.errors import ArgumentError
from focl.runtime.datatypes import DType
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.shapes import Shape
from focl.runtime.queues.stream import Stream

if TYPE_CHECKING:
    from focl.runtime.engine import Engine


def export(region: Region, shape: Shape, dtype: DType) -> ecosystem.RawArray:
    allocation, block = region.allocation, region.block
    engine = allocation.engine
    stream = engine.current.stream
    if engine.checks and not engine.gated:  # PyOpenCL's reads would not raise a failed assertion.
        engine.sync(engine.streams)
    with engine.lock:
        # PyOpenCL's array may outlive focl's, so the pool must never hand this block out again.
        block.reusable = False
        engine.shared_memory[block.handle] = allocation
        _admit(stream, allocation)
        if region.pointer is None:
            region.make_pointer()
    # Many libraries refuse an array with an offset, so a view is its sub-buffer where it can be.
    if isinstance(region.view, SubBuffer):
        return ecosystem.make_array(stream.raw, region.view.cl, 0, shape, dtype)
    return ecosystem.make_array(stream.raw, block.buffer, region.start, shape, dtype)


def adopt_array(engine: "Engine", array: ecosystem.RawArray) -> Region:
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ArgumentError("focl needs PyOpenCL arrays in C order, without gaps. Pass a copy.")
    if not array.size:
        return engine.null
    place = _locate(engine, array.base_data)
    with engine.lock:
        allocation = engine.shared_memory.get(place.root.int_ptr)
        if allocation is None or allocation.block is None:
            root = ecosystem.locate(place.root)
            allocation = Allocation(
                engine, Block(place.root, root.nbytes, root.aligned), root.nbytes
            )
            engine.shared_memory[place.root.int_ptr] = allocation
        guest = (
            engine.current.stream
            if array.queue is None
            else engine.queues.adopt(array.queue).stream
        )
        guest.follow([engine.fence_of(event) for event in array.events])
        _admit(guest, allocation)
    return _region_in(allocation, place, array.offset, array.nbytes)


def adopt_buffer(engine: "Engine", buffer: Any) -> Region:
    place = _locate(engine, buffer)
    allocation = engine.shared_memory.get(place.root.int_ptr)
    if allocation is not None and allocation.block is not None:
        return _region_in(allocation, place, 0, place.nbytes)
    return adopt_object(engine, buffer, place.nbytes)


def adopt_object(engine: "Engine", value: Any, nbytes: int = 1) -> Region:
    """An image, or a buffer that focl has not met. Launches that write any such are ordered."""
    check_context(engine, value)
    region = Region(engine.foreign_memory, 0, nbytes, native.handle_bytes(value.int_ptr))
    region.view = value
    return region


def _region_in(
    allocation: Allocation, place: ecosystem.Placement, offset: int, nbytes: int
) -> Region:
    allocation.sliced = True
    region = Region(allocation, place.offset + offset, nbytes)
    region.make_pointer()
    return region


def _locate(engine: "Engine", buffer: Any) -> ecosystem.Placement:
    if not isinstance(buffer, ecosystem.MemoryObject):
        raise ArgumentError("focl needs PyOpenCL arrays in buffers, not shared virtual memory.")
    check_context(engine, buffer)
    return ecosystem.locate(buffer)


def check_context(engine: "Engine", value: Any) -> None:
    if ecosystem.context_of(value) != engine.context.cl:
        raise ArgumentError(
            f"This PyOpenCL object belongs to another context than {engine.device!r}. "
            "Compile on focl.from_pyopencl(its_queue).device, or make it on dev.current_queue.cl."
        )


def _admit(guest: Stream, allocation: Allocation) -> None:
    """From now on, assume that PyOpenCL reads and writes the allocation on `guest`."""
    whole = Region(allocation, 0, allocation.nbytes)
    if guest not in whole.block.guests:
        guest.share()
        guest.follow(guest.conflicts([(whole, True)]))
        whole.block.guests = (*whole.block.guests, guest)
