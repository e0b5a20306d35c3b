"""The store on disk, and the key that says whether anything in it may be used.

A file is replaced whole, so processes need no lock and a killed one leaves nothing half written.
It is only a cache: a file that cannot be read or written is passed over.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from focl import background
from focl.errors import Error
from focl.files import replacing

KEY = re.compile("[0-9a-f]{32}")


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii((1, parts)).encode()).hexdigest()[:32]


def build_key(
    text: str, options: Sequence[str], variables: Mapping[str, str], device: Sequence[object]
) -> str:
    """Covers all that a binary, or a conclusion about one, depends on.

    `text` has its headers and defines in place, and `variables` are those that drivers read.
    """
    return key_of(text, tuple(options), sorted(variables.items()), tuple(device), _own_code())


@functools.cache
def _own_code() -> str:
    """Changes with focl's code, so that a corrected focl draws its own conclusions."""

    def stamps(folder: str) -> Iterator[tuple[str, int, int]]:
        for entry in os.scandir(folder):
            if entry.name.endswith((".py", ".cl", ".h")):
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from stamps(entry.path)

    return key_of(sorted(stamps(str(Path(__file__).parent))))


class DiskCache:
    """A folder with one file for each key. It keeps the `most` latest."""

    def __init__(self, folder: Path, suffix: str, most: int) -> None:
        self.folder = folder
        self._suffix = suffix
        self._most = most

    def path_of(self, key: str) -> str:
        """Text, as a `Path` is too slow to make for a first launch."""
        return f"{self.folder}{os.sep}{key}{self._suffix}"

    def has(self, key: str) -> bool:
        background.writes.run(path := self.path_of(key))
        return os.access(path, os.R_OK)

    def read(self, key: str) -> bytes | None:
        try:
            return Path(self.path_of(key)).read_bytes() if self.has(key) else None
        except OSError:
            return None

    def write(self, key: str, content: bytes) -> None:
        """Raises `OSError` or `Error` if it cannot."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path_of(key), binary=True) as file:
            file.write(content)
        if len(os.listdir(self.folder)) > self._most:  # noqa: PTH208 (paths are slow to make)
            for path in sorted(self.files(), key=lambda path: path.stat().st_mtime)[: -self._most]:
                path.unlink(missing_ok=True)

    def write_soon(self, key: str, content: Callable[[], bytes]) -> None:
        """Within a second, or at exit, or when the key is next asked for."""

        def write() -> None:
            with suppress(OSError, Error):
                self.write(key, content())

        background.writes.put(self.path_of(key), write)

    def files(self) -> list[Path]:
        return [path for path in self.folder.glob(f"*{self._suffix}") if KEY.fullmatch(path.stem)]

    def clear(self) -> int:
        """Remove every file, and any draft that a killed process left. Returns how many files."""
        files = self.files()
        try:
            for path in (*files, *self.folder.glob(".focl-*.tmp")):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise Error(f"Cannot clear {self.folder}: {error.strerror}.") from error
        return len(files)


def peaks_in(cache_dir: Path) -> DiskCache:
    return DiskCache(cache_dir / "peaks", ".json", 100)


def proven_kernels_in(cache_dir: Path) -> DiskCache:
    """The kernels of PyOpenCL programs that earlier runs have found worth tuning."""
    return DiskCache(cache_dir / "kernels", ".txt", 2000)
