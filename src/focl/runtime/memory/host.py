"""Host data as the bytes that a transfer takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from focl.driver import ecosystem
from focl.errors import ArgumentError, Error
from focl.runtime.memory.conversion import converted
from focl.runtime.memory.datatypes import DType, device_dtype
from focl.runtime.memory.host_memory import await_transfers
from focl.runtime.memory.packing import MismatchError, describe
from focl.runtime.memory.shapes import Shape, same_layout

HostArray = NDArray[Any]
Bytes = NDArray[np.uint8]


def convert(data: Any, dtype: DType | None, operation: str, *, named: bool = False) -> HostArray:
    """`data` in C order and native byte order, once no transfer is writing it.

    Copies only if it has to. Only a dtype that the caller has `named` may drop fractions.
    """
    if type(data) is np.ndarray and data.dtype is dtype and data.flags.c_contiguous:
        await_transfers(data)
        return data
    check_plain(data)
    try:
        await_transfers(data)
        if dtype is None:
            data = np.asarray(data)
            dtype = device_dtype(data.dtype)
        return np.asarray(converted(data, dtype, truncate=named), order="C")
    except MismatchError as mismatch:
        raise mismatch.of(operation) from None
    except Error:
        raise
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ArgumentError(f"Cannot make an array of this data: {error}.") from error


def check_plain(data: Any) -> None:
    if ecosystem.is_array(data):
        raise ArgumentError("This PyOpenCL array is on a device. Use focl.from_pyopencl(array).")
    if hasattr(data, "_mask") and np.count_nonzero(data._mask):
        raise ArgumentError("A device array has no mask. Pass data.filled(value).")


def source(data: Any, shape: Shape, dtype: DType, operation: str) -> HostArray:
    """What to upload into an array. Lists take its dtype, but a NumPy array must have it."""
    if not isinstance(data, np.ndarray):
        data = convert(data, dtype, operation)
    if data.dtype is not dtype or data.shape != shape:
        check_match(data, shape, dtype, operation)
    if type(data) is not np.ndarray:
        check_plain(data)
    return np.asarray(data)


def check_match(other: Any, shape: Shape, dtype: DType, operation: str) -> None:
    """Check that an array, on the host or a device, holds the elements of this shape and dtype."""
    if other.dtype is not dtype and other.dtype.newbyteorder("=") != dtype:
        # NumPy's own conversion pairs fields by position.
        fix = "by name, with array[...] = data" if dtype.names else f'with .astype("{dtype}")'
        raise ArgumentError(
            f"{operation} needs {dtype} elements, got {other.dtype}. Convert them {fix}."
        )
    if other.shape != shape and not same_layout(other.shape, shape):
        raise ArgumentError(f"{operation} needs the shape {shape}, got {other.shape}.")


def check_destination(out: Any, shape: Shape, dtype: DType, operation: str) -> None:
    if not isinstance(out, np.ndarray):
        raise ArgumentError(f"{operation} needs a NumPy array, got {describe(out)}.")
    if not out.flags.writeable:
        raise ArgumentError(f"{operation} needs a writable array, got a read-only one.")
    check_match(out, shape, dtype, operation)


def is_direct(array: HostArray) -> bool:
    """Whether a transfer can use the array's memory as it is."""
    return array.flags.c_contiguous and array.dtype.isnative


def as_bytes(array: HostArray) -> Bytes:
    """The memory of a C-contiguous array."""
    return np.asarray(array).reshape(-1).view(np.uint8)


def contiguous(array: HostArray) -> HostArray:
    return array if is_direct(array) else np.asarray(array, array.dtype.newbyteorder("="), "C")
