"""Driver status codes as focl errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from focl.errors import DeviceError, Error, OutOfMemoryError

_NAMES = {int(code): name for name, code in vars(cl.status_code).items() if name.isupper()}
_OUT_OF_MEMORY = {"MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_HOST_MEMORY", "INVALID_BUFFER_SIZE"}
# What drivers answer once a kernel has faulted, and from then on.
_LOST = {"OUT_OF_RESOURCES", "INVALID_COMMAND_QUEUE", "DEVICE_NOT_AVAILABLE", "UNKNOWN"}


def failure(status: int, operation: str) -> Error:
    """The error for a status other than success."""
    name = _NAMES.get(status, "UNKNOWN")
    message = f"{operation} failed: the driver answered CL_{name} ({status})."
    if name in _OUT_OF_MEMORY:
        return OutOfMemoryError(message)
    if name in _LOST:
        message += (
            " If later calls fail too, the device is lost to this process, most often because a"
            " kernel went out of bounds: run again with FOCL_DEBUG=1."
        )
    return DeviceError(message, code=name)


@contextmanager
def translating(operation: str) -> Iterator[None]:
    """Turn PyOpenCL's exceptions into focl's."""
    try:
        yield
    except cl.Error as error:
        raise failure(error.code, operation) from error
