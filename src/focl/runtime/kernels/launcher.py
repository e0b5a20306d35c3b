"""The function behind `kernel[size]`, generated from the kernel's signature.

Its fast path repeats the site's last plan, and enqueues directly. It applies when the planner has
given credit, and every array is already on record at the queue's open fence, which leaves
`Stream.submit` nothing to do. Everything else goes to `Site.dispatch`.
"""

import functools
import keyword
from collections.abc import Callable, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Protocol

from focl.driver.native import NULL
from focl.errors import ArgumentError
from focl.runtime.kernels.parameters import MISSING, Number, Parameter, Pointer
from focl.runtime.memory.array import Array
from focl.runtime.packing import BOUNDS

if TYPE_CHECKING:
    from focl.runtime.kernels.kernel import Kernel
    from focl.runtime.kernels.site import Site

_TEMPLATE = """
def launcher_for(site):
    def launch({positional} *extra, local=None, **named):
        if extra or named:
            {by_name}
            if extra or named:
                [{values}] = bind(({values}), extra, named)
        {conversions}
        stream = current.stream
        with engine.lock:
            fence = stream.fence
            if (
                site.credit
                and (local is site.local or site.has_local(local))
                {conditions}
                and ((plan := site.plan).guard is None or plan.guard({values}))
            ):
                site.credit -= 1
                stream.busy = True
                if site.readers:
                    return site.repeat_timed(stream, ({values}))
                for step in plan.steps:
                    if status := step(stream.handle, 0, NULL, NULL, {values}):
                        raise site.failure(status)
                return
        site.dispatch(stream, ({values}), local)
    return launch
"""


class Launcher(Protocol):
    """A kernel with a launch size."""

    def __call__(self, /, *arguments: Any, local: Any = None, **named: Any) -> None: ...

    def tune(self, /, *arguments: Any, local: Any = None, **named: Any) -> Any: ...


def generate(kernel: "Kernel") -> Callable[["Site"], Launcher]:
    """Compile the kernel's launcher once. The result binds it to a size."""
    parameters, engine = kernel.parameters, kernel.engine
    values = [f"value{index}" for index in range(len(parameters))]
    conditions = [
        f"and (value{i}.{'written_at' if writes else 'read_at'} is fence or value{i} is null)"
        for i, writes in kernel.accesses
    ]
    if kernel.local_pointers:
        total = " + ".join(values[index] for index in kernel.local_pointers)
        conditions.append(f"and {total} <= {kernel.local_room}")
    text = _TEMPLATE.format(
        positional="".join(f"{value}=MISSING, " for value in values) + "/," * bool(values),
        values="".join(f"{value}, " for value in values),
        by_name="\n            ".join(
            f"if {value} is MISSING: {value} = named.pop({parameter.name!r}, MISSING)"
            for value, parameter in zip(values, parameters, strict=True)
        ),
        conversions="\n        ".join(_conversion(*each) for each in enumerate(parameters)),
        conditions=" ".join(conditions),
    )
    namespace: dict[str, Any] = {
        "engine": engine,
        "current": engine.current,
        "null": engine.null,
        "bind": functools.partial(bind, kernel),
        "Array": Array,
        "MISSING": MISSING,
        "NULL": NULL,
    }
    namespace |= {f"parameter{index}": parameter for index, parameter in enumerate(parameters)}
    exec(_compiled(text), namespace)
    launcher_for: Callable[[Site], Launcher] = namespace["launcher_for"]
    return launcher_for


@functools.lru_cache(256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<focl launcher>", "exec")


def _conversion(index: int, parameter: Parameter) -> str:
    """A statement that converts one argument, with no call if it is of the usual kind."""
    value = f"value{index}"
    general = f"parameter{index}.convert({value})"
    if isinstance(parameter, Number):
        dtype = parameter.slot.ctype.dtype
        low, high = BOUNDS[dtype]
        kind = "float" if dtype.kind == "f" else "int"
        return (
            f"if not (type({value}) is {kind} and {low} <= {value} <= {high}): {value} = {general}"
        )
    if isinstance(parameter, Pointer):
        forbidden = "r" if parameter.slot.written else "w"
        usual = (
            f"type({value}) is Array and {value}._dtype is parameter{index}.accepted"
            f" and {value}._access != {forbidden!r}"
        )
        return f"{value} = {value}.region if {usual} else {general}"
    return f"{value} = {general}"


def bind(
    kernel: "Kernel", given: Sequence[Any], extra: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """Put each argument in its place, or say why it has none."""
    arguments = [*given, *extra]
    count = len(kernel.parameters)
    if len(arguments) > count:
        raise ArgumentError(
            f"{kernel.name} takes {count} arguments, got {len(arguments)}: {kernel.signature}"
        )
    arguments += [MISSING] * (count - len(arguments))
    names = [parameter.name for parameter in kernel.parameters]
    places = {name: i for each in (map(python_name, names), names) for i, name in enumerate(each)}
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
