"""Python values as the numbers and bytes of OpenCL C types."""

import math
import operator
import struct
from collections.abc import Mapping
from numbers import Complex, Real
from typing import Any

import numpy as np

from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import BOOL, SCALARS, DType, is_union, layout_difference, overlap


class MismatchError(ArgumentError):
    """A value does not fit a type. The text goes on from the name of what needed it."""

    def of(self, subject: str) -> ArgumentError:
        return ArgumentError(f"{subject} {self}")


def _bounds(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "f":
        return -float(np.finfo(dtype).max), float(np.finfo(dtype).max)
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


BOUNDS = {dtype: _bounds(dtype) for dtype in (*SCALARS.values(), BOOL)}


def to_number(value: Any, dtype: DType) -> float:
    """A Python number that `dtype` holds with no loss but rounding."""
    low, high = BOUNDS[dtype]
    if isinstance(value, (np.generic, np.ndarray)) and not value.ndim:
        value = value.item()
    if (
        type(value) is int or (type(value) is float and dtype.kind == "f")
    ) and low <= value <= high:
        return float(value) if dtype.kind == "f" else value
    if dtype.kind != "f":
        if isinstance(value, float):
            raise MismatchError(f"needs an integer, got the float {value}. Use int() or round().")
        if not isinstance(value, int):
            raise MismatchError(f"needs an integer, got {describe(value)}.")
        number: float = operator.index(value)
    elif not isinstance(value, float | int | Real):
        raise MismatchError(f"needs a real number, got {describe(value)}.")
    elif _rounds_into(value, high, dtype):
        return float(value)
    else:
        number = math.inf
    if not low <= number <= high:
        shown = value if abs(value) < 1e308 else "a number beyond 1e308"
        raise MismatchError(
            f"needs a value that fits {dtype}, from {low} to {high}; got {shown}. Use a wider type."
        )
    return number


def _rounds_into(value: Any, largest: float, dtype: DType) -> bool:
    size = abs(value)
    if not largest < size < math.inf:
        return True
    # 3.4028235e38, as FLT_MAX is usually written, lies a little above it.
    return bool(size < largest * (1 + float(np.finfo(dtype).eps) / 4) < math.inf)


def pack(value: Any, dtype: DType, lanes: int = 1) -> bytes:
    """The bytes of one element: from a number, a sequence, a dict of fields or a NumPy record."""
    if dtype in BOUNDS:
        return struct.pack(dtype.char, to_number(value, dtype))
    if dtype.kind == "c" and not isinstance(value, Complex | np.ndarray | np.bool_ | tuple | list):
        raise MismatchError(f"needs a complex number, got {describe(value)}.")
    if not dtype.itemsize and isinstance(value, np.void):  # Only the driver knows the size.
        return value.tobytes()
    element = np.zeros((), [("value", dtype)])
    _assign(element["value"], value, lanes)
    return element.tobytes()


def _assign(target: Any, value: Any, lanes: int = 1) -> None:
    dtype = target.dtype
    if isinstance(value, np.ndarray | np.void) and value.dtype.kind == "V" and value.size == 1:
        wanted = np.dtype((dtype, target.shape)) if target.ndim else dtype
        record = np.asarray(value, value.dtype.newbyteorder("="))
        if difference := layout_difference(record.dtype, wanted):
            raise MismatchError(f"got a record whose dtype {difference}.")
        target[...] = np.frombuffer(record.tobytes(), dtype).reshape(target.shape)
    elif target.ndim:
        parts = [target[index, ...] for index in range(len(target))]
        padded = lanes == 3 and not (hasattr(value, "__len__") and np.size(value) == 4)
        _assign_parts(parts[:3] if padded else parts, value)
    elif is_union(dtype):
        _assign_member(target, value)
    elif dtype.names:
        if not set(dtype.names).isdisjoint(getattr(value, "_fields", ())):
            value = value._asdict()  # A named tuple.
        if isinstance(value, Mapping):
            if value.keys() != set(dtype.names):
                raise MismatchError(f"needs the fields {list(dtype.names)}, got {list(value)}.")
            value = [value[name] for name in dtype.names]
        _assign_parts([target[name] for name in dtype.names], value)
    elif dtype.kind == "c":
        _assign_parts([target.real, target.imag], complex(value) if _is_real(value) else value)
    elif dtype in BOUNDS:
        target[...] = to_number(value, dtype)
    elif dtype.kind == "S" and isinstance(value, str | bytes) and len(value) <= dtype.itemsize:
        target[...] = value
    elif not (_is_real(value) and value == 0):
        raise MismatchError(f"needs a NumPy record of {dtype.itemsize} bytes, got {value!r}.")


def _assign_member(union: Any, value: Any) -> None:
    names = union.dtype.names
    if isinstance(value, Mapping) and value and value.keys() <= set(names):
        spans = [(union.dtype.fields[name][1], union.dtype[name].itemsize) for name in value]
        if not overlap(spans):
            for name, member in value.items():
                _assign(union[name], member)
            return
    elif _is_real(value) and value == 0:
        return
    raise MismatchError(
        f"is a union, and needs a dict that names one of {list(names)}, or a record of its own "
        f"dtype; got {value!r}."
    )


def _assign_parts(parts: list[Any], value: Any) -> None:
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim else value[()]
    if _is_real(value):
        value = [value] * len(parts)
    elif isinstance(value, Complex):
        value = [value.real, value.imag]
    if not isinstance(value, list | tuple) or len(value) != len(parts):
        got = f"{len(value)}" if isinstance(value, list | tuple) else describe(value)
        raise MismatchError(f"needs {len(parts)} values, got {got}.")
    for part, each in zip(parts, value, strict=True):
        _assign(part, each)


def _is_real(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "a NumPy array"
    return "None" if value is None else f"an object of type {type(value).__name__}"
