"""OpenCL C types as NumPy dtypes."""

import itertools
import math
from collections.abc import Iterable, Mapping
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
BOOL = np.dtype(bool)
_WIDEST_VECTOR = 128
_STORABLE = {dtype: dtype for dtype in (*SCALARS.values(), BOOL, np.dtype("c8"), np.dtype("c16"))}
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
BUILT_IN |= {"bool": CType(BOOL), "signed char": BUILT_IN["char"]}
COMPLEX = {"cfloat_t": CType(np.dtype("c8")), "cdouble_t": CType(np.dtype("c16"))}
"""PyOpenCL's complex numbers, which its header declares as unions."""
VOID = CType(np.dtype("V0"))


def built_in(name: str) -> CType | None:
    return VOID if name == "void" else BUILT_IN.get(name.replace("unsigned ", "u"))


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


def alignment_of(dtype: DType) -> int:
    """What a kernel may assume of a pointer to this type. An array field counts as a vector."""
    fields = [alignment_of(dtype.base[name]) for name in dtype.base.names or ()]
    return math.gcd(max(fields, default=0), dtype.itemsize or 1, _WIDEST_VECTOR)


def overlap(spans: Iterable[tuple[int, int]]) -> bool:
    """Whether any of these ranges, each a start and a length, share a byte."""
    pairs = itertools.pairwise(sorted(spans))
    return any(start + length > following for (start, length), (following, _) in pairs)


def is_union(dtype: DType) -> bool:
    fields: Mapping[str, Any] = dtype.fields or {}
    return overlap((fields[name][1], dtype[name].itemsize) for name in dtype.names or ())


def layout_difference(given: DType, wanted: DType) -> str | None:
    """Why elements of `given` cannot be read as `wanted`, if they cannot."""
    if is_union(wanted.base) and given.shape == wanted.shape:
        return _union_difference(given.base, wanted.base)
    if wanted.base.names and given.base.names and given.shape == wanted.shape:
        return _struct_difference(given.base, wanted.base)
    same = given.itemsize == wanted.itemsize and _has_same_meaning(given, wanted)
    return None if same else f"is {given}, not {wanted}"


def _has_same_meaning(given: DType, wanted: DType) -> bool:
    """For types of one size that are not both structs."""
    if CType(wanted.base).opaque:
        return True
    if wanted.base.kind == "c":
        return given.base == wanted.base
    if wanted.base.names:  # Programs declare their own complex numbers, as pairs.
        return given.base.kind == "c" and uniform_scalar(given) == uniform_scalar(wanted)
    if given.base.names and not _is_vector(given.base):
        return False
    return (
        uniform_scalar(given) == uniform_scalar(wanted) != VOID.dtype
        or (wanted.base.itemsize == 1 and given.base.kind in "bS")
        or (wanted.base == BOOL and given.base.itemsize == 1)
    )


def _is_vector(dtype: DType) -> bool:
    """Whether the fields are named as the lanes that they lie in, as in PyOpenCL's dtypes."""
    fields: Mapping[str, Any] = dtype.fields or {}
    for name in dtype.names or ():
        lane = fields[name][1] // (dtype[name].itemsize or 1)
        if name not in (f"s{lane}", "xyzw"[lane : lane + 1]) and not name.startswith("pad"):
            return False
    return True


def _union_difference(given: DType, wanted: DType) -> str | None:
    """A union takes its own dtype, or that of any member which fills it."""
    members = [wanted[name] for name in wanted.names or ()]
    if any(
        each.itemsize == wanted.itemsize and not layout_difference(given, each) for each in members
    ):
        return None
    is_part = (
        given.names and given.itemsize == wanted.itemsize and not _struct_difference(wanted, given)
    )
    return None if is_part else f"is {given}, which is no member of the union {wanted}"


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


def uniform_scalar(dtype: DType) -> DType:
    """The one scalar type that a dtype consists of, or void."""
    base = dtype.base
    if base.kind == "c":
        return np.dtype(f"f{base.itemsize // 2}")
    scalars = {uniform_scalar(base[name]) for name in base.names or ()} or {base}
    return scalars.pop() if len(scalars) == 1 else VOID.dtype
