"""A folder of the cache, with one file for each key.

A file is replaced whole, so processes need no lock and a killed one leaves nothing half written.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from focl.errors import Error
from focl.files import replacing

KEY = re.compile("[0-9a-f]{32}")


class DiskCache:
    def __init__(self, folder: Path, suffix: str) -> None:
        self.folder = folder
        self._suffix = suffix

    def path_of(self, key: str) -> Path:
        return self.folder / f"{key}{self._suffix}"

    def has(self, key: str) -> bool:
        """Quick enough for a first launch, which a `Path` is not."""
        return os.access(f"{self.folder}{os.sep}{key}{self._suffix}", os.R_OK)

    def files(self) -> list[Path]:
        return [path for path in self.folder.glob(f"*{self._suffix}") if KEY.fullmatch(path.stem)]

    @contextmanager
    def writing(self, key: str, *, binary: bool = False) -> Iterator[IO[Any]]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path_of(key), binary=binary) as file:
            yield file

    def keep_latest(self, count: int) -> None:
        if len(os.listdir(self.folder)) > count:  # noqa: PTH208 (paths are slow to make)
            for path in sorted(self.files(), key=lambda path: path.stat().st_mtime)[:-count]:
                path.unlink(missing_ok=True)

    def clear(self) -> int:
        """Remove every file, and any draft that a killed process left. Returns how many files."""
        files = self.files()
        try:
            for path in (*files, *self.folder.glob(".focl-*.tmp")):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise Error(f"Cannot clear {self.folder}: {error.strerror}.") from error
        return len(files)
