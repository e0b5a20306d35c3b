"""From a parsed program to facts, and to the text of a rewritten kernel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from focl.compiler.analysis.effects import examine
from focl.compiler.batch_layout import BatchLayout
from focl.compiler.facts import KernelFacts
from focl.compiler.interface import Interface, RefusalError
from focl.compiler.ir import Kernel
from focl.compiler.passes.base import Pass
from focl.compiler.passes.global_ids import GlobalIds
from focl.compiler.printer import print_kernel
from focl.compiler.unit import Unit

if TYPE_CHECKING:
    from focl.compiler.analysis.work import Counts

_TOO_DEEP = "nesting that is too deep"


def facts_of(
    unit: Unit, name: str, options: Sequence[str], uneven_groups: bool, exact_arithmetic: bool
) -> KernelFacts:
    try:
        return examine(
            _kernel(unit, name, uneven_groups), options, exact_arithmetic=exact_arithmetic
        )
    except RefusalError as refusal:
        return KernelFacts.unknown(str(refusal))
    except RecursionError:
        return KernelFacts.unknown(_TOO_DEEP)


def rewrite(
    unit: Unit, name: str, passes: Sequence[Pass], uneven_groups: bool = False
) -> tuple[str, Interface]:
    """Raises `RefusalError` if the front end or one of the passes does."""
    try:
        kernel = _kernel(unit, name, uneven_groups)
        for each in passes:
            kernel = each(kernel)
        return print_kernel(kernel), Interface(kernel.hidden, kernel.conditions, kernel.legend)
    except RecursionError:
        raise RefusalError(_TOO_DEEP) from None


def batch(
    kernels: Sequence[tuple[Unit, str, bool]], device_fence: str, on_cpu: bool
) -> tuple[str, BatchLayout]:
    """Each kernel is given by its unit, its name, and whether its groups may be uneven."""
    from focl.compiler.batch import print_batch

    try:
        return print_batch([_kernel(*each) for each in kernels], device_fence, on_cpu)
    except RecursionError:
        raise RefusalError(_TOO_DEEP) from None


def count(unit: Unit, name: str, *launch: Any) -> "Counts":
    """Takes what `work.count` does after the function. Raises `RefusalError`."""
    from focl.compiler.analysis import work

    try:
        return work.count(unit.kernel(name).function, *launch)
    except RecursionError:
        raise RefusalError(_TOO_DEEP) from None


def _kernel(unit: Unit, name: str, uneven_groups: bool) -> Kernel:
    kernel = unit.kernel(name)
    return kernel if uneven_groups else GlobalIds()(kernel)
