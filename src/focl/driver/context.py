"""An OpenCL context of one device, and the queues and memory made in it."""

import functools
from typing import Any, TypeAlias, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from focl.driver import native, steps
from focl.driver.discovery import DeviceInfo
from focl.driver.patching import construct, unhooked
from focl.driver.polling import SPIN_ON_CPU, SPIN_ON_GPU, poll
from focl.driver.status import translating
from focl.errors import DeviceError, OutOfMemoryError

Buffer: TypeAlias = cl.Buffer
RawQueue: TypeAlias = cl.CommandQueue
RawContext: TypeAlias = cl.Context
RawDevice: TypeAlias = cl.Device
RawEvent: TypeAlias = cl.Event

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class Context:
    def __init__(self, info: DeviceInfo, existing: RawContext | None = None) -> None:
        self.info = info
        self.spin = SPIN_ON_CPU if info.type == "cpu" else SPIN_ON_GPU
        with translating(f"Opening {info.name}"):
            self.cl = existing or cl.Context([info.cl])
        # focl's own errands, which must not wait behind the user's commands.
        self.errands = self.queue(timed=False)

    def queue(self, *, out_of_order: bool = False, timed: bool = True) -> RawQueue:
        """Timing costs a launch nothing until an event is asked for, but slows small transfers."""
        properties: Any = _PROFILING * timed | _OUT_OF_ORDER * out_of_order
        with translating("Creating a queue"):
            return cast(RawQueue, construct("CommandQueue", self.cl, self.info.cl, properties))

    @functools.cached_property
    def stopwatch(self) -> RawQueue:
        """An idle queue, whose markers tell the device's time."""
        return self.queue()

    def run_errand(self, step: steps.Step, operation: str) -> None:
        """Run one step beside the user's commands, and wait for it."""
        event = steps.run_with_event(step, self.errands.int_ptr, operation)
        native.flush(self.errands.int_ptr)
        poll(event, spin=self.spin)

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer whose memory exists: running out shows here, not at first use."""
        try:
            with translating("Allocating device memory"):
                buffer: Buffer = construct("Buffer", self.cl, cl.mem_flags.READ_WRITE, nbytes)
            if self.info.discrete:
                native.migrate(self.errands.int_ptr, buffer.int_ptr)
                poll(native.marker(self.errands.int_ptr), spin=self.spin)
        except DeviceError as error:
            if error.code == "OUT_OF_RESOURCES":  # The specification allows either code.
                raise OutOfMemoryError(str(error)) from error
            raise
        return buffer

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Page-locked host memory, which lives as long as the array and its views."""
        with translating("Allocating pinned memory"):
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            buffer = construct("Buffer", self.cl, flags, nbytes)
            access: Any = cl.map_flags.READ | cl.map_flags.WRITE
            map_buffer = unhooked("enqueue_map_buffer")
            mapped = map_buffer(self.errands, buffer, access, 0, (nbytes,), np.dtype("u1"))
        return cast(NDArray[np.uint8], mapped[0])


class SubBuffer:
    __slots__ = ("cl", "nbytes", "pointer")

    def __init__(self, buffer: Buffer, start: int, nbytes: int) -> None:
        with translating("Creating a view"):
            # A handle of its own, as PyOpenCL's pooled buffers have no `get_sub_region`.
            parent = cast(Buffer, Buffer.from_int_ptr(buffer.int_ptr))
            self.cl = parent.get_sub_region(start, nbytes)
        self.nbytes = nbytes
        self.pointer = native.handle_bytes(self.cl.int_ptr)


def is_pinned(host: Any) -> bool:
    while isinstance(host, np.ndarray):
        host = host.base
    return isinstance(host, cl.MemoryMap)


def another_handle(queue: RawQueue) -> RawQueue:
    """A new Python object for the same queue."""
    return RawQueue.from_int_ptr(queue.int_ptr)


def is_out_of_order(queue: RawQueue) -> bool:
    return bool(queue.properties & _OUT_OF_ORDER)


def has_timestamps(queue: RawQueue) -> bool:
    return bool(queue.properties & _PROFILING)
