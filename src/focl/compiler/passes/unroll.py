"""Asking the compiler to unroll the kernel's innermost loops."""

from focl.compiler.analysis.rounding import Rounding
from focl.compiler.interface import RefusalError
from focl.compiler.ir import LOOPS, Kernel, Node, Op
from focl.compiler.passes.base import Pass

HINT = "#pragma unroll  32"
"""Spelled unlike any hint that the front end gives."""


class Unroll(Pass, frozen=True):
    """Leaves out a loop that has a hint, or whose counter would reach floating point."""

    def __call__(self, kernel: Kernel) -> Kernel:
        kept = Rounding.of(kernel, exact_arithmetic=False).kept_variable(())
        loops = [
            node
            for node in kernel.function.body.walk()
            if node.op is Op.LOOP and not node.value and node.args[0] not in kept
            if not any(inner.op in LOOPS for inner in node.args[2].walk())
        ]
        if not loops:
            raise RefusalError("no loop to unroll")
        return kernel.with_function(kernel.function.substituted(dict.fromkeys(loops, _hinted)))


def _hinted(loop: Node) -> Node:
    return loop.with_value(HINT)
