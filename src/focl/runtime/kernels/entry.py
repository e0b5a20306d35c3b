"""A built kernel, and generated code that sets only the arguments that have changed."""

import functools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from focl.driver import native
from focl.driver.build import BuiltKernel
from focl.profiling.records import Resources
from focl.runtime.kernels.parameters import LocalPointer, MemoryParameter, Number, Parameter, Value
from focl.runtime.memory.region import Region
from focl.tuning.tiling import Box

_STEP = """
def step_for(dimensions, offset, size, local, hidden):
    def step(queue, count, waits, event, {values}):
        global {remembered}
{setters}
        return enqueue(queue, kernel, dimensions, offset, size, local, count, waits, event)
    return step
"""
# What is remembered is void while the driver is called, in case Ctrl-C lands just after it.
_SETTER = """\
        if {value} {differs} {remembered}:
            {remembered} = None
            {prepare}
            if status := {call}:
                return status
            {remembered} = {value}
"""


class Entry:
    """One kernel object, which takes the user's parameters and then any hidden ones.

    Its steps share the kernel's arguments, so they run under the device's lock.
    """

    def __init__(self, kernel: BuiltKernel, parameters: Sequence[Parameter]) -> None:
        self.kernel = kernel
        self.resources = Resources(
            kernel.local_memory, kernel.private_memory, kernel.group_multiple, kernel.largest_group
        )
        namespace: dict[str, Any] = {
            "kernel": kernel.handle,
            "owner": kernel,
            "enqueue": native.lib.clEnqueueNDRangeKernel,
            "set_argument": native.lib.clSetKernelArg,
            "set_hidden": functools.partial(_set_hidden, kernel.handle, len(parameters)),
            "NULL": native.NULL,
            "last_hidden": (),
        }
        setters = [_setter(index, each, namespace) for index, each in enumerate(parameters)]
        has_hidden = kernel.parameter_count > len(parameters)
        exec(_compiled(tuple(setters), has_hidden), namespace)
        self._step_for: Callable[..., native.Step] = namespace["step_for"]

    def step(self, box: Box, hidden: tuple[Value, ...] = ()) -> native.Step:
        """The enqueue of one box. A hidden value is bytes, a `Region`, or a `local` byte count."""
        offset = box.offset if any(box.offset) else None
        return self._step_for(
            len(box.size), *map(native.sizes, (offset, box.size, box.local)), hidden
        )


def _setter(index: int, parameter: Parameter, namespace: dict[str, Any]) -> str:
    value, differs, prepare = f"value{index}", "!=", ""
    dtype = parameter.slot.ctype.dtype
    namespace[f"last{index}"] = None
    if isinstance(parameter, MemoryParameter):
        value, differs = f"{value}.pointer", "is not"
        size, address = str(native.HANDLE_BYTES), value
    elif isinstance(parameter, Number):
        namespace[f"cell{index}"] = native.number_cell(dtype.kind, dtype.itemsize)
        prepare, size, address = f"cell{index}[0] = {value}", str(dtype.itemsize), f"cell{index}"
        if dtype.kind == "f":  # -0.0 equals 0.0.
            differs = "is not"
    elif isinstance(parameter, LocalPointer):
        size, address = value, "NULL"
    else:
        size, address = f"len({value})", value
    call = f"set_argument(kernel, {index}, {size}, {address})"
    return _SETTER.format(
        value=value, differs=differs, remembered=f"last{index}", prepare=prepare, call=call
    )


@functools.lru_cache(256)
def _compiled(setters: tuple[str, ...], has_hidden: bool) -> CodeType:
    indices = range(len(setters))
    hidden = _SETTER.format(
        value="hidden",
        differs="is not",
        remembered="last_hidden",
        prepare="",
        call="set_hidden(hidden)",
    )
    text = _STEP.format(
        values=", ".join(f"value{index}" for index in indices),
        remembered=", ".join(["last_hidden", *(f"last{index}" for index in indices)]),
        setters="".join(setters) + hidden * has_hidden,
    )
    return compile(text, "<focl step>", "exec")


def _set_hidden(kernel: int, first: int, hidden: Sequence[Value]) -> int:
    for index, value in enumerate(hidden, first):
        if isinstance(value, Region):
            size, value = native.HANDLE_BYTES, value.pointer
        elif isinstance(value, int):
            size, value = value, native.NULL
        else:
            size = len(value)
        if status := native.lib.clSetKernelArg(kernel, index, size, value):
            return int(status)
    return 0
