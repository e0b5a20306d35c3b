"""Writing out the exact text that is built, and building an edited copy in its place."""

import hashlib
import re
from pathlib import Path

from focl.compiler import loader
from focl.compiler.source import Source
from focl.errors import Error
from focl.files import replacing


def dump(source: Source, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot make the dump folder {folder}: {error.strerror}.") from error
    # An earlier dump of the same text may have been edited since.
    if not (path := folder / _file_name(source)).exists():
        with replacing(path) as file:
            file.write(source.text)


def replacement(source: Source, folder: Path, expand: loader.Expand) -> Source:
    """The file in `folder` that is named as the dump of `source` would be, or else `source`."""
    path = folder / _file_name(source)
    return loader.load(path, expand=expand) if path.is_file() else source


def _file_name(source: Source) -> str:
    stem = re.sub(r"-[0-9a-f]{12}$|\W", "", Path(source.name).stem)[:64]
    return f"{stem}-{hashlib.sha256(source.text.encode()).hexdigest()[:12]}.cl"
