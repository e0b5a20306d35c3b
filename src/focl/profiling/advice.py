"""What a profile suggests doing next."""

import math
from collections.abc import Iterator, Sequence

from focl.profiling.capture import (
    Process,
    all_rows,
    by_kernel,
    by_kernel_and_size,
    kernel_rows,
    transfer_rows,
)
from focl.profiling.records import Command
from focl.profiling.tables import format_shape
from focl.units import format_bytes, format_seconds

NOTABLE_SECONDS = 1e-3
NOTABLE_SHARE = 0.05
NOTABLE_ITEMS = 4096
NOTABLE_LAUNCHES = 500
NOTABLE_BUILDS = 3
NOTABLE_RETRIEVALS = 20

# A launch from Python costs the host roughly this much on any driver.
LAUNCH_SECONDS = 20e-6


def advice(processes: Sequence[Process]) -> Iterator[str]:
    for check in (_tiny_groups, _heavy_transfers, _short_kernels, _rebuilds):
        yield from (f"Advice: {text}" for text in dict.fromkeys(check(processes)))


def _tiny_groups(processes: Sequence[Process]) -> Iterator[str]:
    kernel_time = sum(row.total for row in kernel_rows(processes))
    for (name, size), stats in by_kernel_and_size(processes).items():
        command, resources = stats.command, stats.command.resources
        notable = math.prod(size) >= NOTABLE_ITEMS and stats.total >= NOTABLE_SHARE * kernel_time
        # A variant's work-groups were chosen by the tuner, small or not.
        if not notable or not resources or command.variant:
            continue
        items = _group_items(command, resources.largest_group)
        if items >= resources.group_multiple:
            continue
        if command.local:
            yield (
                f"{name} runs in work-groups of {format_shape(command.local)}. "
                f"This device prefers a multiple of {resources.group_multiple}."
            )
        else:
            yield (
                f"the size {format_shape(size)} of {name} forces work-groups of at most {items}, "
                f"because a group must divide it. Round the size up to a multiple of "
                f"{resources.group_multiple} or more, and skip the extra items in the kernel."
            )


def _group_items(command: Command, limit: int) -> int:
    """The items in the work-group that was given, or else in the largest one possible."""
    if command.local:
        return math.prod(command.local)
    # Any divisor of the product can be spread over the dimensions.
    items = math.prod(command.size)
    groups = range(1, min(limit, NOTABLE_ITEMS) + 1)
    return max((group for group in groups if items % group == 0), default=1)


def _heavy_transfers(processes: Sequence[Process]) -> Iterator[str]:
    crossings = [row for row in transfer_rows(processes) if row.command.kind in ("write", "read")]
    moving = sum(row.total for row in crossings)
    computing = sum(row.total for row in kernel_rows(processes))
    if computing and moving > max(computing, NOTABLE_SECONDS):
        moved = format_bytes(sum(row.nbytes for row in crossings))
        yield (
            f"transfers of {moved} took {format_seconds(moving)}, and the kernels only "
            f"{format_seconds(computing)}. Keep data on the device between kernels, "
            "or move it through pinned memory on a second queue."
        )


def _short_kernels(processes: Sequence[Process]) -> Iterator[str]:
    device_time = sum(row.total for row in all_rows(processes))
    for name, stats in by_kernel(processes).items():
        if stats.count < NOTABLE_LAUNCHES or stats.median is None:
            continue
        if stats.median < LAUNCH_SECONDS and stats.count * LAUNCH_SECONDS > device_time / 2:
            yield (
                f"{name} was launched {stats.count:,} times for {format_seconds(stats.median)} "
                "each, so the cost of launching dominates. Do more work per launch."
            )


def _rebuilds(processes: Sequence[Process]) -> Iterator[str]:
    for process in processes:
        for name, times, total in process.builds:
            if times >= NOTABLE_BUILDS:
                yield (
                    f"the program of {name} was built {times:,} times from the same source, in "
                    f"{format_seconds(total)}. Build it once, outside the loop."
                )
        for name, times, _ in process.retrievals:
            if times >= NOTABLE_RETRIEVALS:
                yield (
                    f"the kernel {name} was created {times:,} times. Each `program.{name}` makes "
                    "a new one: keep it in a variable."
                )
