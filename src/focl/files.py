"""Reading files of bounded size, and writing them so that no crash leaves half of one."""

import itertools
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from focl.errors import ArgumentError, Error
from focl.units import MiB, format_bytes

StrPath = str | os.PathLike[str]

# No writer pauses for this long, so an older draft was left by a process that was killed.
_ABANDONED_SECONDS = 600


@contextmanager
def replacing(path: StrPath, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a draft that takes the place of `path` once the block has ended without error."""
    target = _checked(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a terminal must stay what it is.
            with _open(target, "w", binary) as file:
                yield file
        else:
            with _draft_of(target) as draft, _open(draft, "x", binary) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(target))  # A link must stay a link.
    _sweep(target.parent)
    draft = target.with_name(f".focl-{os.urandom(8).hex()}.tmp")
    try:
        yield draft
        with suppress(OSError):  # The file may be new, or its file system may have no modes.
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _sweep(folder: Path) -> None:
    for draft in folder.glob(".focl-*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _open(path: Path, mode: str, binary: bool) -> IO[Any]:
    if binary:
        return path.open(f"{mode}b")
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def checked_destination(path: StrPath, suffixes: Collection[str]) -> Path:
    """Refuse a path that a result could not be saved at, before any work is spent on it."""
    path = _checked(path)
    if path.suffix.lower() not in suffixes:
        raise ArgumentError(f"Cannot save {path}: it must end in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise ArgumentError(f"Cannot save {path}: there is no folder {path.parent}.")
    return path


def _checked(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"A path is a str or a pathlib.Path, got {path!r}.")
    return Path(path)


def read_limited(path: StrPath, most: int) -> bytes:
    try:
        with _checked(path).open("rb") as file:
            oversized = os.fstat(file.fileno()).st_size > most
            # Pipes have no size, so the limit also holds while reading.
            pieces = iter(lambda: file.read(MiB), b"")
            content = b"" if oversized else b"".join(itertools.islice(pieces, most // MiB + 1))
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from error
    if oversized or len(content) > most:
        raise Error(f"{path} is larger than the limit of {format_bytes(most)}.")
    return content


def spreadsheet_text(text: str) -> str:
    """Mark a CSV cell that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
