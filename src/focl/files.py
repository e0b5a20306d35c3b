"""Reading files of bounded size, and writing them so that no crash leaves half of one."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from focl.errors import Error
from focl.units import MiB, format_bytes

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a draft that takes the place of `path` once the block has ended without error."""
    target = Path(path).resolve()
    draft = target.with_name(f".focl-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") if binary else draft.open("x", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def read_limited(path: StrPath, most: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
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
