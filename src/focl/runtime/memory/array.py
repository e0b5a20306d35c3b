"""Arrays in device memory."""

import math
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from focl.driver import ecosystem
from focl.errors import ArgumentError
from focl.runtime.datatypes import DType, device_dtype
from focl.runtime.memory import host, on_device, shapes, sharing, transfer
from focl.runtime.memory.host import HostArray
from focl.runtime.memory.region import Region
from focl.runtime.memory.shapes import Shape, ShapeLike
from focl.runtime.packing import MismatchError, pack
from focl.runtime.queues.events import Event
from focl.runtime.queues.timings import command_for

if TYPE_CHECKING:
    from focl.runtime.device import Device
    from focl.runtime.engine import Engine

KernelAccess = Literal["r", "w", "rw"]
UNNAMED = "(unnamed)"
_SEQUENCES = (list, tuple, np.ndarray)


class Array:
    """Contiguous elements on a device, in C order. Make one with `dev.array` or `dev.empty`."""

    __slots__ = ("__weakref__", "_access", "_dtype", "_name", "_owner", "_shape", "region")

    def __init__(
        self,
        region: Region,
        shape: Shape,
        dtype: DType,
        name: str,
        access: KernelAccess,
        owner: bool = False,
    ) -> None:
        self.region = region
        self._shape = shape
        self._dtype = dtype
        self._name = name
        self._access = access
        self._owner = owner

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def name(self) -> str:
        """What profiles and errors call this array and its views."""
        return self._name

    @property
    def access(self) -> KernelAccess:
        """What kernels may do with the array. The host may always read and write it."""
        return self._access

    @property
    def device(self) -> "Device":
        return self.region.allocation.engine.device

    @property
    def cl(self) -> ecosystem.RawArray:
        """A `pyopencl.array.Array` of the same memory, on the current queue."""
        return sharing.export(self._live(), self._shape, self._dtype)

    def numpy(self, out: HostArray | None = None) -> HostArray:
        """Wait for the contents, and return them in a new array or in `out`."""
        region = self._live()
        if out is None:
            out = np.empty(self._shape, self._dtype)
        else:
            host.check_destination(out, self._shape, self._dtype, "numpy(out=)")
            if not host.is_direct(out):
                out[...] = self.numpy().reshape(out.shape)
                return out
        if region.nbytes:
            transfer.read(region, out, self._name)
        return out

    def write(self, data: Any) -> None:
        """Replace the contents with those of a host array, or of an array on any device."""
        region = self._live()
        if isinstance(data, Array):
            host.check_match(data, self._shape, self._dtype, "write")
            on_device.copy(data._live(), region, self._name)
        else:
            transfer.write(region, host.source(data, self._shape, self._dtype, "write"), self._name)

    def write_async(self, data: HostArray) -> Event:
        """Start a write. Leave `data` unchanged until the event is reached."""
        return self._start("write", host.source(data, self._shape, self._dtype, "write_async"))

    def read_async(self, out: HostArray) -> Event:
        """Start a read. `out` holds the contents once the event is reached."""
        host.check_destination(out, self._shape, self._dtype, "read_async")
        if not host.is_direct(out):
            raise ArgumentError(
                "read_async needs a C-contiguous array in native byte order. Use numpy(out=)."
            )
        return self._start("read", out)

    def _start(self, kind: Literal["read", "write"], data: HostArray) -> Event:
        region = self._live()
        engine = region.allocation.engine
        engine.current.stream.throttle()
        with engine.lock:
            if not region.nbytes:
                return Event(engine.current.stream.mark())
            command = command_for(kind, self._name, region.nbytes)
            return Event(transfer.start(command, region, data))

    def fill(self, value: Any) -> None:
        """Set every element to a number or, for a structured dtype, a tuple, dict or record."""
        region = self._live()
        try:
            element = pack(value, self._dtype)
        except MismatchError as mismatch:
            raise mismatch.of(f"Filling an array of {self._dtype}") from None
        on_device.fill(region, element, self._name)

    def copy(self, *, name: str | None = None) -> "Array":
        """A new array with the same contents, which kernels may read and write."""
        engine = self._live().allocation.engine
        twin = allocate(engine, self._shape, self._dtype, name or self._name, "rw")
        twin.write(self)
        return twin

    def free(self) -> None:
        """Give up the memory now, views included. Freeing a view leaves its parent as it is."""
        if self._owner:
            self.region.free()
        self.region = self.region.allocation.engine.freed

    def reshape(self, *shape: ShapeLike) -> "Array":
        """A view with another shape. One extent may be -1."""
        spelling: Any = shape[0] if len(shape) == 1 else shape
        new_shape = shapes.reshaped(self.size, spelling)
        return Array(self._live(), new_shape, self._dtype, self._name, self._access)

    def view(
        self, dtype: "DTypeLike | None" = None, *, access: KernelAccess | None = None
    ) -> "Array":
        """The same bytes as another dtype (`"uint8"` for raw bytes), or with less access."""
        access = access or self._access
        if checked_access(access) not in self._access:
            raise ArgumentError(
                f"A view of a {self._access!r} array cannot have access {access!r}."
            )
        new = self._dtype if dtype is None else device_dtype(dtype)
        shape = self._shape
        if new.itemsize != self._dtype.itemsize:
            row = math.prod(shape[-1:]) * self._dtype.itemsize
            if row % new.itemsize:
                raise ArgumentError(
                    f"Cannot view rows of {row} bytes as {new}, which has {new.itemsize}. "
                    "Slice or reshape the array first."
                )
            shape = (*shape[:-1], row // new.itemsize)
        if self._live().start % new.base.alignment:
            raise ArgumentError(
                f"This view starts at byte {self.region.start}, where {new} would be misaligned. "
                "Take a copy() first."
            )
        return Array(self.region, shape + new.shape, new.base, self._name, access)

    def __getitem__(self, index: Any) -> Any:
        """A view of a contiguous slice, or the value of one element."""
        view = self._select(index)
        if view._shape:
            return view
        spelled_out = ... not in (index if isinstance(index, tuple) else (index,))
        return view.numpy()[()] if spelled_out else view

    def __setitem__(self, index: Any, value: Any) -> None:
        view = self._select(index)
        if isinstance(value, Array):
            view.write(value)
        elif isinstance(value, _SEQUENCES) and not (isinstance(value, tuple) and view.dtype.names):
            view.write(host.broadcast(value, view._shape, view._dtype))
        else:
            view.fill(value)

    def _select(self, index: Any) -> "Array":
        first, shape = shapes.select(self._shape, index)
        itemsize = self._dtype.itemsize
        region = self._live().part(first * itemsize, math.prod(shape) * itemsize)
        return Array(region, shape, self._dtype, self._name, self._access)

    def _live(self) -> Region:
        if self.region.allocation.block is None:
            raise ArgumentError(f"The array {self._name} was freed, and can no longer be used.")
        return self.region

    def __len__(self) -> int:
        if not self._shape:
            raise ArgumentError("An array of no dimensions has no length.")
        return self._shape[0]

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError("A focl array lives on its device. Call .numpy() to download it.")

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("A focl array cannot be pickled. Use .numpy(), or .copy() for a copy.")

    def __repr__(self) -> str:
        where = "freed" if self.region.allocation.block is None else f"on {self.device.name}"
        return f"<focl.Array {self._name} {self._shape} {self._dtype}, {where}>"


def checked_access(access: KernelAccess) -> KernelAccess:
    if access not in ("rw", "r", "w"):
        raise ArgumentError(f'access is "r", "w" or "rw", got {access!r}.')
    return access


def allocate(
    engine: "Engine", shape: Shape, dtype: DType, name: str | None, access: KernelAccess
) -> Array:
    name = UNNAMED if name is None else str(name) or UNNAMED
    if access != "rw":
        checked_access(access)
    region = engine.pool.allocate(math.prod(shape) * dtype.itemsize, name)
    if engine.poison:
        on_device.fill(region, b"\xff", "")
    if dtype.shape:
        shape, dtype = shape + dtype.shape, dtype.base
    return Array(region, shape, dtype, name, access, True)


def swap(first: Array, second: Array) -> None:
    """Exchange the memory of two arrays, in constant time. Views stay with their memory."""
    if not (isinstance(first, Array) and isinstance(second, Array)):
        raise ArgumentError("swap needs two focl arrays.")
    one, other = first._live(), second._live()
    alike = first._shape == second._shape and first._dtype == second._dtype
    if not alike or one.allocation.engine is not other.allocation.engine:
        raise ArgumentError(
            f"swap needs arrays of one shape, dtype and device; got {first!r} and {second!r}."
        )
    first.region, second.region = other, one
    first._owner, second._owner = second._owner, first._owner


def adopt(engine: "Engine", array: ecosystem.RawArray) -> Array:
    """A view of a PyOpenCL array."""
    region = sharing.adopt_array(engine, array)
    return Array(region, array.shape, device_dtype(array.dtype), UNNAMED, "rw")
