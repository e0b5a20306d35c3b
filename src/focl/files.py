"""Writing files so that a crash or a full disk leaves the earlier version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from focl.errors import Error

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


def spreadsheet_text(text: str) -> str:
    """Mark a CSV cell that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
