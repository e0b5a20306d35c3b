"""`focl check`"""

from typing import Any

import focl
from focl.cli import building
from focl.cli.output import DeviceOption, JsonOption, show
from focl.profiling.tables import Table, format_shape
from focl.runtime.launch.kernel import Kernel
from focl.source.analysis import OBSTACLES, describe
from focl.source.checks.instrument import instrument
from focl.units import format_bytes

_KERNELS: dict[str, Any] = {"kernel": str, "signature": str, "writes": str}
_RESOURCES: dict[str, Any] = {
    "kernel": str, "local memory": format_bytes, "private memory": format_bytes,
    "group multiple": "{}".format, "largest group": "{}".format, "required group": format_shape,
}  # fmt: skip
_TUNING: dict[str, Any] = {"kernel": str, "focl may": str, "why no more": str}
_UNCHECKED: dict[str, Any] = {"kernel": str, "place": str, "access": str}


def check(
    file: building.FileArgument,
    define: building.Defines = None,
    include: building.Includes = None,
    size: building.NamedSizes = None,
    options: building.Options = None,
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Compile a file, and show each kernel's signature, its resources and what focl may do."""
    words, sizes = building.compiler_words(define, options), building.declared_sizes(size)
    program = focl.device(device).compile(
        file, include_dirs=include or (), options=words, sizes=sizes, debug=False
    )
    kernels = [program[name] for name in program]
    if not kernels:
        raise focl.ArgumentError(f"{file} compiles, but has no kernels. Does it need a -D option?")
    tables = [
        Table("Kernels", _KERNELS, [(k.name, k.signature, _writes(k)) for k in kernels]),
        Table("Resources", _RESOURCES, [_resources(k) for k in kernels]),
        Table("Tuning", _TUNING, [(k.name, *_freedom(k)) for k in kernels]),
    ]
    unchecked = [(k.name, *access) for k in kernels for access in _unchecked(k)]
    if unchecked or json:
        tables.append(Table("Left to guard zones in debug mode", _UNCHECKED, unchecked))
    show(tables, program.log.splitlines(), json=json)


def _writes(kernel: Kernel) -> str | None:
    return ", ".join(each.name for each in kernel.parameters if each.slot.written) or None


def _resources(kernel: Kernel) -> tuple[object, ...]:
    return kernel.name, *kernel.entry.resources, kernel.required_group


def _freedom(kernel: Kernel) -> tuple[str, str | None]:
    """What tuning may do with a kernel, and why it may not do more."""
    facts = kernel.facts
    if facts.observes:
        return "run it as written", _because(facts.observes)
    if kernel.module.analysis.checks_assertions:
        return "split its range", "the program has assertions, and NDEBUG is not defined"
    if obstacles := facts.interacts + ("calls printf",) * facts.prints:
        return "choose its groups", _because(obstacles)
    return "choose its groups, merge its items, assume no aliasing", None


def _because(reasons: tuple[str, ...]) -> str:
    return f"it {', '.join(reasons)}"


def _unchecked(kernel: Kernel) -> list[tuple[str, str]]:
    try:
        checked = instrument(kernel.module.analysis, kernel.name, bounds=True)
    except OBSTACLES as obstacle:
        return [(kernel.module.source.name, f"all: focl cannot follow {describe(obstacle)}")]
    return [(str(location), text) for location, text in checked.unchecked]
