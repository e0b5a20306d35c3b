"""A built kernel, and generated code that sets only the arguments that have changed."""

import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from focl.compiler.interface import Hidden, Interface
from focl.driver import native
from focl.driver.build import REFUSALS, BuiltKernel
from focl.ndrange import NDRange
from focl.profiling.records import Resources
from focl.runtime.launch.parameters import Form, LocalPointer, MemoryParameter, Number

Fixed = Mapping[tuple[str, int], int]
"""The hidden arguments that a plan fixes, by their kind and place."""
Part = tuple[Any, Any, Any, Any]
"""One range as the driver takes it, by offset, size and work-group, and its hidden arguments."""

_TEMPLATE = """
{packers}
{forgotten}

def enqueue(queue, count, waits, event, part, {values} ticket=None):
    global {remembered}
    offset, size, local, fixed = part
    try:
        pass{setters}
    except REFUSALS as error:
        return error.code
    return launch(queue, kernel, len(size), offset, size, local, count, waits, event){flush}
"""
# What is remembered is void while the driver is called, in case Ctrl-C lands just after it.
_SETTER = """
        if {value} {differs} last{index}:
            last{index} = None
            {action}
            last{index} = {value}
"""
_OF_THE_LAUNCH = ("shift", "nbytes", "record", "launch")


class Dispatch(NamedTuple):
    """The step of a launch that runs one range. It takes the launch's values as its arguments."""

    instance: "KernelInstance"
    part: Part

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *values: Any) -> int:
        return self.instance.enqueue(queue, count, waits, event, self.part, *values)


class KernelInstance:
    """One kernel object, which takes the user's parameters and then any hidden ones.

    Its steps share the kernel's arguments, so they run under the device's lock.
    """

    def __init__(
        self,
        kernel: BuiltKernel,
        form: Form,
        interface: Interface = Interface(),  # noqa: B008 (frozen)
        *,
        flushes: bool = False,
        keep: Callable[[bool], None] = lambda with_binary: None,
    ) -> None:
        self.kernel = kernel
        self.interface = interface
        self.keep = keep
        self.required_group = kernel.required_group
        self.resources = Resources(
            kernel.local_memory, kernel.private_memory, kernel.group_multiple, kernel.largest_group
        )
        hidden = enumerate(interface.hidden, len(form))
        self._fixed = {index: each for index, each in hidden if each.kind not in _OF_THE_LAUNCH}
        self._namespace: dict[str, Any] = {
            "kernel": kernel.handle,
            "launch": native.lib.clEnqueueNDRangeKernel,
            "flush": native.lib.clFlush,
            "set_bytes": kernel.set_argument,
            "set_local": kernel.set_local_size,
            "set_fixed": functools.partial(_set_fixed, kernel),
            "REFUSALS": REFUSALS,
            "Struct": struct.Struct,
        }
        exec(_compiled(form, interface.hidden, flushes), self._namespace)
        self.enqueue: Callable[..., int] = self._namespace["enqueue"]

    def part(self, range: NDRange, fixed: Fixed) -> Part:
        offset = range.offset if any(range.offset) else None
        return *map(native.sizes, (offset, range.size, range.local)), self.packed(fixed)  # type: ignore[return-value]

    def packed(self, fixed: Fixed) -> list[tuple[int, bytes | int]]:
        return [
            (index, struct.pack(format, fixed[kind, place]) if format else fixed[kind, place])
            for index, (kind, place, format) in self._fixed.items()
        ]

    def hurry(self) -> None:
        """Pay for a quicker way to set arguments."""
        if self._namespace["set_bytes"] == self.kernel.set_argument:
            self._namespace["set_bytes"] = self.kernel.quick_setter()


def _setter(
    index: int, value: str, differs: str = "!=", action: str = "set_bytes({0}, {1})"
) -> str:
    action = action.format(index, value)
    return _SETTER.format(index=index, value=value, differs=differs, action=action)


def _own_setter(index: int, form: Form, shifted: set[int]) -> str:
    (kind, slot), value = form[index], f"value{index}"
    if issubclass(kind, MemoryParameter):
        return _setter(
            index, f"{value}.base[0]" if index in shifted else f"{value}.pointer", "is not"
        )
    if kind is Number:  # -0.0 equals 0.0.
        differs = "is not" if slot.ctype.dtype.kind == "f" else "!="
        return _setter(index, value, differs, "set_bytes({0}, pack{0}({1}))")
    return (
        _setter(index, value, action="set_local({0}, {1})")
        if kind is LocalPointer
        else _setter(index, value)
    )


def _hidden_setter(index: int, hidden: Hidden, form: Form) -> str:
    value, packed = f"value{hidden.place}", "set_bytes({0}, pack{0}({1}))"
    match hidden.kind:
        case "shift":
            return _setter(index, f"{value}.base[1]", action=packed)
        case "nbytes":
            is_count = form[hidden.place][0] is LocalPointer
            return _setter(index, value if is_count else f"{value}.nbytes", action=packed)
        case "record":
            return _setter(index, "ticket.record.pointer", "is not")
        case "launch":
            return _setter(index, "ticket.launch")
    return ""


@functools.lru_cache(256)
def _compiled(form: Form, hidden: tuple[Hidden, ...], flushes: bool) -> CodeType:
    count, added = len(form), dict(enumerate(hidden, len(form)))
    formats: dict[int, str] = {
        i: slot.ctype.dtype.char for i, (kind, slot) in enumerate(form) if kind is Number
    }
    formats |= {index: each.format for index, each in added.items()}
    shifted = {each.place for each in hidden if each.kind == "shift"}
    setters = [_own_setter(index, form, shifted) for index in range(count)]
    setters += [_hidden_setter(index, each, form) for index, each in added.items()]
    if any(each.kind not in _OF_THE_LAUNCH for each in hidden):
        setters.append(_setter(count + len(hidden), "fixed", "is not", "set_fixed({1})"))
    indices = range(count + len(hidden) + 1)
    text = _TEMPLATE.format(
        packers="\n".join(f"pack{i} = Struct({each!r}).pack" for i, each in formats.items()),
        forgotten="\n".join(f"last{index} = None" for index in indices),
        values="".join(f"value{index}, " for index in range(count)),
        remembered=", ".join(f"last{index}" for index in indices),
        setters="".join(setters),
        flush=" or flush(queue)" * flushes,
    )
    return compile(text, "<focl step>", "exec")


def _set_fixed(kernel: BuiltKernel, values: Sequence[tuple[int, bytes | int]]) -> None:
    for index, value in values:
        if isinstance(value, int):
            kernel.set_local_size(index, value)
        else:
            kernel.set_argument(index, value)
