"""Fills and copies, which never leave the device unless there are two."""

import numpy as np

from focl.driver import native
from focl.runtime.memory import transfer
from focl.runtime.memory.region import Region
from focl.runtime.queues.timings import command_for
from focl.units import GiB, KiB, MiB

# NVIDIA's driver fills several times faster with this pattern size than with any other.
_BEST_PATTERN = 16
_WORTH_WIDENING = 4 * MiB
# It has also been reported to hang on a single fill of 2 GiB.
_LARGEST_FILL = GiB
_SEED = 16 * KiB
_BETWEEN_DEVICES = 256 * MiB


def fill(region: Region, element: bytes, name: str) -> None:
    if not region.nbytes:
        return
    engine = region.allocation.engine
    stream = engine.current.stream
    stream.throttle()
    # The shortest repeating unit: zero is one byte, whatever its type.
    pattern = element[: (element + element).find(element, 1)]
    with engine.lock:
        if _BEST_PATTERN % len(pattern) or region.start % len(pattern):
            seed = pattern * (min(region.nbytes, _SEED) // len(pattern) or 1)
            steps = _doubling_steps(region, seed)
            stream.keep(seed)
        elif region.nbytes < _WORTH_WIDENING:
            steps = [native.fill(region.block.handle, region.start, region.nbytes, pattern)]
        else:
            widen = engine.info.type != "cpu"
            steps = _fill_steps(region, pattern, _BEST_PATTERN if widen else len(pattern))
        stream.submit(command_for("fill", name, region.nbytes), ((region, True),), steps)


def _fill_steps(region: Region, pattern: bytes, width: int) -> list[native.Step]:
    """A body filled `width` bytes at a time, and the edges that it leaves."""
    start, stop, buffer = region.start, region.stop, region.block.handle
    first, last = start + -start % width, stop - stop % width
    wide = pattern * (width // len(pattern))
    steps = [
        native.fill(buffer, offset, min(_LARGEST_FILL, last - offset), wide)
        for offset in range(first, last, _LARGEST_FILL)
    ]
    edges = [(start, first), (last, stop)]
    return steps + [native.fill(buffer, a, b - a, pattern) for a, b in edges if a < b]


def _doubling_steps(region: Region, seed: bytes) -> list[native.Step]:
    """For patterns that a driver cannot fill with: write a few, then copy what is there."""
    buffer, start, done = region.block.handle, region.start, len(seed)
    steps = [native.write(buffer, start, seed)]
    while more := min(done, region.nbytes - done):
        steps.append(native.copy(buffer, start, buffer, start + done, more))
        done += more
    return steps


def copy(source: Region, target: Region, name: str) -> None:
    if not target.nbytes:
        return
    engine = target.allocation.engine
    if source.allocation.engine is not engine:
        _copy_through_host(source, target, name)
    elif not source.overlaps(target):
        stream = engine.current.stream
        stream.throttle()
        buffers = (source.block.handle, source.start, target.block.handle, target.start)
        step = native.copy(*buffers, source.nbytes)
        accesses = ((source, False), (target, True))
        stream.submit(command_for("copy", name, source.nbytes), accesses, (step,))
    elif source.start != target.start:  # OpenCL refuses to copy between overlapping ranges.
        aside = engine.pool.allocate(source.nbytes, f"a copy of {name}")
        copy(source, aside, "")
        copy(aside, target, name)


def _copy_through_host(source: Region, target: Region, name: str) -> None:
    host = np.empty(min(source.nbytes, _BETWEEN_DEVICES), np.uint8)
    for offset in range(0, source.nbytes, host.size):
        piece = host[: source.nbytes - offset]
        transfer.read(source.part(offset, piece.size), piece, name)
        transfer.write(target.part(offset, piece.size), piece, name)
