"""Where an array's elements lie: all that an operation needs to know of it."""

import math
from typing import Any, Self

from focl.errors import ArgumentError
from focl.runtime.context import DeviceContext
from focl.runtime.memory import on_device, shapes
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.region import Region
from focl.runtime.memory.shapes import Shape
from focl.runtime.memory.view import UNNAMED, KernelAccess, TypedRegion
from focl.runtime.queues.command_queue import CommandQueue

# Indices are 32 bits wide where they fit, with room for a loop to step past its end.
NARROW = 1 << 30

Layout = tuple[DType, Shape, Shape | None, bool]
"""All that a plan depends on: the dtype, shape and strides, and whether indices must be wide."""


class View(TypedRegion):
    """If it is not contiguous, its `region` is that of the whole array."""

    __slots__ = ("_context", "_origin", "_owner", "device")

    def __init__(
        self,
        device: Any,
        region: Region,
        shape: Shape,
        dtype: DType,
        name: str,
        access: KernelAccess,
        owner: bool = False,
    ) -> None:
        self.device = device
        self._context: DeviceContext = device.context
        self.region = region
        self._shape = shape
        self._dtype = dtype
        self._name = name
        self._access = access
        self._owner = owner
        self._strides = None
        self._origin: tuple[Region, int] | None = None
        """For a part of an array: the whole, and how many bytes into it the first element is."""

    @classmethod
    def _allocate(
        cls,
        device: Any,
        shape: Shape,
        dtype: DType,
        name: str = UNNAMED,
        access: KernelAccess = "rw",
    ) -> Self:
        context: DeviceContext = device.context
        queue = context.current.get() or device.default_queue
        region = context.pool.allocate(queue, math.prod(shape) * dtype.itemsize, name)
        if context.poison:
            on_device.fill(queue, region, b"\xff", "")
        return cls(device, region, shape, dtype, name, access, True)

    def _queue(self) -> CommandQueue:
        return self._context.current.get() or self.device.default_queue

    @property
    def _steps(self) -> Shape:
        """The distance between neighbours along each axis, in elements."""
        return self._strides or shapes.contiguous_strides(self._shape)

    def _viewed(
        self, shape: Shape, strides: Shape | None, skip: int = 0, dtype: DType | None = None
    ) -> Self:
        """A view that starts `skip` bytes further on. `strides` count elements of its own dtype."""
        dtype = self._dtype if dtype is None else dtype
        whole, start = self._origin or (self.region, 0)
        self._live()
        if strides and not shapes.is_contiguous(shape, strides):
            region, start = whole, start + skip
        else:
            nbytes = math.prod(shape) * dtype.itemsize
            start = start + skip if nbytes else 0
            region, strides = whole.part(start, nbytes), None
        view = type(self)(self.device, region, shape, dtype, self._name, self._access)
        if strides or region is not whole:
            view._strides, view._origin = strides, (whole, start)
        return view

    def _transposed(self, axes: Shape) -> Self:
        shape, steps = self._shape.__getitem__, self._steps.__getitem__
        return self._viewed(tuple(map(shape, axes)), tuple(map(steps, axes)))

    @property
    def _layout(self) -> "Layout":
        whole = self._origin[0] if self._origin else self.region
        return (
            self._dtype,
            self._shape,
            self._strides,
            whole.nbytes >= NARROW * self._dtype.itemsize,
        )

    @property
    def _first_byte(self) -> int:
        whole, start = self._origin or (self.region, 0)
        return whole.start + start

    def _overlaps(self, other: "View") -> bool:
        if not self.region.overlaps(other.region):
            return False
        (start, stop), (other_start, other_stop) = self._span(), other._span()
        return start < other_stop and other_start < stop

    def _span(self) -> tuple[int, int]:
        (low, high), size = shapes.span(self._shape, self._steps), self._dtype.itemsize
        return self._first_byte + low * size, self._first_byte + (high + 1) * size

    def _pointer(self) -> tuple[TypedRegion, int]:
        """What to pass to a kernel, and the index of the first element in that.

        The whole array needs no sub-buffer and no other form of the kernel, unlike a part of it.
        """
        if self._origin is None and self._access == "rw":
            return self, 0
        whole, start = self._origin or (self.region, 0)
        size = self._dtype.itemsize
        self._live()
        if start % size:
            whole = whole.part(start % size, whole.nbytes - start % size)
        elements = TypedRegion(whole, (whole.nbytes // size,), self._dtype, self._name, "rw")
        return elements, start // size

    def _require_contiguous(self, purpose: str) -> None:
        if self._strides:
            raise ArgumentError(
                f"{purpose} needs a contiguous array, and this view of {self._name} is not. "
                "Take a .copy() of it first."
            )
