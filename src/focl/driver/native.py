"""The OpenCL calls that PyOpenCL cannot make cheaply: above all, an enqueue with no event."""

import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import cffi
import pyopencl as cl

from focl.driver.status import failure

ffi = cffi.FFI()
ffi.cdef("""
typedef uintptr_t handle;  /* as PyOpenCL's int_ptr gives it */
typedef void *event;
void *clCreateKernel(handle, char *, int *);
int clReleaseKernel(void *);
int clGetKernelInfo(handle, unsigned, size_t, void *, size_t *);
int clGetKernelArgInfo(handle, unsigned, unsigned, size_t, void *, size_t *);
int clGetKernelWorkGroupInfo(handle, handle, unsigned, size_t, void *, size_t *);
int clSetKernelArg(handle, unsigned, size_t, void *);
int clEnqueueNDRangeKernel(handle, handle, unsigned, size_t *, size_t *, size_t *,
                           unsigned, event *, event *);
int clEnqueueReadBuffer(handle, handle, unsigned, size_t, size_t, void *,
                        unsigned, event *, event *);
int clEnqueueWriteBuffer(handle, handle, unsigned, size_t, size_t, void *,
                         unsigned, event *, event *);
int clEnqueueReadImage(handle, handle, unsigned, size_t *, size_t *, size_t, size_t, void *,
                       unsigned, event *, event *);
int clEnqueueWriteImage(handle, handle, unsigned, size_t *, size_t *, size_t, size_t, void *,
                        unsigned, event *, event *);
int clEnqueueCopyBuffer(handle, handle, handle, size_t, size_t, size_t, unsigned, event *, event *);
int clEnqueueCopyBufferToImage(handle, handle, handle, size_t, size_t *, size_t *,
                               unsigned, event *, event *);
int clEnqueueCopyImageToBuffer(handle, handle, handle, size_t *, size_t *, size_t,
                               unsigned, event *, event *);
int clEnqueueFillBuffer(handle, handle, void *, size_t, size_t, size_t, unsigned, event *, event *);
int clEnqueueMigrateMemObjects(handle, unsigned, handle *, uint64_t, unsigned, event *, event *);
int clEnqueueMarkerWithWaitList(handle, unsigned, event *, event *);
int clEnqueueBarrierWithWaitList(handle, unsigned, event *, event *);
int clFlush(handle);
int clFinish(handle);
event clCreateUserEvent(handle, int *);
int clSetUserEventStatus(event, int);
int clWaitForEvents(unsigned, event *);
int clGetEventInfo(event, unsigned, size_t, int *, size_t *);
int clRetainEvent(event);
int clReleaseEvent(event);
""")


def loader_path() -> str:
    """The ICD loader that PyOpenCL uses. A handle is only valid in the loader that made it."""
    if sys.platform != "win32":
        return str(cl._cl.__file__)  # A POSIX lookup reaches the libraries that this one links to.
    bundled = Path(cl.__file__).parent.with_name("pyopencl.libs").glob("[Oo]pen[Cc][Ll]*.dll")
    return str(next(bundled, "OpenCL.dll"))


lib: Any = ffi.dlopen(loader_path())
NULL = ffi.NULL

Pointer: TypeAlias = Any
EventHandle: TypeAlias = Any
"""A `cl_event` that is released with its last reference."""

_EVENT_OUT, _STATUS_OUT = ffi.typeof("event[1]"), ffi.typeof("int[1]")
_SIZES, _HANDLE = ffi.typeof("size_t[]"), ffi.typeof("handle")
_EXECUTION_STATUS = int(cl.event_info.COMMAND_EXECUTION_STATUS)
_CONTENT_UNDEFINED = int(cl.mem_migration_flags.CONTENT_UNDEFINED)
_QUEUED, _SUBMIT, _START, _END = range(cl.profiling_info.QUEUED, cl.profiling_info.END + 1)


def check(status: int, operation: str) -> None:
    if status:
        raise failure(status, operation)


def event_from(
    enqueue: Callable[..., int],
    queue: int,
    operation: str,
    waits: Sequence[EventHandle] = (),
    arguments: Sequence[object] = (),
) -> EventHandle:
    out = ffi.new(_EVENT_OUT)
    if status := enqueue(queue, len(waits), waits or NULL, out, *arguments):
        raise failure(status, operation)
    return ffi.gc(out[0], lib.clReleaseEvent)


def address_of(host: Any) -> int:
    return int(ffi.cast(_HANDLE, ffi.from_buffer(host)))


def migrate(queue: int, buffer: int) -> None:
    """Make a driver that allocates at first use allocate now."""
    status = lib.clEnqueueMigrateMemObjects(queue, 1, [buffer], _CONTENT_UNDEFINED, 0, NULL, NULL)
    check(status, "Reserving device memory")


def marker(queue: int) -> EventHandle:
    """An event that completes after everything now in the queue."""
    event = event_from(lib.clEnqueueMarkerWithWaitList, queue, "Recording an event")
    flush(queue)
    return event


def barrier(queue: int, waits: Sequence[EventHandle]) -> None:
    """Hold later commands until `waits` complete or, if there are none, all earlier commands."""
    status = lib.clEnqueueBarrierWithWaitList(queue, len(waits), waits or NULL, NULL)
    check(status, "Enqueueing a barrier")


def flush(queue: int) -> None:
    check(lib.clFlush(queue), "Flushing a queue")


def finish(queue: int) -> None:
    check(lib.clFinish(queue), "Waiting for a queue")


def wait(event: EventHandle) -> None:
    """Deaf to Ctrl-C, so only for focl's own threads. Others poll."""
    check(lib.clWaitForEvents(1, [event]), "Waiting for a command")


def is_complete(event: EventHandle) -> bool:
    """Raises if the command has failed."""
    state = ffi.new(_STATUS_OUT)
    if status := lib.clGetEventInfo(event, _EXECUTION_STATUS, 4, state, NULL):
        raise failure(status, "Querying an event")
    if state[0] < 0:
        raise failure(state[0], "A command on the device")
    return not state[0]


def is_pending(event: EventHandle) -> bool:
    """Whether the command may still run. Never raises."""
    state = ffi.new(_STATUS_OUT)
    return bool(lib.clGetEventInfo(event, _EXECUTION_STATUS, 4, state, NULL) or state[0] > 0)


def user_event(context: int) -> EventHandle:
    status = ffi.new(_STATUS_OUT)
    event = lib.clCreateUserEvent(context, status)
    check(status[0], "Creating a user event")
    return ffi.gc(event, lib.clReleaseEvent)


def complete(event: EventHandle) -> None:
    # Worth a second try, as nothing else can release the queues that wait.
    status = lib.clSetUserEventStatus(event, 0) and lib.clSetUserEventStatus(event, 0)
    check(status, "Completing a user event")


def from_pyopencl(event: cl.Event) -> EventHandle:
    handle = ffi.cast("event", event.int_ptr)
    check(lib.clRetainEvent(handle), "Retaining an event")
    return ffi.gc(handle, lib.clReleaseEvent)


def to_pyopencl(event: EventHandle) -> cl.Event:
    return cl.Event.from_int_ptr(int(ffi.cast(_HANDLE, event)))


def handle_bytes(handle: int) -> bytes:
    """A memory object or sampler as `clSetKernelArg` takes it."""
    return struct.pack("P", handle)


class OwnedHandle(bytes):
    """A PyOpenCL object as the bytes of an argument, which keep it alive."""

    owner: Any

    def __new__(cls, owner: Any) -> "OwnedHandle":
        self = super().__new__(cls, handle_bytes(owner.int_ptr))
        self.owner = owner
        return self


def sizes(extents: Sequence[int] | None) -> Pointer:
    return NULL if extents is None else ffi.new(_SIZES, extents)


class EventSlot:
    """Receives the event of a step, without allocating. It serves one thread at a time."""

    def __init__(self) -> None:
        self.out = ffi.new(_EVENT_OUT)
        self._handle = ffi.cast("handle *", self.out)

    def take(self) -> cl.Event:
        return cl.Event.from_int_ptr(self._handle[0], False)


def timestamps(first: Any, last: Any, tick: float) -> tuple[int, ...] | None:
    """When `first` was queued, submitted and started, and `last` ended; None before that.

    They are PyOpenCL's events, whose queries cost a tenth of cffi's. The times are nanoseconds, of
    which the driver's unit has `tick`. Zeros stand for a failure.
    """
    try:
        # NVIDIA's driver answers with junk, not an error, if a command has not finished.
        if last.get_info(_EXECUTION_STATUS) > 0:
            return None
        stamp = first.get_profiling_info
        times = stamp(_QUEUED), stamp(_SUBMIT), stamp(_START), last.get_profiling_info(_END)
    except cl.Error:
        return 0, 0, 0, 0
    return times if tick == 1 else tuple(round(time * tick) for time in times)
