"""Kernel parameters: each checks an argument and converts it to what the driver takes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from focl.driver import ecosystem, native
from focl.errors import ArgumentError
from focl.runtime.context import DeviceContext
from focl.runtime.memory.datatypes import DType, alignment_of, layout_difference
from focl.runtime.memory.host_memory import await_transfers
from focl.runtime.memory.packing import MismatchError, describe, pack, to_number
from focl.runtime.memory.region import Region
from focl.runtime.memory.view import ImageRegion, TypedRegion
from focl.runtime.programs.signature import Slot, is_object
from focl.runtime.queues.command_queue import CommandQueue
from focl.units import format_bytes

Value: TypeAlias = Any
"""A converted argument: a number, bytes, a `Region`, or the byte count of `local` memory."""

MISSING: Any = object()


@dataclass(frozen=True, slots=True)
class Local:
    """The argument for a `local` pointer: this many elements for each work-group."""

    count: SupportsIndex


class Parameter:
    """A value passed as bytes: a vector, a struct, or a `half`."""

    def __init__(
        self, context: "DeviceContext", default: CommandQueue, kernel: str, index: int, slot: Slot
    ) -> None:
        self.context = context
        self._default = default
        self.slot = slot
        self.name = slot.declaration.name
        self._place = kernel, index + 1

    @property
    def subject(self) -> str:
        return "{}: argument {} ({})".format(*self._place, self.slot)

    def convert(self, argument: Any) -> Value:
        if argument is MISSING:
            raise ArgumentError(f"{self.subject} is missing.")
        try:
            return self._convert(argument)
        except MismatchError as mismatch:
            raise mismatch.of(self.subject) from None

    def _convert(self, argument: Any) -> Value:
        await_transfers(argument)
        return pack(argument, *self.slot.ctype)


class Number(Parameter):
    def _convert(self, argument: Any) -> Value:
        if isinstance(argument, TypedRegion):
            raise MismatchError("needs a number, got a device array. Read one with x.item().")
        await_transfers(argument)
        return to_number(argument, self.slot.ctype.dtype)


class LocalPointer(Parameter):
    def _convert(self, argument: Any) -> Value:
        if not isinstance(argument, Local):
            raise MismatchError(f"needs focl.Local(count), got {describe(argument)}.")
        if not hasattr(argument.count, "__index__") or operator.index(argument.count) < 1:
            raise MismatchError(f"needs a whole count of 1 or more, got {argument.count!r}.")
        return operator.index(argument.count) * (self.slot.ctype.dtype.itemsize or 1)


class Sampler(Parameter):
    def _convert(self, argument: Any) -> Value:
        if not isinstance(argument, ecosystem.Sampler):
            raise MismatchError(f"needs a sampler from dev.sampler, got {describe(argument)}.")
        self.context.shared.check_context(argument)
        return native.OwnedHandle(argument)


class MemoryParameter(Parameter):
    """A parameter whose value is a `Region`."""

    accepted: DType | None = None
    """A dtype whose arrays need no further check, for the launcher to compare by identity."""

    def verify(self, region: Region) -> None:
        """What the launcher's fast path implies, and so does not check."""
        allocation = region.allocation
        if allocation.block is None:
            raise ArgumentError(f"{self.subject} got an array that was freed.")
        if allocation.scheduler is not self.context:
            raise ArgumentError(
                f"{self.subject} needs an array on {self.context.info.name}, got one on another "
                f"device, {allocation.scheduler.info.name}. Copy it with dev.array(other)."
            )
        if region.pointer is None:
            region.make_pointer()
        if region.pointer is None and region.start % (
            needed := alignment_of(self.slot.ctype.dtype)
        ):
            raise ArgumentError(
                f"{self.subject} needs an address that is a multiple of {needed} bytes, but this "
                f"view starts at byte {region.start}. Slice whole elements, or pass a copy()."
            )

    def _check_access(self, array: TypedRegion | ImageRegion) -> None:
        if self.slot.written and array.access == "r":
            raise MismatchError(
                f"may be written by the kernel, but the array {array.name} is read-only. "
                'Create it with access="rw", or declare the parameter const.'
            )
        if not self.slot.written and array.access == "w":
            raise MismatchError(
                f"is only read by the kernel, but the array {array.name} is write-only. "
                'Create it with access="rw".'
            )


class Image(MemoryParameter):
    texels: Sequence[str] = ()
    """The endings of the functions that the kernel itself reads or writes it with."""

    def _convert(self, argument: Any) -> Value:
        if isinstance(argument, ecosystem.Image):
            return self.context.shared.adopt_image(argument)
        if not isinstance(argument, ImageRegion):
            raise MismatchError(f"needs an image, got {describe(argument)}. Use dev.image(data).")
        if not self.slot.declaration.type_name.endswith(own := f"image{argument.rank}d_t"):
            raise MismatchError(f"got {argument.name}, which is an {own}. Change either to fit.")
        if wrong := [each for each in self.texels if each != argument.texel]:
            raise MismatchError(
                f"is used with read_image{wrong[0]} or write_image{wrong[0]}, but {argument.name} "
                f"needs the ending {argument.texel!r}. Change the function, or the image's dtype."
            )
        self._check_access(argument)
        return argument.region


class Pointer(MemoryParameter):
    accepted_in_rows: DType | None = None
    """A dtype that is accepted if the array's rows hold whole vectors."""

    def _convert(self, argument: Any) -> Value:
        if not isinstance(argument, TypedRegion):
            if argument is None:
                return self.context.null
            if isinstance(argument, ecosystem.MemoryObject) and not isinstance(
                argument, ecosystem.Image
            ):
                return self.context.shared.adopt_buffer(argument)
            argument = self._adopt(argument)
        if argument._strides:
            raise MismatchError(
                f"needs a contiguous array, and this view of {argument.name} is not. Pass a "
                ".copy() of it, or the whole array and its strides."
            )
        self._check_access(argument)
        if self._check_elements(argument):
            self.accepted = argument.dtype
        if self.slot.declaration.space == "constant":
            self._check_constant_size(argument)
        return argument.region

    def _adopt(self, argument: Any) -> TypedRegion:
        if ecosystem.is_array(argument):
            return self.context.shared.adopt_array(argument, self._default)
        if isinstance(argument, np.ndarray | list):
            raise MismatchError(
                f"needs a device array, got {describe(argument)}. Upload it with dev.array(data), "
                "and fetch results with .numpy()."
            )
        raise MismatchError(f"needs a device array or None, got {describe(argument)}.")

    def _check_elements(self, array: TypedRegion) -> bool:
        """Returns whether the dtype alone decided, and not the shape as well."""
        ctype, given = self.slot.ctype, array.dtype
        wanted = ctype.dtype
        if given is wanted or not wanted.itemsize:
            return True
        if not (difference := layout_difference(given, wanted)):
            return True
        if wanted.kind == "c":
            raise MismatchError(
                f'needs a {wanted} array, got {given}. Use dev.array(data, "{wanted}").'
            )
        if wanted.names:
            raise MismatchError(
                f"got an array whose dtype {difference}. The compiler's layout is {wanted}: "
                f'use prog.dtype("{self.slot.declaration.type_name.rstrip("* ")}").'
            )
        if ctype.opaque:
            if array.nbytes % wanted.itemsize or wanted.itemsize % given.itemsize:
                raise MismatchError(f"needs elements of {wanted.itemsize} bytes, got {given}.")
        elif given != wanted.base or not wanted.shape:
            raise MismatchError(
                f"needs a{'n' * (wanted.base.kind == 'i')} {wanted.base} array, got {given}. "
                f'Use dev.array(data, "{wanted.base}").'
            )
        elif (array.shape or (1,))[-1] % wanted.shape[0] == 0:
            self.accepted_in_rows = given
        else:
            padding = f" A vector of 3 takes {wanted.shape[0]} slots." * (ctype.lanes == 3)
            raise MismatchError(
                f"needs rows of {wanted.shape[0]} {given} values, got the shape {array.shape}."
                f"{padding} Use the shape (n, {wanted.shape[0]})."
            )
        return False

    def _check_constant_size(self, array: TypedRegion) -> None:
        if array.nbytes > (most := self.context.info.constant_memory):
            raise MismatchError(
                f"may have {format_bytes(most)} of constant memory, got "
                f"{format_bytes(array.nbytes)}. Declare it global const."
            )


Form = tuple[tuple[type, Slot], ...]
"""All that generated code depends on in a list of parameters."""


def form_of(parameters: Sequence[Parameter]) -> Form:
    return tuple([(type(each), each.slot) for each in parameters])


def parameter_for(
    context: "DeviceContext", default: CommandQueue, kernel: str, index: int, slot: Slot
) -> Parameter:
    declaration, dtype = slot.declaration, slot.ctype.dtype
    kind: type[Parameter] = Pointer
    if is_object(declaration):
        kind = Sampler if declaration.type_name.endswith("sampler_t") else Image
    elif declaration.space == "local":
        kind = LocalPointer
    elif declaration.space == "private":
        kind = Number if dtype.kind in "iu" or dtype.char in "fd" else Parameter
    return kind(context, default, kernel, index, slot)
