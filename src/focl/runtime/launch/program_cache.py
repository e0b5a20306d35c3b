"""What compiling a program has taught, kept so that a later run neither parses nor builds it.

It is only a cache: a file that cannot be read or written is passed over.
"""

import functools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from focl import background
from focl.cache import DiskCache
from focl.driver.build import Build
from focl.driver.discovery import DeviceInfo
from focl.driver.quirks import build_variables
from focl.errors import Error
from focl.runtime.launch import saved
from focl.source import analysis
from focl.source.facts import KernelFacts
from focl.source.text import Source
from focl.tuning.keys import key_of
from focl.units import MiB

MOST_PROGRAMS = 500
_LARGEST_BINARY = 4 * MiB
# To give a binary, PoCL compiles each kernel once more, which costs as much as this many rebuilds.
_REBUILDS_PER_KERNEL = 4


class Known(NamedTuple):
    signatures: saved.Signatures
    facts: dict[str, KernelFacts]
    log: str
    rebuilds: int = 0
    """How often it was built from source again, for want of a binary."""
    binary: bytes = b""


def shelf_in(cache_dir: Path) -> DiskCache:
    return DiskCache(cache_dir / "programs", ".focl")


class ProgramCache:
    """The entry of one program."""

    def __init__(
        self, cache_dir: Path, source: Source, options: Sequence[str], info: DeviceInfo
    ) -> None:
        self._shelf = shelf_in(cache_dir)
        self._binary_is_dear = info.is_pocl
        files = sorted({origin.file for origin in source.origins})  # Facts quote their names.
        device = (info.name, info.platform, info.driver, info.cl.version)
        self._key = key_of(source.text, files, options, build_variables(), device, _own_code())

    def read(self) -> Known | None:
        try:
            header, signatures, binary = saved.unpack(self._shelf.path_of(self._key).read_bytes())
            facts = {name: KernelFacts.from_record(header["facts"][name]) for name in signatures}
            return Known(signatures, facts, header["log"], header["rebuilds"], binary)
        except (OSError, *saved.UNREADABLE):
            return None

    def write(self, known: Known, build: Build) -> None:
        background.writes.put(self._key, functools.partial(self._write, known, build))

    def _write(self, known: Known, build: Build) -> None:
        facts = {name: each.record() for name, each in known.facts.items()}
        header = {"facts": facts, "log": known.log, "rebuilds": known.rebuilds}
        price = _REBUILDS_PER_KERNEL * len(facts) if self._binary_is_dear else 0
        with suppress(OSError, Error):
            binary = build.binary() if known.rebuilds >= price else b""
            if len(binary) > _LARGEST_BINARY:
                header["rebuilds"], binary = 0, b""
            with self._shelf.writing(self._key, binary=True) as file:
                file.write(saved.pack(header, known.signatures, binary))
            self._shelf.keep_latest(MOST_PROGRAMS)


@functools.cache
def _own_code() -> tuple[str, int]:
    """Changes with the code that draws the conclusions, so that a corrected focl draws its own."""
    folders = [Path(each).parent for each in (analysis.__file__, __file__)]
    files = [entry for folder in folders for entry in os.scandir(folder) if entry.is_file()]
    return __file__, max(entry.stat().st_mtime_ns for entry in files)
