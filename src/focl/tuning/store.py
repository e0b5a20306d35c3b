"""Winners on disk, one small file each.

The store is only a cache: a file that cannot be read or written is passed over.
"""

import base64
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from focl.cache import KEY
from focl.errors import Error
from focl.files import StrPath, replacing
from focl.tuning.keys import VERSION, shelf_in
from focl.units import MiB, format_bytes

MOST_WINNERS = 2000
LARGEST_FILE = 16 * MiB

_UNREADABLE = (OSError, ValueError, TypeError, KeyError, RecursionError)


class Winner(NamedTuple):
    """The best that is known for one kernel, device and class of sizes."""

    kernel: str
    device: str
    sizes: str
    variant: str
    gain: float
    seconds_per_item: float
    settled: bool
    choice: dict[str, Any]
    binary: bytes = b""
    """The built variant, so that a later run need not build it. It is never exported."""


class Store:
    def __init__(self, cache_dir: StrPath) -> None:
        self._shelf = shelf_in(Path(cache_dir))
        self.folder = self._shelf.folder

    def get(self, key: str) -> Winner | None:
        try:
            record = _read(self._shelf.path_of(key), "winner")
            binary = base64.b64decode(record["binary"])
            # A driver may crash on a damaged binary.
            intact = record["digest"] == hashlib.sha256(binary).hexdigest()
            return _winner(record["winner"])._replace(binary=binary if intact else b"")
        except _UNREADABLE:
            return None

    def put(self, key: str, winner: Winner) -> None:
        with suppress(OSError, Error):
            self._write(key, winner)
            self._shelf.keep_latest(MOST_WINNERS)

    def winners(self) -> dict[str, Winner]:
        found = {path.stem: self.get(path.stem) for path in self._shelf.files()}
        return {key: winner for key, winner in found.items() if winner}

    def clear(self) -> int:
        """Remove every winner. Returns how many."""
        return self._shelf.clear()

    def export_to(self, path: StrPath) -> int:
        winners = {key: _fields(winner) for key, winner in self.winners().items()}
        with replacing(path) as file:
            json.dump({"version": VERSION, "winners": winners}, file, indent=1)
        return len(winners)

    def import_from(self, path: StrPath) -> int:
        try:
            entries = dict(_read(Path(path), "winners")["winners"])
            if len(entries) > MOST_WINNERS or not all(map(KEY.fullmatch, entries)):
                raise ValueError(f"it must list at most {MOST_WINNERS} winners by their keys")
            winners = {key: _winner(fields) for key, fields in entries.items()}
        except _UNREADABLE as error:
            raise Error(
                f"Cannot import {path}: {error}. Expected a file from `focl cache export`."
            ) from error
        try:
            for key, winner in winners.items():
                self._write(key, winner)
            self._shelf.keep_latest(MOST_WINNERS)
        except OSError as error:
            raise Error(f"Cannot write to {self.folder}: {error.strerror}.") from error
        return len(winners)

    def _write(self, key: str, winner: Winner) -> None:
        binary = winner.binary if len(winner.binary) < LARGEST_FILE // 2 else b""
        record = {
            "version": VERSION,
            "winner": _fields(winner),
            "digest": hashlib.sha256(binary).hexdigest(),
            "binary": base64.b64encode(binary).decode(),
        }
        with self._shelf.writing(key) as file:
            json.dump(record, file)


def _read(path: Path, content: str) -> Any:
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"it is larger than {format_bytes(LARGEST_FILE)}")
    record = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(record, dict) or not {"version", content} <= record.keys():
        raise ValueError("it holds no tuning results")
    if record["version"] != VERSION:
        raise ValueError(f"it has version {record['version']!r}, and focl reads version {VERSION}")
    return record


def _fields(winner: Winner) -> dict[str, Any]:
    return {name: value for name, value in winner._asdict().items() if name != "binary"}


def _winner(fields: Mapping[str, Any]) -> Winner:
    winner = Winner(**fields, binary=b"")
    kinds = (str, str, str, str, float, float, bool, dict, bytes)
    if not all(map(isinstance, winner, kinds)):
        raise ValueError("a winner has a field of the wrong type")
    return winner
