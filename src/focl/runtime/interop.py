"""Taking over PyOpenCL's queues and arrays."""

import threading
from typing import overload

from focl.driver import discovery, ecosystem
from focl.driver.context import RawQueue
from focl.driver.status import translating
from focl.errors import ArgumentError
from focl.runtime import lifecycle
from focl.runtime.device import Device
from focl.runtime.engine import Engine
from focl.runtime.memory.array import Array, adopt
from focl.runtime.packing import describe
from focl.runtime.queues.queue import Queue

_joining = threading.Lock()


@overload
def from_pyopencl(value: RawQueue) -> Queue: ...
@overload
def from_pyopencl(value: ecosystem.RawArray) -> Array: ...
def from_pyopencl(value: "RawQueue | ecosystem.RawArray") -> Queue | Array:
    """A focl queue or array that shares a PyOpenCL one. Its `.device` has the same context."""
    if isinstance(value, RawQueue):
        return _engine_of(value).queues.adopt(value)
    if not ecosystem.is_array(value):
        raise ArgumentError(
            "from_pyopencl needs a CommandQueue or a pyopencl.array.Array, "
            f"got {describe(value)}. Kernels take buffers and images as they are."
        )
    if value.queue is None:
        raise ArgumentError("from_pyopencl needs an array with a queue. Use .with_queue(queue).")
    return adopt(_engine_of(value.queue), value)


def _engine_of(queue: RawQueue) -> Engine:
    with _joining, translating("Querying a PyOpenCL queue"):
        for engine in list(lifecycle.engines):
            if engine.context.cl == queue.context and engine.info.cl == queue.device:
                return engine
        return Device(discovery.describe(queue.device), queue).engine
