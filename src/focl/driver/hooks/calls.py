"""What each of PyOpenCL's enqueue functions does, read from its arguments.

The parameters here are named as PyOpenCL's are, because callers may pass them by keyword.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyopencl as cl

from focl.driver.patching import unhooked
from focl.units import format_bytes

Kind = Literal["write", "read", "copy", "fill", "map"]
Shape = tuple[int, ...]


class Transfer(NamedTuple):
    kind: Kind
    name: str
    nbytes: int
    host: Any = None
    """The host memory, if all of it goes to or from a buffer."""
    blocks: bool = False


class LaunchRequest(NamedTuple):
    """The arguments of `enqueue_nd_range_kernel`."""

    queue: Any
    kernel: Any
    global_work_size: Any
    local_work_size: Any
    global_work_offset: Any = None
    wait_for: Any = None
    g_times_l: Any = False
    allow_empty_ndrange: Any = False

    def geometry(self) -> tuple[Shape, Shape, Shape | None]:
        """The offset, the size and the work-group. A wrong one raises `TypeError`."""
        size, local, offset = map(_extents, self[2:5])
        if not size or len(size) > 3:
            raise TypeError
        if local and self.g_times_l:
            # The size counts groups, and the shorter of the two is filled up with ones.
            size += (1,) * (len(local) - len(size))
            local += (1,) * (len(size) - len(local))
            size = tuple(map(operator.mul, size, local))
            offset = offset and tuple(map(operator.mul, offset, local))
        if any(each is not None and len(each) != len(size) for each in (local, offset)):
            raise TypeError
        return offset or (0,) * len(size), size, local


def _extents(given: Any) -> Shape | None:
    if given is not None and iter(given) is given:  # Reading it would leave nothing for PyOpenCL.
        raise TypeError
    return None if given is None else tuple(map(operator.index, given))


def barrier(queue: Any, wait_for: Any) -> None:
    unhooked("_enqueue_barrier_with_wait_list")(queue, wait_for)


def _buffer(kind: Kind, buffer: Any, nbytes: int) -> Transfer:
    # PyOpenCL's memory has no names, and its size is the best hint of which array is meant.
    return Transfer(kind, f"buffer of {format_bytes(buffer.size)}", int(nbytes))


def _image(kind: Kind, image: Any, region: Shape) -> Transfer:
    pixel = image.get_image_info(cl.image_info.ELEMENT_SIZE)
    return Transfer(kind, f"image of {format_bytes(image.size)}", pixel * _volume(region))


def _shared(kind: Kind, nbytes: int | None, *pointers: Any) -> Transfer:
    sizes = [pointer.size for pointer in pointers if pointer.size is not None]
    return Transfer(kind, "shared memory", min(sizes, default=0) if nbytes is None else int(nbytes))


def _volume(region: Shape) -> int:
    return int(math.prod(region))


def _host_bytes(hostbuf: Any) -> int:
    # NumPy refuses a memoryview of some dtypes, such as dates.
    return (hostbuf if isinstance(hostbuf, np.ndarray) else memoryview(hostbuf)).nbytes


def _copy_buffer(queue: Any, src: Any, dst: Any, byte_count: int = -1, *_: Any, **__: Any) -> Any:
    return _buffer("copy", dst, min(src.size, dst.size) if byte_count < 0 else byte_count)


def _copy_shared(
    queue: Any, is_blocking: bool, dst: Any, src: Any, wait_for: Any = None, byte_count: Any = None
) -> Transfer:
    # PyOpenCL wraps host arrays in SVM objects to copy to or from its allocations.
    to_host, from_host = isinstance(dst, cl.SVM), isinstance(src, cl.SVM)
    kind: Kind = "copy" if to_host == from_host else "read" if to_host else "write"
    return _shared(kind, byte_count, dst, src)


def _host_transfers(kind: Kind) -> dict[str, Callable[..., Transfer]]:
    def whole(queue: Any, mem: Any, hostbuf: Any, *rest: Any, **named: Any) -> Transfer:
        blocks = rest[2] if rest[2:] else named.get("is_blocking", True)
        return _buffer(kind, mem, _host_bytes(hostbuf))._replace(host=hostbuf, blocks=bool(blocks))

    return {
        f"_enqueue_{kind}_buffer": whole,
        f"_enqueue_{kind}_buffer_rect": (
            lambda queue, mem, hostbuf, buffer_origin, host_origin, region, *_, **__: _buffer(
                kind, mem, _volume(region)
            )
        ),
        f"_enqueue_{kind}_image": lambda queue, mem, origin, region, *_, **__: _image(
            kind, mem, region
        ),
    }


TRANSFERS: dict[str, Callable[..., Transfer]] = {
    **_host_transfers("write"),
    **_host_transfers("read"),
    "_enqueue_copy_buffer": _copy_buffer,
    "_enqueue_copy_buffer_rect": lambda queue, src, dst, src_origin, dst_origin, region, *_, **__: (
        _buffer("copy", dst, _volume(region))
    ),
    "_enqueue_copy_image": lambda queue, src, dest, src_origin, dest_origin, region, *_, **__: (
        _image("copy", dest, region)
    ),
    "_enqueue_copy_image_to_buffer": lambda queue, src, dest, origin, region, *_, **__: _image(
        "copy", src, region
    ),
    "_enqueue_copy_buffer_to_image": lambda queue, src, dest, offset, origin, region, *_, **__: (
        _image("copy", dest, region)
    ),
    "_enqueue_fill_buffer": lambda queue, mem, pattern, offset, size, *_, **__: _buffer(
        "fill", mem, size
    ),
    "enqueue_fill_image": lambda queue, mem, color, origin, region, *_, **__: _image(
        "fill", mem, region
    ),
    "enqueue_map_buffer": lambda queue, buf, flags, offset, shape, dtype, *_, **__: _buffer(
        "map", buf, int(np.prod(shape)) * np.dtype(dtype).itemsize
    ),
    "enqueue_map_image": lambda queue, img, flags, origin, region, *_, **__: _image(
        "map", img, region
    ),
    "_enqueue_svm_memcpy": _copy_shared,
    "_enqueue_svm_memfill": lambda queue, dst, pattern, byte_count=None, *_, **__: _shared(
        "fill", byte_count, dst
    ),
    "_enqueue_svm_map": lambda queue, is_blocking, flags, svm, wait_for=None, size=None: _shared(
        "map", size, svm
    ),
}
