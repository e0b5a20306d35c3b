"""`focl check`"""

from typing import Any

import focl
from focl.cli import building
from focl.cli.output import DeviceOption, JsonOption, show
from focl.compiler.interface import RefusalError
from focl.compiler.passes.bounds import CheckBounds
from focl.profiling.tables import Table, format_shape
from focl.runtime.launch.kernel import CompiledKernel
from focl.tuning.freedom import Freedom, freedom_of
from focl.units import format_bytes

_KERNELS: dict[str, Any] = {"kernel": str, "signature": str, "writes": str}
_RESOURCES: dict[str, Any] = {
    "kernel": str, "local memory": format_bytes, "private memory": format_bytes,
    "group multiple": "{}".format, "largest group": "{}".format, "required group": format_shape,
}  # fmt: skip
_TUNING: dict[str, Any] = {"kernel": str, "focl may": str, "why no more": str}
_FREEDOMS = {
    Freedom.NONE: "run it as written",
    Freedom.GROUPS: "choose its groups",
    Freedom.REWRITE: "choose its groups, merge its items, assume no aliasing",
}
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
    kernels = [program[name].compiled for name in program]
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


def _writes(kernel: CompiledKernel) -> str | None:
    return ", ".join(each.name for each in kernel.parameters if each.slot.written) or None


def _resources(kernel: CompiledKernel) -> tuple[object, ...]:
    return kernel.name, *kernel.plain.resources, kernel.plain.required_group


def _freedom(kernel: CompiledKernel) -> tuple[str, str | None]:
    freedom, why = freedom_of(kernel.facts, kernel.context.target)
    return _FREEDOMS[freedom], why or None


def _unchecked(kernel: CompiledKernel) -> list[tuple[str, str]]:
    source = kernel.program.source
    try:
        _, interface = kernel.program.rewrite(kernel.name, [CheckBounds()])
    except RefusalError as obstacle:
        return [(source.name, f"all: focl cannot follow {obstacle}")]
    return [(str(source.locate(line)), text) for line, text in interface.legend.unchecked]
