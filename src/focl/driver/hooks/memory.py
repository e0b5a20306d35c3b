"""What PyOpenCL's constructors and host transfers ask of memory, read from their arguments.

The parameters are named as PyOpenCL's are, because callers may pass them by keyword. Each function
returns None for a call that is not of the usual kind, and may raise `UNUSUAL` for a wrong one.
"""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from focl.driver import steps
from focl.driver.context import RawContext
from focl.driver.hooks.arguments import memory_handle
from focl.driver.patching import construct, unhooked

UNUSUAL = (cl.Error, TypeError, ValueError, AttributeError, BufferError, ArithmeticError)
SHORTAGES = (cl.MemoryError, cl.RuntimeError)
"""What PyOpenCL may raise when the device's memory has run out. See `is_shortage`."""
COPY_HOST_PTR = int(cl.mem_flags.COPY_HOST_PTR)
FLAGS = int(cl.mem_info.FLAGS)
_ACCESS = {0, *(int(getattr(cl.mem_flags, f"{each}_ONLY")) for each in ("READ", "WRITE"))}
_ACCESS.add(int(cl.mem_flags.READ_WRITE))
_BOXES = {cl.mem_object_type.IMAGE2D: 2, cl.mem_object_type.IMAGE3D: 3}
_LAST_BYTES = 64

Bytes = NDArray[np.uint8]


def is_shortage(error: Any) -> bool:
    return isinstance(error, cl.MemoryError) or bool(error.what.is_out_of_memory())


class Span(NamedTuple):
    """A range of a buffer."""

    handle: int
    start: int

    def chunk(self, most: int) -> int:
        return most

    def step(self, uploading: bool, offset: int, host: Bytes) -> steps.Step:
        return steps.buffer_transfer(self.handle, self.start, uploading, offset, host)


class Box(NamedTuple):
    """A box of an image, whose rows have `row` bytes and follow each other on the host."""

    handle: int
    origin: Sequence[int]
    region: Sequence[int]
    row: int

    def chunk(self, most: int) -> int:
        """The bytes of a part that is a box too, up to `most`. It is 0 if there is none."""
        rows, (_, height, depth) = most // self.row, self.region
        if rows >= height:
            rows -= rows % height
        elif depth > 1:
            rows = next((count for count in range(rows, rows // 8, -1) if not height % count), 0)
        return rows * self.row

    def step(self, uploading: bool, offset: int, host: Bytes) -> steps.Step:
        (x, y, z), (width, height, _) = self.origin, self.region
        slices, rows = divmod(offset // self.row, height)
        count = host.size // self.row
        region = width, min(count, height), max(count // height, 1)
        return steps.ImageTransfer(self.handle, (x, y + rows, z + slices), region, host, uploading)


class MemoryRequest(NamedTuple):
    """A buffer or an image in the device's own memory."""

    context: RawContext
    kind: Hashable
    create: Callable[[], Any]
    """Makes one without contents."""
    nbytes: int
    host: Bytes | None
    is_buffer: bool = False


def buffer_request(
    context: Any, flags: Any, size: Any = 0, hostbuf: Any = None, *, properties: Any = None
) -> MemoryRequest | None:
    access, size = operator.index(flags) & ~COPY_HOST_PTR, operator.index(size)
    host = None if hostbuf is None else host_bytes(hostbuf)
    if host is not None:
        if not 0 <= size <= host.size:
            return None
        size, host = size or host.size, host[: size or None]
    if access not in _ACCESS or (access == flags) != (host is None) or properties:
        return None
    create = partial(construct, "Buffer", context, access, size)
    return MemoryRequest(context, (size, access), create, size, host, is_buffer=True)


def allocator_of(queue: Any, mem_flags: Any = cl.mem_flags.READ_WRITE) -> tuple[RawContext, int]:
    """The context and the flags of an allocator, which is given a queue or a context."""
    return getattr(queue, "context", queue), int(mem_flags)


def image_request(
    context: Any,
    flags: Any,
    format: Any,
    shape: Any = None,
    pitches: Any = None,
    hostbuf: Any = None,
    is_array: Any = False,
    buffer: Any = None,
    *,
    desc: Any = None,
    _through_create_image: bool = False,
) -> MemoryRequest | None:
    access = operator.index(flags) & ~COPY_HOST_PTR
    if access not in _ACCESS or (access == flags) != (hostbuf is None):
        return None
    if is_array or buffer is not None or desc is not None:
        return None
    shape = tuple(map(operator.index, hostbuf.shape if shape is None else shape))
    nbytes = format.itemsize * math.prod(shape)
    host = None if hostbuf is None else host_bytes(hostbuf)
    gapless = (format.itemsize * shape[0], format.itemsize * math.prod(shape[:2]))[: len(shape) - 1]
    has_gaps = pitches is not None and (host is None or tuple(pitches) != gapless)
    if len(shape) not in (2, 3) or has_gaps or (host is not None and host.size != nbytes):
        return None
    kind = shape, access, format.channel_order, format.channel_data_type
    blank = partial(construct, "Image", context, access, format, shape, _through_create_image=True)
    return MemoryRequest(context, kind, blank, nbytes, host)


def whole(memory: Any) -> Span | Box:
    if not isinstance(memory, cl.Image):
        return Span(memory_handle(memory), 0)
    width, height, depth = _extents(memory)
    return Box(
        memory_handle(memory), (0, 0, 0), (width, height, depth), width * memory.element_size
    )


def another_handle(handle: int) -> Any:
    """A new `Buffer` or `Image` object for the same memory."""
    return cl.MemoryObject.from_int_ptr(handle)


class HostTransfer(NamedTuple):
    """A blocking read or write."""

    hostbuf: Any
    host: Bytes
    place: Span | Box
    wait_for: Any
    last_part: tuple[Any, ...]
    """The arguments, after the memory object, of a call that moves the last few bytes again."""


def buffer_transfer(
    mem: Any,
    hostbuf: Any,
    offset: Any = 0,
    wait_for: Any = None,
    is_blocking: Any = True,
    **named: Any,
) -> HostTransfer | None:
    """`named` may hold the offset, under the name that it has for a read or for a write."""
    (offset,) = map(operator.index, named.values() or [offset])
    host = host_bytes(hostbuf)
    is_plain = mem.type == cl.mem_object_type.BUFFER and mem.flags & ~COPY_HOST_PTR in _ACCESS
    if is_blocking is not True or not is_plain or not 0 <= offset <= mem.size - host.size:
        return None
    last = host[-_LAST_BYTES:]
    place = Span(memory_handle(mem), offset)
    return HostTransfer(hostbuf, host, place, wait_for, (last, offset + host.size - last.size))


def image_transfer(
    mem: Any,
    origin: Any,
    region: Any,
    hostbuf: Any,
    row_pitch: Any = 0,
    slice_pitch: Any = 0,
    wait_for: Any = None,
    is_blocking: Any = True,
) -> HostTransfer | None:
    if (
        is_blocking is not True
        or mem.type not in _BOXES
        or mem.flags & ~COPY_HOST_PTR not in _ACCESS
    ):
        return None
    origin = (*map(operator.index, origin), *[0] * (3 - len(origin)))
    region = (*map(operator.index, region), *[1] * (3 - len(region)))
    axes = list(zip(origin, region, _extents(mem), strict=True))
    host, row = host_bytes(hostbuf), region[0] * mem.element_size
    has_gaps = row_pitch not in (0, row) or slice_pitch not in (
        0,
        row * region[1] * (axes[2][2] > 1),
    )
    is_inside = all(0 <= start < start + count <= extent for start, count, extent in axes)
    if has_gaps or not is_inside or host.size != row * region[1] * region[2]:
        return None
    last_row = origin[0], origin[1] + region[1] - 1, origin[2] + region[2] - 1
    place = Box(memory_handle(mem), origin, region, row)
    return HostTransfer(hostbuf, host, place, wait_for, (last_row, (region[0], 1, 1), host[-row:]))


def _extents(image: Any) -> tuple[int, int, int]:
    return image.width, image.height, image.depth or 1


def host_bytes(hostbuf: Any) -> Bytes:
    """The memory of anything that PyOpenCL takes for host data, in the order that it lies in."""
    if not isinstance(hostbuf, np.ndarray):
        return np.frombuffer(hostbuf, np.uint8)
    if not hostbuf.flags.forc:
        raise BufferError
    return np.asarray(hostbuf).ravel("K").view(np.uint8)


class StagedEvent(cl.NannyEvent):
    """That of a transfer's last part, made to stand for all of it."""

    __slots__ = ()

    @classmethod
    def adopt(cls, last: Any, first: cl.Event, hostbuf: Any) -> None:
        last.__class__ = cls
        vars(last).update(first=first, ward=hostbuf)

    def get_profiling_info(self, param: Any) -> Any:
        if param > cl.profiling_info.START:
            return super().get_profiling_info(param)
        # The first is a marker, and the transfer started when that was reached.
        is_start = param == cl.profiling_info.START
        return vars(self)["first"].get_profiling_info(cl.profiling_info.END if is_start else param)

    def get_ward(self) -> Any:
        return vars(self)["ward"]


def marker(queue: Any, wait_for: Any) -> cl.Event:
    event: cl.Event = unhooked("_enqueue_marker_with_wait_list")(queue, wait_for)
    return event
