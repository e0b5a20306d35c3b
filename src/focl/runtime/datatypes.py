"""OpenCL C types as NumPy dtypes, and Python values as those types."""

import math
import operator
import struct
from collections.abc import Mapping
from numbers import Complex, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from focl.errors import ArgumentError

DType: TypeAlias = np.dtype[Any]

SCALARS: dict[str, DType] = {
    name: np.dtype(code)
    for name, code in {
        "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
        "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
    }.items()
}  # fmt: skip
_BOOL = np.dtype(bool)
_STORABLE = {dtype: dtype for dtype in (*SCALARS.values(), _BOOL, np.dtype("c8"), np.dtype("c16"))}
_BY_NAME = {dtype.name: dtype for dtype in _STORABLE}


class CType(NamedTuple):
    """A type as the compiler lays it out. A vector's dtype is a subarray, of 4 for 3 lanes."""

    dtype: DType
    lanes: int = 1

    @property
    def opaque(self) -> bool:
        """Only the size is known, or with `void` not even that."""
        return self.dtype.kind == "V" and not self.dtype.names and not self.dtype.shape


BUILT_IN: dict[str, CType] = {name: CType(dtype) for name, dtype in SCALARS.items()}
BUILT_IN |= {
    f"{name}{lanes}": CType(np.dtype((dtype, (4 if lanes == 3 else lanes,))), lanes)
    for name, dtype in SCALARS.items()
    for lanes in (2, 3, 4, 8, 16)
}
BUILT_IN |= {"bool": CType(_BOOL), "signed char": BUILT_IN["char"]}
VOID = CType(np.dtype("V0"))


def built_in(name: str) -> CType | None:
    return VOID if name == "void" else BUILT_IN.get(name.replace("unsigned ", "u"))


class MismatchError(ArgumentError):
    """A value does not fit a type. The text goes on from the name of what needed it."""

    def of(self, subject: str) -> ArgumentError:
        return ArgumentError(f"{subject} {self}")


def device_dtype(spelling: DTypeLike) -> DType:
    """The dtype in native byte order, if a device can hold it."""
    if type(spelling) is str and spelling in _BY_NAME:
        return _BY_NAME[spelling]
    try:
        dtype = np.dtype(spelling)
    except (TypeError, ValueError):
        raise ArgumentError(f'{spelling!r} is no dtype. Use one such as "float32".') from None
    if known := _STORABLE.get(dtype):
        return known
    dtype = dtype.newbyteorder("=")
    if not dtype.itemsize or not _is_storable(dtype):
        raise ArgumentError(
            f"OpenCL has no type for {dtype}. Convert the data to integers or floats of up to "
            "64 bits, complex numbers, bools, or a structured dtype of those."
        )
    return _STORABLE.get(dtype, dtype)


def _is_storable(dtype: DType) -> bool:
    base = dtype.base
    if base.names:
        return all(_is_storable(base[name]) or base[name].kind == "S" for name in base.names)
    return base in _STORABLE or base.kind == "V"


def layout_difference(given: DType, wanted: DType) -> str | None:
    """Why elements of `given` cannot be read as `wanted`, if they cannot."""
    if wanted.base.names and given.base.names and given.shape == wanted.shape:
        return _struct_difference(given.base, wanted.base)
    same = given.itemsize == wanted.itemsize and (
        CType(wanted.base).opaque
        or _uniform_scalar(given) == _uniform_scalar(wanted) != VOID.dtype
        or (wanted.base.itemsize == 1 and given.base.kind in "bS")
        or (wanted.base == _BOOL and given.base.itemsize == 1)
    )
    return None if same else f"is {given}, not {wanted}"


def _struct_difference(given: DType, wanted: DType) -> str | None:
    assert given.fields and wanted.fields
    for name, (dtype, offset, *_) in wanted.fields.items():
        if name not in given.fields:
            return f"has no field {name!r}"
        if difference := layout_difference(given[name], dtype):
            return f"has a field {name!r} that {difference}"
        if given.fields[name][1] != offset:
            return f"has the field {name!r} at byte {given.fields[name][1]}, not {offset}"
    if given.itemsize != wanted.itemsize:
        return f"has {given.itemsize} bytes, not {wanted.itemsize}"
    return None


def _uniform_scalar(dtype: DType) -> DType:
    """The one scalar type that a dtype consists of, or void."""
    base = dtype.base
    if base.kind == "c":
        return np.dtype(f"f{base.itemsize // 2}")
    scalars = {_uniform_scalar(base[name]) for name in base.names or ()} or {base}
    return scalars.pop() if len(scalars) == 1 else VOID.dtype


def _bounds(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "f":
        return -float(np.finfo(dtype).max), float(np.finfo(dtype).max)
    return (0, 1) if dtype == _BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


BOUNDS = {dtype: _bounds(dtype) for dtype in (*SCALARS.values(), _BOOL)}


def to_number(value: Any, dtype: DType) -> float:
    """A Python number that `dtype` holds with no loss but rounding."""
    low, high = BOUNDS[dtype]
    if isinstance(value, (np.generic, np.ndarray)) and not value.ndim:
        value = value.item()
    if type(value) is (float if dtype.kind == "f" else int) and low <= value <= high:
        return value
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


def pack(value: Any, ctype: CType) -> bytes:
    """The bytes of one element: from a number, a sequence, a dict of fields or a NumPy record."""
    if ctype.dtype in BOUNDS:
        return struct.pack(ctype.dtype.char, to_number(value, ctype.dtype))
    if not ctype.dtype.itemsize and isinstance(value, np.void):  # Only the driver knows the size.
        return value.tobytes()
    element = np.zeros((), [("value", ctype.dtype)])
    _assign(element["value"], value, ctype.lanes)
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
    elif dtype.names:
        if isinstance(value, Mapping):
            if value.keys() != set(dtype.names):
                raise MismatchError(f"needs the fields {list(dtype.names)}, got {list(value)}.")
            value = [value[name] for name in dtype.names]
        _assign_parts([target[name] for name in dtype.names], value)
    elif dtype.kind == "c":
        _assign_parts([target.real, target.imag], complex(value) if _is_real(value) else value)
    elif dtype in BOUNDS:
        target[...] = to_number(value, dtype)
    elif not (_is_real(value) and value == 0):
        raise MismatchError(f"needs a NumPy record of {dtype.itemsize} bytes, got {value!r}.")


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
