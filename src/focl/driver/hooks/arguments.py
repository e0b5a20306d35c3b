"""Notes the arguments of each kernel object, and sets them sooner than PyOpenCL does.

PyOpenCL finds an argument's kind by trying one after another, and each miss is a C++ exception.
"""

import contextlib
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.invoker

from focl.driver import native
from focl.driver.patching import Hook, unhooked

_WHOLE_LIST_SETTERS = ("_set_arg_multi", "_set_arg_buf_multi", "_set_arg_buf_pack_multi")
_PLAIN_DATA = (np.ndarray, np.void, bytes, bytearray)
_NUMBERS = (int, float, np.number, np.bool_)
_CALLS_BEFORE_REST = 32
_INVOKERS_KEPT = 1024
# PyOpenCL warns of a list that may be too long for the device, each time that it meets one.
_LONG_LIST = 100

_set_any, _set_data = unhooked("Kernel.set_arg"), unhooked("Kernel._set_arg_buf")
memory_handle: Callable[[Any], int] = unhooked("MemoryObjectHolder.int_ptr").fget
kernel_handle: Callable[[Any], int] = unhooked("Kernel.int_ptr").fget


class LocalBytes(NamedTuple):
    nbytes: int


Argument = int | LocalBytes | np.generic | bytes | tuple[bytes, Any]
"""A memory object's handle, local memory, a value, or a value with the format that packs it."""


class Arguments(dict[int, Argument]):
    """Those of one kernel object that are known. They keep no memory object alive."""

    calls = 0
    """How often the whole list was set."""
    is_helped = False
    """PyOpenCL would have been slow to set one of them."""
    is_resting = is_exposed = is_watched = False


def arguments_of(kernel: Any) -> Arguments:
    try:
        known: Arguments = kernel._focl_arguments
    except AttributeError:
        known = kernel._focl_arguments = Arguments()
    return known


def data_of(argument: Argument) -> bytes:
    """The bytes of a value. Raises `ValueError` for any other argument."""
    if isinstance(argument, int | LocalBytes):
        raise ValueError
    if not isinstance(argument, tuple):
        return argument if isinstance(argument, bytes) else argument.tobytes()
    try:
        return struct.pack(argument[0].replace(b"c", b"b"), argument[1])
    except (struct.error, OverflowError):
        raise ValueError from None


def rest(kernel: Any) -> None:
    """Let a kernel object that the hooks only slow down bypass them."""
    known = arguments_of(kernel)
    is_needed = known.is_helped or known.is_resting or known.is_watched
    if known.calls >= _CALLS_BEFORE_REST and not is_needed:
        known.is_resting = True
        for name in _WHOLE_LIST_SETTERS:
            vars(kernel)[name] = unhooked(f"Kernel.{name}").__get__(kernel)


def complete_list(kernel: Any, count: int) -> list[Argument] | None:
    """All of a kernel object's arguments, if they are known. It then rests no more."""
    known = arguments_of(kernel)
    if known.is_resting:
        for name in _WHOLE_LIST_SETTERS:
            vars(kernel).pop(name, None)
        known.clear()
        known.is_resting = False
    if len(known) < count or known.is_exposed:
        return None
    return [known[index] for index in range(count)]


def _set_pairs(kernel: Any, pairs: tuple[Any, ...]) -> bool:
    """False if one failed. PyOpenCL then has to try them, so that the error is its own."""
    known, items = arguments_of(kernel), iter(pairs)
    try:
        for index in items:
            value = next(items)
            if isinstance(value, cl.MemoryObjectHolder):
                _set_any(kernel, index, value)
                known[index] = memory_handle(value)
            elif isinstance(value, np.number):
                _set_data(kernel, index, value)
                known[index], known.is_helped = value, True
            else:
                _set_other(kernel, known, index, value)
    except Exception:
        known.clear()
        return False
    return True


def _set_other(kernel: Any, known: Arguments, index: int, value: Any) -> None:
    known.pop(index, None)
    if isinstance(value, _PLAIN_DATA):
        _set_data(kernel, index, value)
        known[index] = _snapshot(value)
    elif isinstance(value, cl.LocalMemory):
        status = native.lib.clSetKernelArg(kernel_handle(kernel), index, value.size, native.NULL)
        native.check(status, "Reserving local memory")
        known[index] = LocalBytes(value.size)
    elif isinstance(value, cl.Sampler):
        _set_data(kernel, index, handle := native.handle_bytes(value.int_ptr))
        known[index] = handle
    else:
        _set_any(kernel, index, value)
        if value is None:
            known[index] = 0
        return
    known.is_helped = True


def _snapshot(value: Any) -> bytes:
    return value.tobytes("A") if isinstance(value, np.ndarray | np.generic) else bytes(value)


def _set_arg(original: Any) -> Any:
    def set_arg(kernel: Any, arg_index: int, arg: Any) -> None:
        if not _set_pairs(kernel, (arg_index, arg)):
            original(kernel, arg_index, arg)

    return set_arg


def _set_arg_multi(original: Any) -> Any:
    def set_arg_multi(kernel: Any, pairs: tuple[Any, ...]) -> None:
        if not _set_pairs(kernel, pairs):
            original(kernel, pairs)
        kernel._focl_arguments.calls += 1

    return set_arg_multi


def _noting(notes: Callable[..., Any]) -> Hook:
    """For a setter that is quick already. `notes` gives each index with its argument or None."""

    def hook(original: Any) -> Any:
        def setter(kernel: Any, *given: Any, **named: Any) -> None:
            known = arguments_of(kernel)
            try:
                original(kernel, *given, **named)
            except BaseException:
                known.clear()
                raise
            if named:
                known.clear()
            for index, argument in () if named else notes(*given):
                known[index] = argument
                if argument is None:
                    del known[index]

        return setter

    return hook


def _data(index: int, value: Any) -> tuple[int, bytes | None]:
    return index, _snapshot(value) if isinstance(value, (*_PLAIN_DATA, np.generic)) else None


def _any(index: int, value: Any) -> tuple[int, Argument | None]:
    if value is None or isinstance(value, cl.MemoryObjectHolder):
        return index, 0 if value is None else memory_handle(value)
    return (index, value) if isinstance(value, np.number) else _data(index, value)


def _packed(triples: tuple[Any, ...]) -> list[tuple[int, Argument | None]]:
    items = iter(triples)
    return [
        (index, (format, value) if isinstance(value, _NUMBERS) else None)
        for index, format, value in zip(items, items, items, strict=True)
    ]


def _exposing(original: property) -> property:
    def int_ptr(kernel: Any) -> int:
        arguments_of(kernel).is_exposed = True  # Whoever has the handle can set them unseen.
        return kernel_handle(kernel)

    return property(int_ptr, doc=original.__doc__)


def _remembering(generate: Any) -> Any:
    """PyOpenCL reads an invoker from its cache on disk for each new kernel object."""
    invokers: dict[object, Any] = {}

    def remembered(name: str, count: int, *arguments: Any, devs: Any, **bugs: Any) -> Any:
        key = name, count, *arguments, *bugs.items()
        with contextlib.suppress(KeyError, TypeError):
            return invokers[key]
        invoker = generate(name, count, *arguments, devs=devs, **bugs)
        if len(invokers) >= _INVOKERS_KEPT:
            invokers.clear()
        if count < _LONG_LIST:
            with contextlib.suppress(TypeError):  # Not every description of a type has a hash.
                invokers[key] = invoker
        return invoker

    return remembered


NOTING: dict[str, Hook] = {
    "Kernel.set_arg": _noting(lambda index, value: [_any(index, value)]),
    "Kernel._set_arg_multi": _noting(lambda pairs: map(_any, pairs[::2], pairs[1::2])),
    "Kernel._set_arg_buf": _noting(lambda index, value: [_data(index, value)]),
    "Kernel._set_arg_buf_multi": _noting(lambda pairs: map(_data, pairs[::2], pairs[1::2])),
    "Kernel._set_arg_buf_pack_multi": _noting(_packed),
    "Kernel._set_arg_null": _noting(lambda index: [(index, 0)]),
    "Kernel._set_arg_svm": _noting(lambda index, _: [(index, None)]),
    "Kernel.int_ptr": _exposing,
}
"""These only take notes."""
HOOKS: dict[str, Hook] = NOTING | {
    "Kernel.set_arg": _set_arg,
    "Kernel._set_arg_multi": _set_arg_multi,
    "invoker.generate_enqueue_and_set_args": _remembering,
}
