"""A built kernel, and generated code that sets only the arguments that have changed."""

import functools
import struct
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from focl.driver import native
from focl.driver.build import REFUSALS, BuiltKernel
from focl.driver.steps import Step
from focl.profiling.records import Resources
from focl.runtime.launch.parameters import (
    Form,
    LocalPointer,
    MemoryParameter,
    Number,
    Parameter,
    Slot,
    Value,
    form_of,
)
from focl.tuning.tiling import Box, Shape

_STEP = """
{packers}
{forgotten}
last_hidden = ()

def step_for(dimensions, offset, size, local, hidden):
    def step(queue, count, waits, event, {values}):
        global {remembered}
        try:
            pass{setters}
        except REFUSALS as error:
            return error.code
        return enqueue(queue, kernel, dimensions, offset, size, local, count, waits, event)
    step.enqueue = step
    return step
"""
# What is remembered is void while the driver is called, in case Ctrl-C lands just after it.
_SETTER = """
            if {value} {differs} {remembered}:
                {remembered} = None
                {action}
                {remembered} = {value}
"""


class Entry:
    """One kernel object, which takes the user's parameters and then any hidden ones.

    Its steps share the kernel's arguments, so they run under the device's lock.
    """

    def __init__(self, kernel: BuiltKernel, parameters: Sequence[Parameter]) -> None:
        self.kernel = kernel
        self.first_sizes: set[Shape] = set()
        """The first few launch sizes whose groups were left to the driver."""
        self.resources = Resources(
            kernel.local_memory, kernel.private_memory, kernel.group_multiple, kernel.largest_group
        )
        namespace: dict[str, Any] = {
            "kernel": kernel.handle,
            "owner": kernel,
            "enqueue": native.lib.clEnqueueNDRangeKernel,
            "set_bytes": kernel.set_argument,
            "set_any": functools.partial(_set_any, kernel),
            "REFUSALS": REFUSALS,
            "Struct": struct.Struct,
        }
        self._namespace = namespace
        exec(_compiled(form_of(parameters), kernel.parameter_count > len(parameters)), namespace)
        self._step_for: Callable[..., Step] = namespace["step_for"]

    def step(self, box: Box, hidden: tuple[Value, ...] = ()) -> Step:
        """The enqueue of one box. A hidden value is bytes, a `Region`, or a `local` byte count."""
        offset = box.offset if any(box.offset) else None
        return self._step_for(
            len(box.size), *map(native.sizes, (offset, box.size, box.local)), hidden
        )

    def hurry(self) -> None:
        """Pay for a quicker way to set arguments."""
        if self._namespace["set_bytes"] == self.kernel.set_argument:
            self._namespace["set_bytes"] = self.kernel.quick_setter()


def _setter(index: int, kind: type[Parameter], slot: Slot) -> str:
    value, differs = f"value{index}", "!="
    if issubclass(kind, MemoryParameter):
        value, differs = f"{value}.pointer", "is not"
    action = f"set_bytes({index}, {value})"
    if kind is Number:
        action = f"set_bytes({index}, pack{index}({value}))"
        if slot.ctype.dtype.kind == "f":  # -0.0 equals 0.0.
            differs = "is not"
    elif kind is LocalPointer:
        action = f"set_any({index}, [{value}])"
    return _SETTER.format(value=value, differs=differs, remembered=f"last{index}", action=action)


@functools.lru_cache(256)
def _compiled(form: Form, has_hidden: bool) -> CodeType:
    indices = range(len(form))
    action = f"set_any({len(form)}, hidden)"
    hidden = _SETTER.format(
        value="hidden", differs="is not", remembered="last_hidden", action=action
    )
    numbers = {i: slot.ctype.dtype for i, (kind, slot) in enumerate(form) if kind is Number}
    text = _STEP.format(
        packers="\n".join(f"pack{i} = Struct({each.char!r}).pack" for i, each in numbers.items()),
        forgotten="\n".join(f"last{index} = None" for index in indices),
        values=", ".join(f"value{index}" for index in indices),
        remembered=", ".join(["last_hidden", *(f"last{index}" for index in indices)]),
        setters="".join(_setter(i, *each) for i, each in enumerate(form)) + hidden * has_hidden,
    )
    return compile(text, "<focl step>", "exec")


def _set_any(kernel: BuiltKernel, first: int, values: Sequence[Value]) -> None:
    for index, value in enumerate(values, first):
        if isinstance(value, int):
            kernel.set_local_size(index, value)
        else:
            kernel.set_argument(index, getattr(value, "pointer", value))
