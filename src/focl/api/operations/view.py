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


class View(TypedRegion):
    """Its `region` spans its elements, with whatever lies between them."""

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
        start, size = start + skip, dtype.itemsize
        if strides is None or shapes.is_contiguous(shape, strides):
            strides, before, length = None, 0, math.prod(shape)
        else:
            before, length = shapes.span(shape, strides)
        region = whole.part(start - before * size if length else 0, length * size)
        view = type(self)(self.device, region, shape, dtype, self._name, self._access)
        if strides or region is not whole:
            view._strides, view._origin = strides, (whole, start)
        return view

    def _transposed(self, axes: Shape) -> Self:
        shape, steps = (tuple(own[each] for each in axes) for own in (self._shape, self._steps))
        return self._viewed(shape, steps)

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
