"""Taking over PyOpenCL's queues and arrays."""

import threading
from typing import overload

from focl.api import selection  # noqa: F401 (It says how devices are pickled.)
from focl.api.array import Array, adopt
from focl.api.device import Device
from focl.api.queue import Queue
from focl.driver import discovery, ecosystem
from focl.driver.context import RawQueue
from focl.driver.status import translating
from focl.errors import ArgumentError
from focl.runtime import lifecycle
from focl.runtime.context import DeviceContext
from focl.runtime.memory.packing import describe

_joining = threading.Lock()


@overload
def from_pyopencl(value: RawQueue) -> Queue: ...
@overload
def from_pyopencl(value: ecosystem.RawArray) -> Array: ...
def from_pyopencl(value: "RawQueue | ecosystem.RawArray") -> Queue | Array:
    """A focl queue or array that shares a PyOpenCL one. Its `.device` defaults to that queue."""
    if isinstance(value, RawQueue):
        return _queue_of(value)
    if not ecosystem.is_array(value):
        raise ArgumentError(
            "from_pyopencl needs a CommandQueue or a pyopencl.array.Array, "
            f"got {describe(value)}. Kernels take buffers and images as they are."
        )
    if value.queue is None:
        raise ArgumentError("from_pyopencl needs an array with a queue. Use .with_queue(queue).")
    return adopt(_queue_of(value.queue).device, value)


def _queue_of(raw: RawQueue) -> Queue:
    with _joining, translating("Querying a PyOpenCL queue"):
        context = _context_of(raw)
        lease = context.queues.lease(context.shared.adopt_queue(raw))
        known = lease.holder and lease.holder()
        if isinstance(known, Queue) and known.device.default_queue is lease.queue:
            return known
        queue = Device(context.info).attach(context, lease)
        vars(queue).setdefault("cl", raw)
        return queue


def _context_of(raw: RawQueue) -> DeviceContext:
    for context in list(lifecycle.contexts):
        if context.driver.cl == raw.context and context.info.cl == raw.device:
            return context
    lifecycle.claim_driver()
    return DeviceContext(discovery.describe(raw.device), raw.context)
