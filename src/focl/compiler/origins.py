"""Finding the files that a program's source came from, when it was given as text."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from focl.compiler.source import Location, Source
from focl.errors import Error
from focl.files import read_limited
from focl.units import MiB

_UNKNOWN = "<source>"
_LARGEST_FILE = 8 * MiB


def traced(source: Source, files: Iterable[str]) -> Source:
    """Each line comes from where the longest run of lines around it is found."""
    places: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    for path in files:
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
