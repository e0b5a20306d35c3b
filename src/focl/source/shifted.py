"""A kernel that takes a byte offset for each array, for views that no sub-buffer can start at."""

from focl.source.analysis import OBSTACLES, Analysis
from focl.source.declarations import Variable
from focl.source.rewrite import Rewrite
from focl.source.text import Source


def shifted(analysis: Analysis, kernel_name: str) -> Source | None:
    """The kernel with a trailing `ulong` for each global or constant pointer, if it can be made."""
    try:
        rewrite = Rewrite(analysis, kernel_name)
        shift(rewrite)
    except OBSTACLES:
        return None
    return rewrite.source()


def shift(rewrite: Rewrite) -> None:
    for index, parameter in enumerate(rewrite.kernel.parameters):
        if parameter.type.is_pointer and parameter.type.space in ("global", "constant"):
            rewrite.add_parameter(rewrite.kernel.name, f"ulong focl_shift_{index}")
            _redeclare(rewrite, parameter, index)


def _redeclare(rewrite: Rewrite, parameter: Variable, index: int) -> None:
    """Give the parameter's name to a new variable, since the pointer itself may be `const`."""
    base = f"focl_base_{index}"
    moved = f"(__{parameter.type.space} char *){base} + focl_shift_{index}"
    rewrite.replace(parameter.node, base)
    declaration = f"__typeof__({base}) {parameter.name} = (__typeof__({base}))({moved});"
    rewrite.on_entry(rewrite.kernel, declaration)
