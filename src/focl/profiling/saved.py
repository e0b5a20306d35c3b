"""Profiles as files. A `.json` is a trace for Perfetto that also carries the whole profile."""

import base64
import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from focl.errors import Error
from focl.files import StrPath, replacing, spreadsheet_text
from focl.profiling import trace
from focl.profiling.capture import Process, all_captures, all_rows, by_array, by_kernel
from focl.profiling.stats import Integers
from focl.profiling.tables import printable
from focl.profiling.timeline import END
from focl.units import GiB, format_bytes

VERSION = 1
MAX_FILE_BYTES = GiB

# Each is an attribute of `Stats`.
_CSV_FIGURES = (
    *("count", "timed", "estimated", "total", "mean", "median", "p99", "min", "max"),
    *("nbytes", "rate", "min_rate", "max_rate"),
)


def save_csv(path: StrPath, processes: Sequence[Process]) -> None:
    with replacing(path) as file:
        file.write("\N{BYTE ORDER MARK}")  # Or Excel misreads accents.
        writer = csv.writer(file)
        writer.writerow(["name", "kind", *_CSV_FIGURES, "version"])
        for stats in [*by_kernel(processes).values(), *by_array(processes).values()]:
            name = spreadsheet_text(printable(stats.command.name))
            figures = [getattr(stats, figure) for figure in _CSV_FIGURES]
            writer.writerow([name, stats.command.kind, *figures, VERSION])


def save_trace(path: StrPath, processes: Sequence[Process]) -> None:
    encoded = msgspec.to_builtins(processes, enc_hook=_encode_array)
    profile = json.dumps({"version": VERSION, "processes": encoded}, separators=(",", ":"))
    with replacing(path) as file:
        file.write('{"traceEvents":[')
        for number, piece in enumerate(trace.events(processes)):
            file.writelines([",\n" if number else "\n", piece])
        file.writelines(['\n],\n"displayTimeUnit":"ns",\n"focl":', profile, "}\n"])


def load_trace(path: StrPath) -> list[Process]:
    try:
        profile = json.loads(_read(Path(path)), object_hook=_unless_event)["focl"]
        if profile["version"] != VERSION:
            raise Error(
                f"{path} is a profile of version {profile['version']!r}, and this focl reads "
                f"version {VERSION}. Open it with the focl that wrote it."
            )
        processes = msgspec.convert(
            profile["processes"], list[Process], dec_hook=_decode_array, str_keys=True
        )
        _check_consistency(processes)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError) as error:
        message = f"{path} is not a profile, or is damaged. Give a .json file that focl saved."
        raise Error(message) from error
    return processes


def _read(path: Path) -> str:
    # The size of a pipe or a device says nothing about where it ends.
    if not path.is_file() and path.exists():
        raise Error(f"{path} is not a file. Give a .json file that focl saved.")
    if path.stat().st_size > MAX_FILE_BYTES:
        limit = format_bytes(MAX_FILE_BYTES)
        raise Error(f"{path} is past the limit of {limit}. Profile with a shorter timeline.")
    return path.read_text(encoding="utf-8-sig")


def _unless_event(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Drop trace events as they are parsed: they repeat the profile at many times its size."""
    return None if "ph" in fields else fields


def _encode_array(integers: Integers) -> dict[str, object]:
    return {"shape": integers.shape, "int64": integers.astype("<i8", copy=False).tobytes()}


def _decode_array(_: type, fields: dict[str, Any]) -> Integers:
    return np.frombuffer(base64.b64decode(fields["int64"]), "<i8").reshape(fields["shape"])


def _check_consistency(processes: Sequence[Process]) -> None:
    """Check what the types alone do not say."""
    if any(total.times < 1 for process in processes for total in process.span_totals):
        raise ValueError("a span has a total but was never entered")
    for row in all_rows(processes):
        if sum(row.histogram.values()) != row.timed or (row.min is None) != (row.timed == 0):
            raise ValueError("a row's count and times disagree")
    for capture in all_captures(processes):
        for origins, origin, times in capture.timeline:
            in_range = origin.min() >= 0 and origin.max() < len(origins)
            if not in_range or times.shape != (*origin.shape, END + 1) or origin.ndim != 1:
                raise ValueError("a timeline's columns disagree")
