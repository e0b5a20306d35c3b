"""Changing the dtype of host data without changing what its values mean."""

import math
from collections.abc import Mapping
from numbers import Complex, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from focl.runtime.memory.datatypes import BOOL, DType, is_union
from focl.runtime.memory.packing import BOUNDS, MismatchError, describe, pack

Values = NDArray[Any]


def converted(data: Any, dtype: DType, *, truncate: bool = False) -> Values:
    """`data` with this dtype. Floats may be rounded, and lose a fraction only if `truncate`."""
    if isinstance(data, np.ndarray | np.generic) or hasattr(data, "__array__"):
        return _cast(np.asarray(data), dtype, truncate)
    if dtype.names:
        return _records(data, dtype)
    values = np.asarray(data)
    # NumPy makes floats of a list with large integers, which would lose their last digits.
    if values.dtype.kind == "f" and dtype.kind in "iu" and np.any(abs(values) >= 2**53):
        values = np.asarray(data, object)
    return _cast(values, dtype, truncate)


def _cast(values: Values, dtype: DType, truncate: bool) -> Values:
    given = values.dtype
    if given.newbyteorder("=") == dtype:
        return np.asarray(values, dtype)
    if dtype.names:
        return _by_name(values, dtype, truncate)
    if given.kind == "O" and dtype.kind in "biufc":
        return _one_by_one(values, dtype, truncate)
    if given.kind == dtype.kind == "S" and np.all(np.char.str_len(values) <= dtype.itemsize):
        return values.astype(dtype)
    if given.kind not in "biufc" or dtype.kind not in "biufc":
        raise MismatchError(f"needs {dtype} values, got {given}. Convert them first.")
    if given.kind == "c" and dtype.kind != "c":
        _refuse_any(values, values.imag != 0, f"real numbers for {dtype}", "Pass data.real")
        values = values.real
    if dtype.kind in "fc":
        return _to_floats(values, dtype)
    _check_integers(values, dtype, truncate)
    return values.astype(dtype)


def _to_floats(values: Values, dtype: DType) -> Values:
    try:
        with np.errstate(over="raise", invalid="ignore", under="ignore"):
            return values.astype(dtype)
    except FloatingPointError:
        raise MismatchError(
            f"needs values that fit {dtype}, up to {np.finfo(dtype).max} in size; got "
            f"{abs(values[np.isfinite(values)]).max()}. Use a wider type."
        ) from None


def _check_integers(values: Values, dtype: DType, truncate: bool) -> None:
    if not values.size or np.can_cast(values.dtype, dtype):
        return
    low, high = BOUNDS[dtype]
    for extreme in (values.min(), values.max()):
        if not math.isfinite(extreme) or not low <= int(extreme) <= high:
            raise MismatchError(
                f"needs values that fit {dtype}, from {low} to {high}; got {extreme}. "
                "Use a wider type, or replace such values first."
            )
    if values.dtype.kind == "f" and (dtype == BOOL or not truncate):
        _refuse_any(values, values != np.trunc(values), f"whole numbers for {dtype}", "Round them")


def _refuse_any(values: Values, wrong: Any, needed: str, fix: str) -> None:
    if np.any(wrong):
        raise MismatchError(f"needs {needed}, got {values[wrong].flat[0]}. {fix}.")


def _one_by_one(values: Values, dtype: DType, truncate: bool) -> Values:
    def exact(value: Any) -> Any:
        if not isinstance(value, Number | np.bool_):
            raise MismatchError(f"needs numbers for {dtype}, got {describe(value)}.")
        if isinstance(value, Complex) and not isinstance(value, Real):
            return value
        number: Any = value
        if dtype.kind in "fc":
            return number if isinstance(number, int) else float(number)
        is_finite = isinstance(number, int) or math.isfinite(number)
        return int(number) if is_finite and (truncate or number == int(number)) else number

    packed = bytearray().join(pack(exact(value), dtype) for value in values.flat)
    return np.frombuffer(packed, dtype).reshape(values.shape)


def _by_name(values: Values, dtype: DType, truncate: bool) -> Values:
    """NumPy itself would pair the fields by position."""
    names = values.dtype.names or ()
    if values.dtype.kind == "O":
        return _records(values.tolist(), dtype)
    if is_union(dtype) or is_union(values.dtype) or set(names) != set(dtype.names or ()):
        got = f"the fields {list(names)}" if names else f"{values.dtype} values"
        raise MismatchError(
            f"needs records with the fields {list(dtype.names or ())}, got {got}. "
            "Make an array of this dtype on the host, and assign its fields by name."
        )
    result = np.zeros(values.shape, dtype)
    for name in names:
        source, target = values[name], result[name]
        if source.shape == (*target.shape[:-1], 3) and dtype[name].shape[-1:] == (4,):
            target = target[..., :3]  # A vector of 3 takes 4 slots.
        try:
            if source.shape != target.shape:
                raise MismatchError(
                    f"needs the shape {dtype[name].shape}, got {values.dtype[name].shape}."
                )
            target[...] = _cast(source, dtype[name].base, truncate)
        except MismatchError as mismatch:
            raise MismatchError(f"has a field {name!r} that {mismatch}") from None
    return result


def _records(data: Any, dtype: DType) -> Values:
    """A tuple, a dict or a list with numbers is one record. Other lists make the dimensions."""
    if isinstance(data, list) and not any(isinstance(each, Number) for each in data):
        if all(isinstance(each, tuple | Mapping) for each in data):
            return np.frombuffer(bytearray().join(pack(each, dtype) for each in data), dtype)
        rows = [converted(each, dtype) for each in data]
        result = np.zeros((len(rows), *rows[0].shape), dtype)
        for place, row in enumerate(rows):
            if row.shape != rows[0].shape:
                raise MismatchError("needs lists of equal lengths.")
            result[place] = row
        return result
    if not isinstance(data, list | tuple | Mapping):
        raise MismatchError(
            f"needs a tuple or a dict for each record of {list(dtype.names or ())}, got "
            f"{describe(data)}."
        )
    return np.frombuffer(bytearray(pack(data, dtype)), dtype).reshape(())
