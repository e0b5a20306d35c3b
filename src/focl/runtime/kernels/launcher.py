"""The function behind `kernel[size]`, generated with the kernel's real parameters.

Its fast path repeats the site's last plan, and enqueues directly. It applies when the planner has
given credit, and every array is already on record at the queue's open fence, which leaves
`Stream.submit` nothing to do. Everything else goes to `Site.dispatch`.
"""

import functools
import keyword
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from focl.driver.native import NULL
from focl.errors import ArgumentError
from focl.runtime.datatypes import bounds
from focl.runtime.kernels.parameters import MISSING, Number, Parameter, Pointer
from focl.runtime.memory.array import Array

if TYPE_CHECKING:
    from focl.runtime.kernels.kernel import Kernel
    from focl.runtime.kernels.site import Site


class Launcher(Protocol):
    """A kernel with a launch size."""

    def __call__(self, /, *arguments: Any, local: Any = None, **named: Any) -> None: ...

    def tune(self, /, *arguments: Any, local: Any = None, **named: Any) -> Any: ...


# Every name of focl's starts with focl_, to stay clear of the kernel's own.
_TEMPLATE = """
def launcher_for(focl_site):
    def launch({parameters} *focl_extra, local=None, **focl_named):
        if focl_extra or focl_named:
            [{values}] = focl_rebind(({values}), focl_extra, focl_named)
{conversions}
        focl_stream = focl_current.stream
        with focl_engine.lock:
            focl_fence = focl_stream.fence
            if (
                focl_site.credit
                and (local is focl_site.local or focl_site.has_local(local))
                {conditions}
                and ((focl_plan := focl_site.plan).guard is None or focl_plan.guard({values}))
            ):
                focl_site.credit -= 1
                focl_stream.busy = True
                for focl_step in focl_plan.steps:
                    if focl_status := focl_step(
                        focl_stream.handle, 0, focl_none, focl_none, {values}
                    ):
                        raise focl_site.failure(focl_status)
                return
        focl_site.dispatch(focl_stream, ({values}), local)
    launch.__qualname__ = focl_site.kernel.name
    return launch
"""


def generate(kernel: "Kernel") -> Callable[["Site"], Launcher]:
    """Compile the kernel's launcher once. The result binds it to a size."""
    parameters = kernel.parameters
    names = python_names([parameter.name for parameter in parameters])
    conditions = [
        f"and ({names[index]}.{'written_at' if writes else 'read_at'} is focl_fence"
        f" or {names[index]} is focl_null)"
        for index, writes in kernel.accesses
    ]
    if kernel.local_pointers:
        total = " + ".join(names[index] for index in kernel.local_pointers)
        conditions.append(f"and {total} <= {kernel.local_room}")
    text = _TEMPLATE.format(
        parameters="".join(f"{name}=focl_missing, " for name in names),
        values="".join(f"{name}, " for name in names),
        conversions="\n".join(
            f"        {_conversion(name, f'focl_{index}', parameters[index])}"
            for index, name in enumerate(names)
        ),
        conditions=" ".join(conditions),
    )
    helpers = {
        "engine": kernel.engine, "current": kernel.engine.current, "null": kernel.engine.null,
        "rebind": functools.partial(bind, kernel), "missing": MISSING, "none": NULL,
        "type": type, "int": int, "float": float, "Array": Array,
        **{str(index): parameter for index, parameter in enumerate(parameters)},
    }  # fmt: skip
    namespace: dict[str, Any] = {f"focl_{name}": helper for name, helper in helpers.items()}
    exec(compile(text, f"<focl launcher of {kernel.name}>", "exec"), namespace)
    launcher_for: Callable[[Site], Launcher] = namespace["launcher_for"]
    return launcher_for


def python_names(names: Sequence[str]) -> list[str]:
    """Parameter names that Python accepts: `lambda` becomes `lambda_`."""
    chosen: list[str] = []
    for index, name in enumerate(names):
        if not (name.isascii() and name.isidentifier()) or name.startswith(("focl_", "__")):
            name = f"argument{index + 1}"
        while keyword.iskeyword(name) or name in (*chosen, *names[index + 1 :], "local"):
            name += "_"
        chosen.append(name)
    return chosen


def _conversion(name: str, holder: str, parameter: Parameter) -> str:
    """A statement that converts one argument, with no call if it is of the usual kind."""
    general = f"{holder}.convert({name})"
    if isinstance(parameter, Number):
        dtype = parameter.slot.ctype.dtype
        low, high = bounds(dtype)
        kind = "float" if dtype.kind == "f" else "int"
        usual = f"focl_type({name}) is focl_{kind} and {low} <= {name} <= {high}"
        return f"if not ({usual}): {name} = {general}"
    if isinstance(parameter, Pointer):
        forbidden = "r" if parameter.slot.written else "w"
        usual = (
            f"focl_type({name}) is focl_Array and {name}._dtype is {holder}.accepted"
            f" and {name}._access != {forbidden!r}"
        )
        return f"{name} = {name}._region if {usual} else {general}"
    return f"{name} = {general}"


def bind(
    kernel: "Kernel", given: Sequence[Any], extra: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """Place the arguments that the launcher's own signature could not, or say why not."""
    arguments = [*given, *extra]
    count = len(kernel.parameters)
    if len(arguments) > count:
        raise ArgumentError(
            f"{kernel.name} takes {count} arguments, got {len(arguments)}: {kernel.signature}"
        )
    arguments += [MISSING] * (count - len(arguments))
    names = [parameter.name for parameter in kernel.parameters]
    places = {name: i for each in (python_names(names), names) for i, name in enumerate(each)}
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
