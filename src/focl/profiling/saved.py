"""A profile's `.json` file: a trace for Perfetto that also carries the whole profile."""

import base64
import codecs
import json
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from focl.errors import Error
from focl.files import StrPath, read_limited, replacing
from focl.profiling import trace
from focl.profiling.capture import Process
from focl.profiling.stats import Integers
from focl.units import GiB

VERSION = 2
"""It adds fields to those of version 1, and they have defaults."""
MAX_FILE_BYTES = GiB


class _Sealed(msgspec.Struct):
    """The profile is JSON inside a string, so that its checksum survives a reformatted file."""

    version: int
    crc32: int = 0
    profile: str = ""


class _File(msgspec.Struct):
    """What is not named here, such as the trace's events, is skipped and takes no memory."""

    focl: _Sealed


def save_trace(path: StrPath, processes: Sequence[Process]) -> None:
    # Unlike msgspec, json accepts the lone surrogates of names that come from file names.
    profile = json.dumps(msgspec.to_builtins(processes, enc_hook=_encode_array))
    sealed = _Sealed(VERSION, zlib.crc32(profile.encode()), profile)
    with replacing(path) as file:
        file.write('{"traceEvents":[')
        for number, piece in enumerate(trace.events(processes)):
            file.writelines([",\n" if number else "\n", piece])
        file.write('\n],\n"displayTimeUnit":"ns",\n"focl":')
        file.writelines([msgspec.json.encode(sealed).decode(), "}\n"])


def load_trace(path: StrPath) -> list[Process]:
    try:
        profile = json.loads(_unsealed(path))
        return msgspec.convert(profile, list[Process], dec_hook=_decode_array, str_keys=True)
    except MemoryError as error:
        raise Error(f"{path} does not fit in memory. Profile with a shorter timeline.") from error
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        message = f"{path} is not a profile, or is damaged. Give a .json file that focl saved."
        raise Error(message) from error


def _unsealed(path: StrPath) -> str:
    content = read_limited(path, MAX_FILE_BYTES).removeprefix(codecs.BOM_UTF8)
    sealed = msgspec.json.decode(content, type=_File).focl
    if not 1 <= sealed.version <= VERSION:
        raise Error(
            f"{path} is a profile of version {sealed.version}, and this focl reads "
            f"versions up to {VERSION}. Open it with the focl that wrote it."
        )
    if zlib.crc32(sealed.profile.encode()) != sealed.crc32:
        raise ValueError("the checksum differs")
    return sealed.profile


def _encode_array(integers: Integers) -> dict[str, object]:
    return {"shape": integers.shape, "int64": integers.astype("<i8", copy=False).tobytes()}


def _decode_array(_: type, fields: dict[str, Any]) -> Integers:
    return np.frombuffer(base64.b64decode(fields["int64"]), "<i8").reshape(fields["shape"])
