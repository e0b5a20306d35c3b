"""Which files a PyOpenCL program's source came from. PyOpenCL is only ever given the text."""

import contextlib
import os
import sys
from collections import defaultdict, deque
from pathlib import Path
from types import FrameType
from typing import Any

from focl.compiler.source import Location, Source
from focl.errors import Error
from focl.files import read_limited
from focl.units import MiB

_SUFFIXES = (".cl", ".ocl", ".c", ".h")
_UNKNOWN = "<source>"
_FILES_KEPT = 256
_LARGEST_FILE = 8 * MiB

_candidates: deque[str] = deque(maxlen=_FILES_KEPT)


def watch_files() -> None:
    """From now on, note the OpenCL C files that are opened."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and str(path := arguments[0]).endswith(_SUFFIXES):
            _note(os.path.abspath(path))  # noqa: PTH100 (it must not raise)

    sys.addaudithook(audit)


def note_callers() -> None:
    """The source may be a string in one of the Python files that are building it."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        _note(frame.f_code.co_filename)
        frame = frame.f_back


def _note(path: str) -> None:
    if path not in _candidates:
        _candidates.append(path)


def traced(source: Source) -> Source:
    """Each line comes from where the longest run of lines around it is found."""
    places: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    for path in list(_candidates):
        with contextlib.suppress(Error):
            text = read_limited(Path(path), _LARGEST_FILE).decode("utf-8-sig", "replace")
            for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
                places[line.strip()].add((path, number))
    # The lengths of the runs that end at each line, by their file and their distance from it.
    runs: list[dict[tuple[str, int], int]] = []
    for index, origin in enumerate(source.origins):
        before, text = runs[-1] if runs else {}, origin.text.strip()
        found = places.get(text, ()) if origin.file == _UNKNOWN else ()
        shifts = {(path, number - index) for path, number in found} if text else before
        runs.append({shift: before.get(shift, 0) + bool(text) for shift in shifts})
    origins = list(source.origins)
    later: dict[tuple[str, int], int] = {}
    for index in reversed(range(len(runs))):
        later = {shift: later.get(shift, length) for shift, length in runs[index].items()}
        if later:
            path, shift = max(sorted(later), key=later.__getitem__)
            origins[index] = Location(path, index + shift, origins[index].text)
    return source._replace(origins=tuple(origins))
