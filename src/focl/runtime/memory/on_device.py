"""Fills and copies, which never leave the device."""

from collections.abc import Sequence

from focl.driver.discovery import DeviceInfo
from focl.driver.steps import Copy, Fill, Step, Write
from focl.runtime.memory.pool import Pool
from focl.runtime.memory.region import Region
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.timings import command_for
from focl.units import GiB, KiB, MiB

# NVIDIA's driver fills several times faster with this pattern size than with any other.
_BEST_PATTERN = 16
_WORTH_WIDENING = 4 * MiB
# It has also been reported to hang on a single fill of 2 GiB.
_LARGEST_FILL = GiB
_SEED = 16 * KiB


def fill(queue: CommandQueue, region: Region, element: bytes, name: str) -> None:
    if not region.nbytes:
        return
    info = queue.scheduler.info
    queue.throttle()
    # The shortest repeating unit: zero is one byte, whatever its type.
    pattern = element[: (element + element).find(element, 1)]
    with queue.scheduler.lock:
        steps: Sequence[Step] | None = _fill_steps(region, pattern, info)
        if not steps:
            seed = pattern * (min(region.nbytes, _SEED) // len(pattern) or 1)
            steps = _doubling_steps(region, seed)
            queue.keep(seed)
        queue.submit(command_for("fill", name, region.nbytes), ((region, True),), steps)


def _fill_steps(region: Region, pattern: bytes, info: DeviceInfo) -> list[Fill] | None:
    """None if the driver cannot make this fill."""
    if _BEST_PATTERN % len(pattern) or region.start % len(pattern) or not info.quirks.fills:
        return None
    if region.nbytes < _WORTH_WIDENING:
        fills = [Fill(region.block.handle, region.start, region.nbytes, pattern)]
    else:
        width = len(pattern) if info.type == "cpu" else _BEST_PATTERN
        fills = _body_and_edges(region, pattern, width)
    # The driver's own kernel counts patterns from the start of the buffer, with its narrow ids.
    reach = max((each.offset + each.nbytes) // len(each.pattern) for each in fills)
    return fills if reach <= info.max_offset else None


def _body_and_edges(region: Region, pattern: bytes, width: int) -> list[Fill]:
    """The body is filled `width` bytes at a time."""
    start, stop, buffer = region.start, region.stop, region.block.handle
    first, last = start + -start % width, stop - stop % width
    wide = pattern * (width // len(pattern))
    body = [
        Fill(buffer, offset, min(_LARGEST_FILL, last - offset), wide)
        for offset in range(first, last, _LARGEST_FILL)
    ]
    edges = [(start, first), (last, stop)]
    return body + [Fill(buffer, a, b - a, pattern) for a, b in edges if a < b]


def _doubling_steps(region: Region, seed: bytes) -> list[Step]:
    """Where a driver cannot fill: write a few, then copy what is there."""
    buffer, start, done = region.block.handle, region.start, len(seed)
    steps: list[Step] = [Write(buffer, start, seed)]
    while more := min(done, region.nbytes - done):
        steps.append(Copy(buffer, buffer, start, start + done, more))
        done += more
    return steps


def copy(queue: CommandQueue, source: Region, target: Region, name: str) -> None:
    """The regions must not overlap, which OpenCL refuses."""
    if target.nbytes:
        queue.throttle()
        buffers = (source.block.handle, target.block.handle)
        step = Copy(*buffers, source.start, target.start, source.nbytes)
        accesses = ((source, False), (target, True))
        queue.submit(command_for("copy", name, source.nbytes), accesses, (step,))


def move(queue: CommandQueue, pool: Pool, source: Region, target: Region, name: str) -> None:
    """A copy between regions that may overlap."""
    if not source.overlaps(target):
        copy(queue, source, target, name)
    elif source.start != target.start:
        aside = pool.allocate(queue, source.nbytes, f"a copy of {name}")
        copy(queue, source, aside, "")
        copy(queue, aside, target, name)
