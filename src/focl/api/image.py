"""Images, which kernels read through a device's texture units."""

import math
from functools import partial
from typing import Any, NoReturn

from focl.api.array import Array
from focl.api.operations import elementwise
from focl.driver import images
from focl.errors import ArgumentError, OutOfMemoryError
from focl.runtime.context import DeviceContext
from focl.runtime.memory import host
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.shapes import Shape
from focl.runtime.memory.view import ImageRegion, KernelAccess
from focl.runtime.queues.timings import command_for


class Image(ImageRegion):
    """Make one with `dev.image`. Its shape is in NumPy's order, so x runs along the last axis."""

    def __init__(
        self,
        device: Any,
        shape: Shape,
        dtype: DType,
        channels: int,
        normalized: bool,
        name: str,
        access: KernelAccess,
    ) -> None:
        self.device = device
        self.shape, self.dtype, self.name, self.access = shape, dtype, name, access
        self.channels, self.normalized = channels, normalized
        self._context: DeviceContext = device.context
        self._extents = (shape if channels == 1 else shape[:-1])[::-1]
        if len(self._extents) not in (2, 3) or 0 in shape or shape[-1] != channels != 1:
            raise ArgumentError(
                "An image has the shape (height, width) or (depth, height, width), and with "
                f"channels= one more axis of that length. Got {shape} with {channels} channel(s)."
            )
        self.rank = len(self._extents)
        self.texel = "f" if normalized or dtype.kind == "f" else "i" if dtype.kind == "i" else "ui"
        form = self._context.driver.cl, device.cl, self._extents, dtype, channels, normalized
        try:
            self.cl = images.create(*form)
        except OutOfMemoryError:
            self._context.pool.trim()
            self.cl = images.create(*form)
        block = Block(self.cl, nbytes := math.prod(shape) * dtype.itemsize)  # type: ignore[arg-type]
        self.region = Region(Allocation(self._context, block, nbytes), 0, nbytes, block.pointer)
        self.region.aligned = True

    def write(self, data: Any) -> None:
        """Replace the pixels with those of a host array, or of an array on any device."""
        if not isinstance(data, Array):
            data = host.source(data, self.shape, self.dtype, "write")
        host.check_match(data, self.shape, self.dtype, "write")
        if not isinstance(data, Array) or data._context is not self._context:
            data = self.device.array(data, name=self.name)
        # Some drivers need the pixels to start at an aligned address.
        self._copy(elementwise.copied(data) if data._origin else data, to_image=True)

    def to_array(self) -> Array:
        """The pixels, in a new array on the same device."""
        array: Array = self.device.empty(self.shape, self.dtype, name=self.name)
        self._copy(array, to_image=False)
        return array

    def numpy(self, out: host.HostArray | None = None) -> host.HostArray:
        return self.to_array().numpy(out)

    def _copy(self, array: Array, *, to_image: bool) -> None:
        queue, pixels = self._context.current.get() or self.device.default_queue, array._live()
        extents = (*self._extents, 1)[:3]
        step = images.Copy(self.cl.int_ptr, pixels.block.handle, pixels.start, extents, to_image)
        queue.throttle()
        accesses = (self.region, to_image), (pixels, not to_image)
        queue.submit(command_for("copy", self.name, pixels.nbytes), accesses, (step,))

    def __reduce__(self) -> tuple[Any, ...]:
        options = {
            each: getattr(self, each) for each in ("channels", "normalized", "name", "access")
        }
        return partial(type(self.device).image, **options), (self.device, self.to_array())

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError("A focl image lives on its device. Call .numpy() to download it.")

    def __repr__(self) -> str:
        return f"<focl.Image {self.name} {self.shape} {self.dtype}, on {self.device.name}>"
