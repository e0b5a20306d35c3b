"""The record that a failing work-item fills in, and the message made from it."""

from collections.abc import Iterator

import numpy as np

from focl.compiler.formats import MAX_VALUES
from focl.compiler.interface import Legend, Site
from focl.compiler.source import Source
from focl.units import KiB

MAX_SITES = 256
"""The most sites of rounding that a probe can watch."""
ENOUGH = 256
"""The values of a site that a test must have seen."""

RECORD = np.dtype(
    [
        ("claimed", "u4"),
        ("launch", "u4"),
        ("site", "u4"),
        ("dimensions", "u4"),
        ("kinds", "u4", MAX_VALUES),
        ("path", "u8"),
        ("item", "u8", 3),
        ("values", "u8", MAX_VALUES),
        ("rich", "u4", MAX_SITES),
    ],
    align=True,
)
SINK_OFFSET = 4 * KiB
SINK_BYTES = 60 * KiB
BUFFER_BYTES = SINK_OFFSET + SINK_BYTES
_SIZE, _FLOAT, _SIGNED = 15, 16, 32


def describe(record: np.void, legend: Legend, source: Source) -> str:
    """What went wrong, to which work-item, and where: the failed check, then each caller."""
    site = legend.sites[record["site"]]
    item = tuple(record["item"][: record["dimensions"]].tolist())
    lines = [f"{source.locate(site.line)}: {_problem(record, site, legend)}, work-item {item}"]
    for frame in _frames(site, int(record["path"]), legend):
        location = source.locate(frame.line)
        lines += [f"  in {frame.function}, {location}", f"    {location.text.strip()}"]
    return "\n".join(lines)


def _problem(record: np.void, site: Site, legend: Legend) -> str:
    if site.message:
        return site.message.filled(map(_typed, record["values"], record["kinds"]))
    offset, size, name = record["values"].view("i8")[:3].tolist()
    count = size // site.element
    # An access that starts inside the array is reported at its first element outside.
    index = count if 0 <= offset < size else offset // site.element
    elements = "1 element" if count == 1 else f"{count} elements"
    return f"index {index} is out of bounds for {legend.arrays[name]} ({elements})"


def _frames(site: Site, path: int, legend: Legend) -> Iterator[Site]:
    yield site
    known = dict(legend.callers)
    for _ in known:  # Overloads share a name, so one may seem to call itself.
        if not (callers := known.get(site.function)):
            return
        path, choice = divmod(path, len(callers))
        yield (site := callers[choice])


def _typed(bits: np.uint64, kind: np.uint32) -> np.generic:
    letter = "f" if kind & _FLOAT else "i" if kind & _SIGNED else "u"
    value: np.generic = np.frombuffer(bits.tobytes(), f"{letter}{kind & _SIZE}")[0]
    return value
