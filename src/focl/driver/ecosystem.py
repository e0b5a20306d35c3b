"""PyOpenCL's own arrays, buffers, images and samplers."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard, cast

import numpy as np
import pyopencl as cl

from focl.driver.context import Buffer, RawContext, RawQueue
from focl.driver.status import translating

if TYPE_CHECKING:
    import pyopencl.array

RawArray: TypeAlias = "pyopencl.array.Array"
MemoryObject: TypeAlias = cl.MemoryObjectHolder
Image: TypeAlias = cl.Image
Sampler: TypeAlias = cl.Sampler

HEADERS = Path(cl.__file__).with_name("cl")
"""PyOpenCL puts this folder on every build's include path."""


def forced_options() -> str:
    """What PyOpenCL adds to the options of every build."""
    return os.environ.get("PYOPENCL_BUILD_OPTIONS", "")


class Placement(NamedTuple):
    """Where a buffer lies in the allocation behind it. Sub-buffers have an offset."""

    root: Buffer
    offset: int
    nbytes: int
    aligned: bool


def locate(buffer: Any) -> Placement:
    with translating("Querying a buffer"):
        parent = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
        flags = buffer.get_info(cl.mem_info.FLAGS)
        return Placement(
            root=buffer if parent is None else parent,
            offset=buffer.get_info(cl.mem_info.OFFSET),
            nbytes=buffer.get_info(cl.mem_info.SIZE),
            aligned=not flags & cl.mem_flags.USE_HOST_PTR,
        )


def context_of(value: Any) -> RawContext:
    with translating("Querying a PyOpenCL object"):
        return cast(RawContext, value.context)


def is_user_event(event: cl.Event) -> bool:
    with translating("Querying an event"):
        return bool(event.get_info(cl.event_info.COMMAND_TYPE) == cl.command_type.USER)


def flush_queue_of(event: cl.Event) -> None:
    """A wait for a command that its queue has not sent to the device may never end."""
    with translating("Flushing a PyOpenCL queue"):
        state = event.get_info(cl.event_info.COMMAND_EXECUTION_STATUS)
        if state == cl.command_execution_status.QUEUED and (queue := event.command_queue):
            queue.flush()


def is_array(value: object) -> TypeGuard[RawArray]:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def make_array(
    queue: RawQueue,
    buffer: Buffer | None,
    offset: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> RawArray:
    import pyopencl.array  # Too slow for `import focl`.

    return pyopencl.array.Array(queue, shape, dtype, data=buffer, offset=offset)
