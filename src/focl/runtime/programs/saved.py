"""A record and a binary as the bytes of a file.

That is a line with the version, a line with the SHA-256 of the rest, a line of JSON, the binary.
"""

import hashlib
from typing import Any, TypeVar

import msgspec
import numpy as np

from focl.units import MiB

MAGIC = b"focl program, version "
VERSION = 2
UNREADABLE = (ValueError, TypeError, KeyError, RecursionError, msgspec.MsgspecError)
_LARGEST_HEADER = 16 * MiB

Record = TypeVar("Record")


def pack(header: msgspec.Struct, binary: bytes) -> bytes:
    content = msgspec.json.encode(header, enc_hook=_describe) + b"\n" + binary
    return b"%s%d\n%s\n%s" % (MAGIC, VERSION, digest(content), content)


def unpack(saved: bytes) -> tuple[int, bytes, bytes]:
    """The version, the header and the binary. Raises `ValueError` for a file that is not whole."""
    first, _, rest = saved.partition(b"\n")
    expected, _, content = rest.partition(b"\n")
    versions = {b"%s%d" % (MAGIC, version): version for version in range(1, VERSION + 1)}
    if rest and first not in versions:
        raise ValueError(f"its format version is not {VERSION} or less, so it needs another focl")
    header, _, binary = content.partition(b"\n")
    if expected != digest(content) or len(header) > _LARGEST_HEADER:
        raise ValueError("it is truncated or damaged")
    return versions[first], header, binary


def decode(header: bytes, kind: type[Record]) -> Record:
    return msgspec.json.decode(header, type=kind, dec_hook=lambda _, value: _dtype(value))


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _describe(dtype: np.dtype[Any]) -> Any:
    """NumPy's own description has no way to say that fields overlap, as a union's do."""
    if dtype.shape:
        return dtype.base, dtype.shape
    if dtype.fields is None or dtype.names is None:
        return dtype.str
    formats, offsets = ([dtype.fields[name][part] for name in dtype.names] for part in (0, 1))
    return {
        "names": dtype.names,
        "formats": formats,
        "offsets": offsets,
        "itemsize": dtype.itemsize,
    }


def _dtype(description: Any) -> np.dtype[Any]:
    if isinstance(description, list):
        description = _dtype(description[0]), tuple(description[1])
    elif isinstance(description, dict):
        description = description | {"formats": [*map(_dtype, description["formats"])]}
    dtype: np.dtype[Any] = np.dtype(description)
    return dtype
