"""Creating images and samplers, and copying between an image and a buffer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from focl.driver.native import lib
from focl.driver.patching import construct
from focl.driver.status import translating
from focl.errors import ArgumentError

_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_FLOATS = {"float16": "HALF_FLOAT", "float32": "FLOAT"}
_ADDRESSING = ("clamp_to_edge", "clamp", "none", "repeat", "mirrored_repeat")
_FILTERS = ("nearest", "linear")
_ORIGIN = 0, 0, 0


def create(
    context: cl.Context,
    device: cl.Device,
    extents: tuple[int, ...],
    dtype: np.dtype[Any],
    channels: int,
    normalized: bool,
) -> cl.Image:
    """`extents` start with the width."""
    if not device.image_support:
        raise ArgumentError(f"{device.name} has no images. Use an array.")
    kind = cl.mem_object_type.IMAGE2D if len(extents) == 2 else cl.mem_object_type.IMAGE3D
    names = ("width", "height", "depth")[: len(extents)]
    limits = tuple(getattr(device, f"image{len(extents)}d_max_{each}") for each in names)
    if any(extent > limit for extent, limit in zip(extents, limits, strict=True)):
        raise ArgumentError(
            f"An image on {device.name} may have the shape {limits[::-1]} at most, got "
            f"{extents[::-1]}. Split it, or use an array."
        )
    format, flags = _format(dtype, channels, normalized), cl.mem_flags.READ_WRITE
    with translating("Creating an image"):
        if format not in cl.get_supported_image_formats(context, flags, kind):
            raise ArgumentError(
                f"{device.name} has no image of {channels} {dtype} channel(s). Try 4 channels."
            )
        image: cl.Image = construct(
            "Image", context, flags, format, extents, _through_create_image=True
        )
        return image


def _format(dtype: np.dtype[Any], channels: int, normalized: bool) -> cl.ImageFormat:
    if channels not in _ORDERS:
        raise ArgumentError(f"An image has 1, 2 or 4 channels, got {channels!r}.")
    kinds = {"i": ("SIGNED", "SNORM"), "u": ("UNSIGNED", "UNORM")}.get(dtype.kind)
    name = f"{kinds[normalized]}_INT{8 * dtype.itemsize}" if kinds else _FLOATS.get(dtype.name, "")
    if not hasattr(cl.channel_type, name):
        raise ArgumentError(
            f"An image holds float32, float16, or integers of up to {16 if normalized else 32} "
            f'bits; got {dtype}. Convert the data with .astype("float32").'
        )
    return cl.ImageFormat(
        getattr(cl.channel_order, _ORDERS[channels]), getattr(cl.channel_type, name)
    )


def sampler(context: cl.Context, normalized: bool, addressing: str, filter: str) -> cl.Sampler:
    for what, given, known in (
        ("addressing", addressing, _ADDRESSING),
        ("filter", filter, _FILTERS),
    ):
        if given not in known:
            raise ArgumentError(f"{what} is one of {', '.join(known)}; got {given!r}.")
    if "repeat" in addressing and not normalized:
        raise ArgumentError(f"The addressing {addressing!r} needs normalized=True.")
    modes = getattr(cl.addressing_mode, addressing.upper()), getattr(cl.filter_mode, filter.upper())
    with translating("Creating a sampler"):
        return cl.Sampler(context, normalized, *modes)


class Copy(NamedTuple):
    """The step that copies all of an image, from or to a buffer."""

    image: int
    buffer: int
    offset: int
    extents: Sequence[int]
    to_image: bool

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        image, buffer, offset, extents, to_image = self
        if to_image:
            call, place = lib.clEnqueueCopyBufferToImage, (buffer, image, offset, _ORIGIN, extents)
        else:
            call, place = lib.clEnqueueCopyImageToBuffer, (image, buffer, _ORIGIN, extents, offset)  # type: ignore[assignment]
        return call(queue, *place, count, waits, event)  # type: ignore[no-any-return]
