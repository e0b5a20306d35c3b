"""What compiling has taught, kept so that a later run neither parses nor builds it again."""

from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from focl import cache
from focl.cache import DiskCache
from focl.driver.build import Build
from focl.driver.context import Context
from focl.driver.discovery import DeviceInfo
from focl.driver.quirks import build_variables
from focl.errors import CompileError, DeviceError
from focl.runtime.programs import saved
from focl.units import MiB

MOST_PROGRAMS = 500
_LARGEST_BINARY = 4 * MiB
# To give a binary, PoCL compiles each kernel once more, which costs as much as this many rebuilds.
_REBUILDS_PER_KERNEL = 4

Content = TypeVar("Content")


class _Header(msgspec.Struct, Generic[Content]):
    content: Content
    options: tuple[str, ...] = ()
    """Those that the binary was built with."""
    rebuilds: int = 0
    """How often it was built from source again, for want of a binary."""


def programs_in(cache_dir: Path) -> DiskCache:
    return DiskCache(cache_dir / "programs", ".focl", MOST_PROGRAMS)


def build_key(text: str, options: tuple[str, ...], info: DeviceInfo) -> str:
    device = (info.name, info.platform, info.driver, info.cl.version, info.compute_units)
    return cache.build_key(text, options, build_variables(), device)


class CacheEntry(Generic[Content]):
    """One record, and perhaps a binary."""

    def __init__(self, cache_dir: Path, key: str, kind: type[Content]) -> None:
        self._cache = programs_in(cache_dir)
        self._key = key
        self.content: Content | None = None
        self.binary = b""
        self._options: tuple[str, ...] = ()
        self._rebuilds = -1
        if stored := self._cache.read(key):
            with suppress(*saved.UNREADABLE):
                _, text, binary = saved.unpack(stored)
                header = saved.decode(text, _Header[kind])  # type: ignore[valid-type]
                self.content, self.binary = header.content, binary
                self._options, self._rebuilds = header.options, header.rebuilds

    def load(self, driver: Context) -> Build | None:
        """The stored binary, if there is one and the driver takes it."""
        with suppress(CompileError, DeviceError):
            return Build(driver, self.binary, self._options) if self.binary else None
        self.binary = b""
        return None

    def store(self, content: Content, build: Build | None = None, *, is_dear: bool = False) -> None:
        """A binary that `is_dear` is asked for only once rebuilding has cost as much."""
        self.content, rebuilds = content, self._rebuilds + 1
        price = _REBUILDS_PER_KERNEL * len(build.names) if build and is_dear else 0

        def pack() -> bytes:
            binary = b""
            if build and rebuilds >= price and not build.binary_needs_rest:
                binary = build.binary()
            if len(binary) > _LARGEST_BINARY:
                return saved.pack(_Header(content), b"")
            return saved.pack(_Header(content, build.options if build else (), rebuilds), binary)

        self._cache.write_soon(self._key, pack)
