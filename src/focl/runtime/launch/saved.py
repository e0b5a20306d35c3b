"""A built program as the bytes of a file."""

import hashlib
import json
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from focl.driver.build import Declaration
from focl.runtime.launch.parameters import Slot
from focl.runtime.memory.datatypes import CType, DType
from focl.units import MiB

Signatures = dict[str, list[Slot]]

# A saved program is this line, a line with the SHA-256 of the rest, a line of JSON, the binary.
MAGIC = b"focl program, version "
VERSION = 1
UNREADABLE = (ValueError, TypeError, KeyError, RecursionError)
_LARGEST_HEADER = 16 * MiB


def pack(header: dict[str, Any], signatures: Signatures, binary: bytes) -> bytes:
    kernels = {name: [*map(_record, slots)] for name, slots in signatures.items()}
    content = json.dumps(header | {"kernels": kernels}).encode() + b"\n" + binary
    return b"%s%d\n%s\n%s" % (MAGIC, VERSION, digest(content), content)


def unpack(saved: bytes) -> tuple[dict[str, Any], Signatures, bytes]:
    """Raises one of `UNREADABLE` for anything but what `pack` made."""
    first, _, rest = saved.partition(b"\n")
    expected, _, content = rest.partition(b"\n")
    if rest and first != b"%s%d" % (MAGIC, VERSION):
        raise ValueError(f"it is not of format version {VERSION}, so it needs another focl")
    text, _, binary = content.partition(b"\n")
    if expected != digest(content) or len(text) > _LARGEST_HEADER:
        raise ValueError("it is truncated or damaged")
    header = json.loads(text)
    signatures = {name: [*map(_slot, slots)] for name, slots in dict(header["kernels"]).items()}
    return header, signatures, binary


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _record(slot: Slot) -> list[Any]:
    dtype, lanes = slot.ctype
    return [*slot.declaration, [dtype_to_descr(dtype.base), dtype.shape, lanes], slot.written]


def _slot(record: list[Any]) -> Slot:
    *declaration, (description, shape, lanes), written = record
    dtype: DType = descr_to_dtype(description)
    ctype = CType(np.dtype((dtype, tuple(shape))) if shape else dtype, lanes)
    return Slot(Declaration(*declaration), ctype, written)
