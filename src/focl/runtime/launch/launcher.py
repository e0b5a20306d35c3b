"""The function behind `kernel[size]`, generated from the kernel's signature.

It checks and converts the arguments. If the cached plan suits them, and every array is on record at
the queue's open fence, then `CommandQueue.submit` would have nothing to do, and it enqueues the
plan directly, or adds the launch to a batch. A size with no plan of its own borrows its family's.
All else goes to `BoundLaunch.launch`.
"""

import functools
import keyword
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, Protocol

import numpy as np

from focl.driver.native import NULL
from focl.errors import ArgumentError
from focl.ndrange import Shape
from focl.runtime.launch.bound import BoundLaunch, Call, Family, Unbound
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.parameters import (
    MISSING,
    Form,
    LocalPointer,
    Number,
    Parameter,
    Pointer,
)
from focl.runtime.memory.packing import BOUNDS
from focl.runtime.memory.view import TypedRegion
from focl.runtime.programs.signature import Slot

_NEAR_INT = {np.int32, np.int64, np.uint32, np.uint64}
_NEAR_FLOAT = {*_NEAR_INT, int, np.float32, np.float64}
_ADMIT = """
                    ticket = monitor.admit(queue, plan.instance)
                    fence = queue.fence"""

_TEMPLATE = """
def launcher_for(family, offset, size):
    bound = Unbound
    def launch({positional} *extra, local=None, **named):
        nonlocal bound
        if extra or named:
            {by_name}
            if extra or named:
                [{values}] = bind(({values}), extra, named)
        {conversions}
        queue = current.get() or default
        with context.lock:
            cache = bound if bound.repeats else family.lender
            if cache.repeats and (local is cache.local or cache.has_local(local)) and {has_room}:
                fence = queue.fence
                if cache.gather and {on_record} and cache.gather(queue, offset, size, {values}):
                    cache.repeats -= 1
                    return
                plan = cache.plan
                if cache is bound:
                    parts = (plan.guard is None or plan.guard({values})) and plan.parts
                else:
                    parts = cache.lends and plan.stretch(offset, size, {values})
                if parts:{admit}
                    if {on_record}:
                        cache.repeats -= 1
                        queue.busy = True
                        if cache.readers:
                            return cache.repeat_timed(queue, ({values}{ticket}))
                        for part in parts:
                            if status := plan.enqueue(
                                queue.handle, 0, NULL, NULL, part, {values}{ticket}
                            ):
                                raise cache.failure(status)
                        return
                    if cache.repeat(queue, parts, ({values})):
                        return
            if bound is Unbound:
                bound = BoundLaunch(family, offset, size)
        bound.launch(queue, ({values}), local)
    launch.tune = partial(tune, family, offset, size)
    return launch
"""


LauncherFor = Callable[[Family, Shape, Shape], "Launcher"]


class Launcher(Protocol):
    """A kernel with a launch size."""

    def __call__(self, /, *arguments: Any, local: Any = None, **named: Any) -> None: ...

    def tune(self, /, *arguments: Any, local: Any = None, **named: Any) -> Any: ...


def generate(kernel: CompiledKernel, tune: Callable[..., object]) -> LauncherFor:
    """Compile the kernel's launcher once. The result binds it to an offset and a size."""
    context = kernel.context
    namespace: dict[str, Any] = {
        "__name__": __name__,
        "context": context,
        "current": context.current,
        "default": kernel.default_queue,
        "monitor": kernel.checks.monitor,
        "null": context.null,
        "bind": functools.partial(bind, kernel),
        "local_room": kernel.local_room,
        "constant_room": context.info.constant_memory,
        "tune": tune,
        "partial": functools.partial,
        "BoundLaunch": BoundLaunch,
        "Unbound": Unbound,
        "TypedRegion": TypedRegion,
        "MISSING": MISSING,
        "NULL": NULL,
        "near_int": _NEAR_INT,
        "near_float": _NEAR_FLOAT,
    }
    namespace |= {f"parameter{index}": each for index, each in enumerate(kernel.parameters)}
    arrays = tuple(kernel.accesses)
    exec(_compiled(kernel.form, arrays, kernel.checks.monitor is not None), namespace)
    launcher_for: LauncherFor = namespace["launcher_for"]
    return launcher_for


@functools.lru_cache(256)
def _compiled(form: Form, arrays: tuple[tuple[int, bool], ...], is_checked: bool) -> CodeType:
    """Arguments are numbered, so that no parameter's name can clash with the template's."""
    places = [(index, *each) for index, each in enumerate(form)]
    positional = "".join(f"value{index}=MISSING, " for index in range(len(form)))
    local_bytes = " + ".join(f"value{index}" for index, kind, _ in places if kind is LocalPointer)
    text = _TEMPLATE.format(
        positional=positional and f"{positional}/,",
        values="".join(f"value{index}, " for index in range(len(form))),
        by_name="\n            ".join(_by_name(index, slot) for index, _, slot in places),
        conversions="\n        ".join(_conversion(*each) for each in places),
        has_room=f"{local_bytes} <= local_room" if local_bytes else True,
        admit=_ADMIT * is_checked,
        ticket="ticket, " * is_checked,
        on_record=" and ".join(_on_record(*each) for each in arrays) or True,
    )
    return compile(text, "<focl launcher>", "exec")


def _on_record(index: int, writes: bool) -> str:
    recorded_at = "written_at" if writes else "read_at"
    return f"(value{index}.{recorded_at} is fence or value{index} is null)"


def _by_name(index: int, slot: Slot) -> str:
    name = slot.declaration.name
    return f"if value{index} is MISSING: value{index} = named.pop({name!r}, MISSING)"


def _conversion(index: int, kind: type[Parameter], slot: Slot) -> str:
    """A statement that converts one argument, with no call if it is of the usual kind."""
    value = f"value{index}"
    general = f"parameter{index}.convert({value})"
    if kind is Number:
        dtype = slot.ctype.dtype
        low, high = BOUNDS[dtype]
        plain = "float" if dtype.kind == "f" else "int"
        usual = f"type({value}) is {plain} and {low} <= {value} <= {high}"
        # NumPy's scalars, and whole numbers for floats, are common enough to spare the call too.
        number = f"({value} if type({value}) is int else {plain}({value}))"
        near = f"type({value}) in near_{plain} and {low} <= {number} <= {high}"
        return f"if not ({usual}): {value} = {plain}({value}) if {near} else {general}"
    if kind is Pointer:
        usual = " and ".join(_usual_array(value, f"parameter{index}", slot))
        return f"{value} = {value}.region if {usual} else {general}"
    return f"{value} = {general}"


def _usual_array(value: str, name: str, slot: Slot) -> Iterator[str]:
    """Tests of the array's own slots, because each of its properties would cost a call."""
    yield f"isinstance({value}, TypedRegion) and not {value}._strides"
    fits = f"{value}._dtype is {name}.accepted"
    for lanes in slot.ctype.dtype.shape[:1]:
        whole = f"{value}._shape and not {value}._shape[-1] % {lanes}"
        fits += f" or {value}._dtype is {name}.accepted_in_rows and {whole}"
    yield f"({fits})"
    yield f"{value}._access != {'r' if slot.written else 'w'!r}"
    if slot.declaration.space == "constant":
        yield f"{value}.region.nbytes <= constant_room"


def call_for(
    bound: BoundLaunch, arguments: Sequence[Any], local: Any, named: dict[str, Any]
) -> Call:
    """Check and convert arguments as the launcher does, without launching."""
    kernel = bound.kernel
    pairs = zip(kernel.parameters, bind(kernel, arguments, (), named), strict=True)
    values = tuple(parameter.convert(argument) for parameter, argument in pairs)
    return bound.checked(kernel.context.current.get() or kernel.default_queue, values, local)


def bind(
    kernel: CompiledKernel, given: Sequence[Any], extra: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """Put each argument in its place, or say why it has none."""
    arguments = [*given, *extra]
    count = len(kernel.parameters)
    if len(arguments) > count:
        raise ArgumentError(
            f"{kernel.name} takes {count} arguments, got {len(arguments)}: {kernel.signature}"
        )
    arguments += [MISSING] * (count - len(arguments))
    places = {python_name(each.name): index for index, each in enumerate(kernel.parameters)}
    places |= {each.name: index for index, each in enumerate(kernel.parameters)}
    for name, argument in named.items():
        if name not in places:
            raise ArgumentError(
                f"{kernel.name} has no parameter {name!r}. It is {kernel.signature}, and local= "
                "is the only launch option."
            )
        if arguments[places[name]] is not MISSING:
            raise ArgumentError(f"{kernel.parameters[places[name]].subject} was given twice.")
        arguments[places[name]] = argument
    return arguments


def python_name(name: str) -> str:
    """`lambda` is also known as `lambda_`."""
    return name + "_" * keyword.iskeyword(name)
