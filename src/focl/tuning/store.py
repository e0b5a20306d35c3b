"""The tuning cache: what is known of each workload, in one small file."""

from pathlib import Path
from typing import Annotated

import msgspec

from focl.cache import KEY, DiskCache, key_of
from focl.compiler.interface import Conditions
from focl.errors import Error
from focl.files import StrPath, read_limited, replacing
from focl.tuning.protocol import Device
from focl.tuning.setting import Setting, Verdict
from focl.units import MiB

VERSION = 1
MOST_WINNERS = 2000
LARGEST_FILE = 16 * MiB

_UNREADABLE = (ValueError, RecursionError, msgspec.MsgspecError)
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class Choice(msgspec.Struct, omit_defaults=True):
    """Where a search stands. For a threshold, it has only the `value`."""

    setting: Setting = Setting()
    assumptions: Conditions = Conditions()
    matched: tuple[Setting, ...] = ()
    launches: int = 0
    balance: float = 0.0
    verdicts: tuple[tuple[Setting, Verdict], ...] = ()
    evidence: tuple[tuple[Setting, tuple[tuple[_Positive, float], ...]], ...] = ()
    value: int | None = None


class Winner(msgspec.Struct):
    """The best that is known for one kernel, device and class of sizes."""

    kernel: str
    device: str
    sizes: str
    variant: str
    gain: _Positive
    seconds_per_item: Annotated[float, msgspec.Meta(ge=0)]
    settled: bool
    choice: Choice


class Entry(msgspec.Struct):
    winner: Winner
    build_key: str = ""
    """That of the program which it was found for. With any other, or none, it is only a hint."""


class _Export(msgspec.Struct):
    version: int
    winners: dict[str, Winner]


class _Versioned(msgspec.Struct):
    version: int


def name_of(text: str, options: tuple[str, ...], info: Device, *subject: object) -> str:
    """Where a result is kept. It outlasts versions of focl, so that results can serve as hints."""
    device = (info.name, info.platform, info.driver, info.compute_units)
    return key_of(text, options, device, subject)


class TuningCache:
    def __init__(self, cache_dir: StrPath) -> None:
        self._files = DiskCache(Path(cache_dir, "tuning"), ".json", MOST_WINNERS)
        self.folder = self._files.folder
        self.has = self._files.has
        self.clear = self._files.clear

    def get(self, name: str) -> Entry | None:
        try:
            return msgspec.json.decode(self._files.read(name) or b"", type=Entry)
        except _UNREADABLE:
            return None

    def put(self, name: str, entry: Entry) -> None:
        self._files.write_soon(name, lambda: msgspec.json.encode(entry))

    def winners(self) -> dict[str, Winner]:
        found = {path.stem: self.get(path.stem) for path in self._files.files()}
        return {name: entry.winner for name, entry in found.items() if entry}

    def export_to(self, path: StrPath) -> int:
        export = _Export(VERSION, self.winners())
        with replacing(path, binary=True) as file:
            file.write(msgspec.json.format(msgspec.json.encode(export), indent=1))
        return len(export.winners)

    def import_from(self, path: StrPath) -> int:
        try:
            text = read_limited(path, LARGEST_FILE).decode("utf-8-sig")
            if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
                raise ValueError(f"it has version {version}, and focl reads version {VERSION}")
            winners = msgspec.json.decode(text, type=_Export).winners
            if len(winners) > MOST_WINNERS or not all(map(KEY.fullmatch, winners)):
                raise ValueError(f"it must list at most {MOST_WINNERS} winners by their keys")
        except _UNREADABLE as error:
            raise Error(
                f"Cannot import {path}: {error}. Expected a file from `focl cache export`."
            ) from error
        try:
            for name, winner in winners.items():
                self._files.write(name, msgspec.json.encode(Entry(winner)))
        except OSError as error:
            raise Error(f"Cannot write to {self.folder}: {error.strerror}.") from error
        return len(winners)
