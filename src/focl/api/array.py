"""Arrays in device memory."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from focl.api import printing
from focl.api.array_math import ArrayMath
from focl.api.events import Event
from focl.api.operations import elementwise, rows, ufuncs
from focl.driver import ecosystem
from focl.errors import ArgumentError
from focl.runtime.memory import host, shapes
from focl.runtime.memory.datatypes import DType, device_dtype
from focl.runtime.memory.host import HostArray
from focl.runtime.memory.host_memory import await_transfers
from focl.runtime.memory.packing import MismatchError, pack
from focl.runtime.memory.shapes import Shape, ShapeLike
from focl.runtime.memory.transfer import Direction
from focl.runtime.memory.view import UNNAMED, KernelAccess
from focl.runtime.queues.command_queue import faults_of
from focl.runtime.queues.fence import NO_FAULTS
from focl.runtime.queues.timings import command_for

Result = TypeVar("Result")

_SEQUENCES = (list, tuple, np.ndarray)
_ELEMENTS_AT_A_TIME = 1 << 16


class Array(ArrayMath):
    """Elements on a device, or a view of some. Make one with `dev.array` or `dev.empty`."""

    __slots__ = ("__weakref__",)

    @property
    def cl(self) -> ecosystem.RawArray:
        """A `pyopencl.array.Array` of the same memory, on the current queue."""
        self._require_contiguous(".cl")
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
        self.write(value)

    def numpy(self, out: HostArray | None = None) -> HostArray:
        """Wait for the contents, and return them in a new array or in `out`."""
        if self._strides:
            return elementwise.copied(self).numpy(out)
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
        if not isinstance(data, Array):
            if type(data) is not np.ndarray and ecosystem.is_array(data):
                return self.write(_reached(self.device, data))
            data = host.source(data, self._shape, self._dtype, "write")
        else:
            host.check_match(data, self._shape, self._dtype, "write")
            if data._context is self._context:
                if data._shape != self._shape:
                    data = elementwise.contiguous(data).reshape(self._shape)
                return elementwise.assign(self, data)
        if self._strides:
            return self._through_copy(lambda packed: packed.write(data))
        region, transfers, queue = self._live(), self._context.transfers, self._queue()
        if isinstance(data, Array):
            data = elementwise.contiguous(data)
            other, queues = data._context.transfers, (data._queue(), queue)
            return transfers.copy_from(other, queues, data._live(), region, self._name)
        await_transfers(data)
        return transfers.write(queue, region, host.contiguous(data), self._name)

    def _through_copy(self, fill: "Callable[[Array], Result]") -> Result:
        """So that only a view's own elements cross the bus."""
        result = fill(packed := self._allocate(self.device, self._shape, self._dtype, self._name))
        elementwise.assign(self, packed)
        return result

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
        if self._strides and kind == "read":
            return elementwise.copied(self)._start(kind, data)
        if self._strides:
            return self._through_copy(lambda packed: packed._start(kind, data))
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
        self._live()
        if isinstance(value, Array):
            return self._assign(value.reshape(()))
        try:
            await_transfers(value)
            element = pack(value, self._dtype)
        except MismatchError as mismatch:
            raise mismatch.of(f"Filling an array of {self._dtype}") from None
        return elementwise.fill(self, element)

    def copy(self, *, name: str | None = None) -> "Array":
        """A new contiguous array with the same contents, which kernels may read and write."""
        return elementwise.copied(self, name and str(name))

    def free(self) -> None:
        """Give up the memory now, views included. Freeing a view leaves its parent as it is."""
        if self._owner:
            self.region.free()
        self.region, self._origin = self._context.freed, None

    def reshape(self, *shape: ShapeLike) -> "Array":
        """A view with another shape. One extent may be -1."""
        spelling: Any = shape[0] if len(shape) == 1 else shape
        self._require_contiguous("reshape")
        return self._viewed(shapes.reshaped(self.size, spelling), None)

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in this order, or else reversed."""
        if (order := axes[0] if len(axes) == 1 else axes or None) is None:
            return self.T
        if len(order := rows.checked_axes(order, self.ndim)) != self.ndim:
            raise ArgumentError(f"transpose needs each of the {self.ndim} axes once, got {order}.")
        return self._transposed(order)

    @property
    def T(self) -> "Array":
        return self._viewed(self._shape[::-1], self._steps[::-1])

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
        if new.itemsize != self._dtype.itemsize or new.shape:
            self._require_contiguous("A view with elements of another size")
            row = math.prod(shape[-1:]) * self._dtype.itemsize
            if row % new.itemsize:
                raise ArgumentError(
                    f"Cannot view rows of {row} bytes as {new}, which has {new.itemsize}. "
                    "Slice or reshape the array first."
                )
            shape = (*shape[:-1], row // new.itemsize)
        if self._first_byte % new.base.alignment:
            raise ArgumentError(
                f"This view starts at byte {self._first_byte}, where {new} would be misaligned. "
                "Take a copy() first."
            )
        view = self._viewed(shape + new.shape, self._strides, 0, new.base)
        view._access = access
        return view

    def __getitem__(self, index: Any) -> Any:
        """A view, as NumPy's basic indexing gives it, or the value of one element."""
        view = self._select(index)
        if view._shape:
            return view
        if any(key is ... for key in (index if isinstance(index, tuple) else (index,))):
            return view
        element = view.numpy()
        element.flags.writeable = False  # Or `a[i]["mass"] = 5` would change only this copy.
        return element[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        view = self._select(index)
        if isinstance(value, Array) or ecosystem.is_array(value):
            view._assign(value if isinstance(value, Array) else _reached(self.device, value))
        elif isinstance(value, _SEQUENCES) and not (isinstance(value, tuple) and view.dtype.names):
            view._assign(host.convert(value, view._dtype, "The assignment"))
        else:
            view.fill(value)

    def _assign(self, source: Any) -> None:
        """With broadcasting, which is done on the device."""
        is_array, fits = isinstance(source, Array), shapes.can_broadcast(source.shape, self._shape)
        if not (fits or (is_array and shapes.same_layout(source.shape, self._shape))):
            raise ArgumentError(
                f"The assignment needs the shape {self._shape}, got {source.shape}."
            )
        if source.dtype != self._dtype and np.can_cast(source.dtype, self._dtype, "same_kind"):
            source = source if self._dtype.names else source.astype(self._dtype)
        if source.size == self.size:
            return self.write(source)
        if not (is_array and source._context is self._context):
            source = self.device.array(source, name=self._name)
        host.check_match(source, source.shape, self._dtype, "The assignment")
        return elementwise.assign(self, source)

    def _select(self, index: Any) -> "Array":
        first, shape, strides = shapes.select(self._shape, self._strides, index)
        return self._viewed(shape, strides, first * self._dtype.itemsize)

    def item(self) -> Any:
        """Wait for the one element, and return it as a Python value."""
        if self.size != 1:
            raise ArgumentError(
                f"An array of the shape {self._shape} is not one value. Reduce it, as with .any() "
                "or .sum(), or download it with .numpy()."
            )
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self._shape or self._dtype.kind not in "iu":
            raise ArgumentError(
                f"An index is one integer, not an array of {self._shape} {self._dtype}."
            )
        return int(self)

    def __eq__(self, other: object) -> "Array":  # type: ignore[override]
        return self._compare(np.equal, operator.eq, other)

    def __ne__(self, other: object) -> "Array":  # type: ignore[override]
        return self._compare(np.not_equal, operator.ne, other)

    __hash__ = object.__hash__

    def _compare(
        self, function: np.ufunc, on_host: Callable[[Any, Any], Any], other: Any
    ) -> "Array":
        """Records, and data that is elsewhere, are compared on the host."""
        is_here = other._context is self._context if isinstance(other, Array) else True
        if is_here and ufuncs.is_operand(other) and self._dtype.kind != "V":
            return cast(Array, ufuncs.apply(function, (self, other)))
        host.check_plain(other)
        other = other.numpy() if isinstance(other, Array) else other
        await_transfers(other)
        try:
            answer = on_host(self.numpy(), other)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Cannot compare {self._summary} with this: {error}") from None
        return cast(Array, self.device.array(np.asarray(answer)))

    def __iter__(self) -> Iterator[Any]:
        """Rows are views. Single elements are downloaded many at a time."""
        if self.ndim != 1:
            yield from map(self.__getitem__, range(len(self)))
            return
        for start in range(0, len(self), _ELEMENTS_AT_A_TIME):
            elements = self[start : start + _ELEMENTS_AT_A_TIME].numpy()
            elements.flags.writeable = False
            yield from elements

    def __len__(self) -> int:
        if not self._shape:
            raise ArgumentError("An array of no dimensions has no length.")
        return self._shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        upload = partial(type(self.device).array, name=self._name, access=self._access)
        return upload, (self.device, self.numpy())

    def __deepcopy__(self, memo: object = None) -> "Array":
        twin = self.copy()
        twin._access = self._access
        return twin

    __copy__ = __deepcopy__

    @property
    def _summary(self) -> str:
        where = "freed" if self.region.allocation.block is None else f"on {self.device.name}"
        return f"<focl.Array {self._name} {self._shape} {self._dtype}, {where}>"

    @property
    def _can_be_shown(self) -> bool:
        """Behind a user event, a download might never end."""
        return self.region.allocation.block is not None and not self._context.gated

    def __repr__(self) -> str:
        if not self._can_be_shown:
            return self._summary
        return f"{self._summary[:-1]}:\n{printing.values_of(self, ', ')}>"

    def __str__(self) -> str:
        return printing.values_of(self) if self._can_be_shown else self._summary

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)


def checked_access(access: KernelAccess) -> KernelAccess:
    if access not in ("rw", "r", "w"):
        raise ArgumentError(f'access is "r", "w" or "rw", got {access!r}.')
    return access


def allocate(
    device: Any, shape: Shape, dtype: DType, name: str | None, access: KernelAccess
) -> Array:
    name = UNNAMED if name is None else str(name) or UNNAMED
    if access != "rw":
        checked_access(access)
    if dtype.shape:
        shape, dtype = shape + dtype.shape, dtype.base
    return Array._allocate(device, shape, dtype, name, access)


def swap(first: Array, second: Array) -> None:
    """Exchange the memory of two arrays, in constant time. Views stay with their memory."""
    if not (isinstance(first, Array) and isinstance(second, Array)):
        raise ArgumentError("swap needs two focl arrays.")
    one, other = first._live(), second._live()
    alike = first._shape == second._shape and first._dtype == second._dtype
    if not alike or first._context is not second._context:
        raise ArgumentError(
            f"swap needs arrays of one shape, dtype and device; got {first._summary} and "
            f"{second._summary}."
        )
    first.region, second.region = other, one
    first._owner, second._owner = second._owner, first._owner
    first._origin, second._origin = second._origin, first._origin
    first._strides, second._strides = second._strides, first._strides


def _reached(device: Any, array: ecosystem.RawArray) -> Any:
    """A PyOpenCL array as a focl array, which shares its memory if that can be done."""
    if array.flags.c_contiguous and array.context == device.context.driver.cl:
        return adopt(device, array)
    if not array.flags.forc:
        raise ArgumentError("focl needs PyOpenCL arrays without gaps. Pass a copy.")
    return device.array(array.get())


def adopt(device: Any, array: ecosystem.RawArray) -> Array:
    """A view of a PyOpenCL array."""
    view = device.context.shared.adopt_array(array, device.default_queue)
    return Array(device, view.region, view.shape, view.dtype, view.name, view.access)
