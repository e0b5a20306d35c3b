"""Arrays in device memory."""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from focl.api.events import Event
from focl.driver import ecosystem
from focl.errors import ArgumentError
from focl.runtime.context import DeviceContext
from focl.runtime.memory import host, on_device, shapes
from focl.runtime.memory.datatypes import DType, device_dtype
from focl.runtime.memory.host import HostArray
from focl.runtime.memory.host_memory import await_transfers
from focl.runtime.memory.packing import MismatchError, pack
from focl.runtime.memory.region import Region
from focl.runtime.memory.shapes import Shape, ShapeLike
from focl.runtime.memory.transfer import Direction
from focl.runtime.memory.view import UNNAMED, KernelAccess, TypedRegion
from focl.runtime.queues.command_queue import CommandQueue, faults_of
from focl.runtime.queues.fence import NO_FAULTS
from focl.runtime.queues.timings import command_for

_SEQUENCES = (list, tuple, np.ndarray)


class Array(TypedRegion):
    """Contiguous elements on a device, in C order. Make one with `dev.array` or `dev.empty`."""

    __slots__ = ("__weakref__", "_context", "_owner", "device")
    __array_priority__ = 100  # Makes `host == array` ask this side.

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

    def _queue(self) -> CommandQueue:
        return self._context.current.get() or self.device.default_queue

    @property
    def cl(self) -> ecosystem.RawArray:
        """A `pyopencl.array.Array` of the same memory, on the current queue."""
        region, context = self._live(), self._context
        if context.faults.watched:  # PyOpenCL's reads would not raise a failure.
            with context.lock:
                spoilt = faults_of(((region, False),))
            if not context.gated:
                context.sync()
            context.conclude(spoilt)
        return context.shared.export(self._queue(), self)

    @cl.setter
    def cl(self, value: ecosystem.RawArray) -> None:
        """`x.cl += 1` ends by assigning the array to itself, which copies nothing."""
        if not ecosystem.is_array(value):
            raise ArgumentError(".cl takes a PyOpenCL array. For other data, assign to x[...].")
        self.write(adopt(self.device, value))

    def numpy(self, out: HostArray | None = None) -> HostArray:
        """Wait for the contents, and return them in a new array or in `out`."""
        region = self._live()
        if out is None:
            out = np.empty(self._shape, self._dtype)
        else:
            host.check_destination(out, self._shape, self._dtype, "numpy(out=)")
            await_transfers(out, writes=True)
            if not host.is_direct(out):
                out[...] = self.numpy().reshape(out.shape)
                return out
        if region.nbytes:
            self._context.transfers.read(self._queue(), region, out, self._name)
        return out

    def write(self, data: Any) -> None:
        """Replace the contents with those of a host array, or of an array on any device."""
        region, context, queue = self._live(), self._context, self._queue()
        if not isinstance(data, Array):
            data = host.source(data, self._shape, self._dtype, "write")
            await_transfers(data)
            context.transfers.write(queue, region, host.contiguous(data), self._name)
            return
        host.check_match(data, self._shape, self._dtype, "write")
        if data._context is context:
            on_device.move(queue, context.pool, data._live(), region, self._name)
        else:
            other, queues = data._context.transfers, (data._queue(), queue)
            context.transfers.copy_from(other, queues, data._live(), region, self._name)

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

    def _start(self, kind: Direction, data: HostArray) -> Event:
        region, context, queue = self._live(), self._context, self._queue()
        if not region.nbytes:
            event: Event = self.device.current_queue.record()
            return event
        fence = context.transfers.start(
            queue, command_for(kind, self._name, region.nbytes), region, data
        )
        spoilt = NO_FAULTS
        if kind == "read" and context.faults.watched:
            with context.lock:
                spoilt = fence.faults | faults_of(((region, False),))
                spoilt = frozenset(
                    each for each in spoilt if each in fence.faults or each.is_due(waited_for=True)
                )
                queue.doubtful_reads = {
                    each for each in queue.doubtful_reads | spoilt if each.matters
                }
        return Event(queue, fence, spoilt)

    def fill(self, value: Any) -> None:
        """Set every element to a number or, for a structured dtype, a tuple, dict or record."""
        region = self._live()
        try:
            await_transfers(value)
            element = pack(value, self._dtype)
        except MismatchError as mismatch:
            raise mismatch.of(f"Filling an array of {self._dtype}") from None
        on_device.fill(self._queue(), region, element, self._name)

    def copy(self, *, name: str | None = None) -> "Array":
        """A new array with the same contents, which kernels may read and write."""
        self._live()
        twin = allocate(self.device, self._shape, self._dtype, name or self._name, "rw")
        twin.write(self)
        return twin

    def free(self) -> None:
        """Give up the memory now, views included. Freeing a view leaves its parent as it is."""
        if self._owner:
            self.region.free()
        self.region = self._context.freed

    def reshape(self, *shape: ShapeLike) -> "Array":
        """A view with another shape. One extent may be -1."""
        spelling: Any = shape[0] if len(shape) == 1 else shape
        new_shape = shapes.reshaped(self.size, spelling)
        return Array(self.device, self._live(), new_shape, self._dtype, self._name, self._access)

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
        return Array(self.device, self.region, shape + new.shape, new.base, self._name, access)

    def __getitem__(self, index: Any) -> Any:
        """A view of a contiguous slice, or the value of one element."""
        view = self._select(index)
        if view._shape:
            return view
        spelled_out = ... not in (index if isinstance(index, tuple) else (index,))
        if not spelled_out:
            return view
        element = view.numpy()
        element.flags.writeable = False  # Or `a[i]["mass"] = 5` would change only this copy.
        return element[()]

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
        return Array(self.device, region, shape, self._dtype, self._name, self._access)

    def __bool__(self) -> bool:
        try:
            return bool(self.numpy() if self.size == 1 else np.broadcast_to(False, self._shape))
        except ValueError as error:
            raise ArgumentError(f"{error}. Download it with .numpy() first.") from None

    def __eq__(self, other: object) -> "Array":  # type: ignore[override]
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> "Array":  # type: ignore[override]
        return self._compare(operator.ne, other)

    __hash__ = object.__hash__

    def _compare(self, comparison: Callable[[Any, Any], Any], other: Any) -> "Array":
        """NumPy's answer, as a device array. It is worked out on the host."""
        host.check_plain(other)
        other = other.numpy() if isinstance(other, Array) else other
        await_transfers(other)
        try:
            answer = comparison(self.numpy(), other)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Cannot compare {self!r} with this: {error}") from None
        result: Array = self.device.array(np.asarray(answer))
        return result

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
    device: Any, shape: Shape, dtype: DType, name: str | None, access: KernelAccess
) -> Array:
    context: DeviceContext = device.context
    queue = context.current.get() or device.default_queue
    name = UNNAMED if name is None else str(name) or UNNAMED
    if access != "rw":
        checked_access(access)
    region = context.pool.allocate(queue, math.prod(shape) * dtype.itemsize, name)
    if context.poison:
        on_device.fill(queue, region, b"\xff", "")
    if dtype.shape:
        shape, dtype = shape + dtype.shape, dtype.base
    return Array(device, region, shape, dtype, name, access, True)


def swap(first: Array, second: Array) -> None:
    """Exchange the memory of two arrays, in constant time. Views stay with their memory."""
    if not (isinstance(first, Array) and isinstance(second, Array)):
        raise ArgumentError("swap needs two focl arrays.")
    one, other = first._live(), second._live()
    alike = first._shape == second._shape and first._dtype == second._dtype
    if not alike or first._context is not second._context:
        raise ArgumentError(
            f"swap needs arrays of one shape, dtype and device; got {first!r} and {second!r}."
        )
    first.region, second.region = other, one
    first._owner, second._owner = second._owner, first._owner


def adopt(device: Any, array: ecosystem.RawArray) -> Array:
    """A view of a PyOpenCL array."""
    view = device.context.shared.adopt_array(array, device.default_queue)
    return Array(device, view.region, view.shape, view.dtype, view.name, view.access)
