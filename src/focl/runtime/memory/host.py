"""Host data as the bytes that a transfer takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from focl.driver import ecosystem
from focl.errors import ArgumentError, Error
from focl.runtime.datatypes import DType, device_dtype
from focl.runtime.memory.shapes import Shape, same_layout
from focl.runtime.packing import describe

HostArray = NDArray[Any]
Bytes = NDArray[np.uint8]


def convert(data: Any, dtype: DType | None = None) -> HostArray:
    """`data` in C order and native byte order. Copies only if it has to."""
    if type(data) is np.ndarray and data.dtype is dtype and data.flags.c_contiguous:
        return data
    if ecosystem.is_array(data):
        raise ArgumentError("This PyOpenCL array is on a device. Use focl.from_pyopencl(array).")
    if hasattr(data, "_mask") and np.count_nonzero(data._mask):
        raise ArgumentError("A device array has no mask. Pass data.filled(value).")
    try:
        if dtype is None:
            data = np.asarray(data)
            dtype = device_dtype(data.dtype)
        return np.asarray(data, dtype, order="C")
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"Cannot make an array of this data: {error}.") from error


def source(data: Any, shape: Shape, dtype: DType, operation: str) -> HostArray:
    """What to upload into an array. Lists take its dtype, but a NumPy array must have it."""
    if not isinstance(data, np.ndarray):
        data = convert(data, dtype)
    if data.dtype is not dtype or data.shape != shape:
        check_match(data, shape, dtype, operation)
    return convert(data, dtype)


def broadcast(data: Any, shape: Shape, dtype: DType) -> HostArray:
    """`data` as NumPy would assign it, unless it would change kind, as from float to int."""
    if isinstance(data, np.ndarray) and not np.can_cast(data.dtype, dtype, "same_kind"):
        check_match(data, shape, dtype, "The assignment")
    data = convert(data, dtype)
    try:
        return np.broadcast_to(data, shape)
    except ValueError:
        raise ArgumentError(f"The assignment needs the shape {shape}, got {data.shape}.") from None


def check_match(other: Any, shape: Shape, dtype: DType, operation: str) -> None:
    """Check that an array, on the host or a device, holds the elements of this shape and dtype."""
    if other.dtype is not dtype and other.dtype.newbyteorder("=") != dtype:
        raise ArgumentError(
            f"{operation} needs {dtype} elements, got {other.dtype}. "
            f"Convert them on the host with .astype({spell(dtype)})."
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


def spell(dtype: DType) -> str:
    return "array.dtype" if dtype.names else f'"{dtype}"'
