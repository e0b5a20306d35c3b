"""What users write between brackets, and after `local=`."""

import math
import operator
from typing import Any

from focl.errors import ArgumentError
from focl.ndrange import Shape, Target, fits, round_up


def launch_range(kernel: str, key: Any, address_bits: int) -> tuple[Shape, Shape]:
    """The offset and size of `kernel[key]`."""
    if type(key) is int and 0 <= key < 1 << 31:
        return (0,), (key,)
    axes = key if isinstance(key, tuple | list) else (key,)
    if not 1 <= len(axes) <= 3:
        raise ArgumentError(f"{kernel}: a launch has 1 to 3 dimensions, got {len(axes)}.")
    offset, size = zip(*(_axis(kernel, axis) for axis in axes), strict=True)
    ends = [start + extent for start, extent in zip(offset, size, strict=True)]
    if max(*ends, math.prod(size)) >= 1 << address_bits:
        raise ArgumentError(f"{kernel}: the launch is too large for {address_bits}-bit ids.")
    return offset, size


def _axis(kernel: str, axis: Any) -> tuple[int, int]:
    start, stop, step = (axis.start, axis.stop, axis.step) if type(axis) is slice else (0, axis, 1)
    try:
        start, stop = 0 if start is None else operator.index(start), operator.index(stop)
    except TypeError:
        raise ArgumentError(
            f"{kernel}: a launch size is a whole number or start:stop, got {axis!r}. "
            f"Write {kernel}[n](...), and divide with //."
        ) from None
    if step not in (None, 1) or start < 0 or stop < 0:
        raise ArgumentError(f"{kernel}: a launch has no negative bounds and no step, got {axis!r}.")
    return start, max(stop - start, 0)


def group_shape(
    kernel: str, local: Any, size: Shape, required: Shape | None, target: Target
) -> Shape | None:
    """The work-group that the call or the kernel's attribute asks for, if the device has it."""
    if local is None:
        if required is None:
            return None
        local = required[: len(size)]
    try:
        shape = tuple(map(operator.index, local if hasattr(local, "__len__") else [local]))
    except TypeError:
        shape = ()
    if len(shape) != len(size) or min(shape) < 1:
        raise ArgumentError(
            f"{kernel}: local= needs a whole number of 1 or more for each dimension of the size "
            f"{show(size)}, got {local!r}."
        )
    if required is not None and (*shape, 1, 1)[:3] != required:
        raise ArgumentError(
            f"{kernel}: its reqd_work_group_size is {required}, but this launch has groups of "
            f"{show(shape)}. Leave out local=, and give the size as many dimensions."
        )
    # AMD's driver accepts a kernel's own group beyond the limit that it reports.
    if required is None and not fits(shape, target):
        raise ArgumentError(
            f"{kernel}: local={show(shape)} is too large. The device allows {target.largest_group} "
            f"work-items in a group, and {target.largest_extents} along the axes. Make it smaller."
        )
    return shape


def not_dividing(kernel: str, size: Shape, local: Shape, reason: str) -> ArgumentError:
    rounded = ", ".join(f"focl.round_up({n}, {m})" for n, m in zip(size, local, strict=True))
    return ArgumentError(
        f"{kernel}: local={show(local)} does not divide the size {show(size)}, and {reason}. "
        f"Launch {kernel}[{rounded}], which is {show(tuple(map(round_up, size, local)))}, "
        "and have the kernel skip the extra items."
    )


def show(shape: Shape) -> str:
    return str(shape[0] if len(shape) == 1 else shape)
