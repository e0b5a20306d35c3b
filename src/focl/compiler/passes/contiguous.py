"""Giving each work-item adjacent turns of a grid-stride loop, which a CPU can run in vectors."""

from focl.compiler import ir
from focl.compiler.analysis.grid_stride import independent_turns
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.interface import Conditions, RefusalError
from focl.compiler.ir import Kernel, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import LONG, SIZE

# Runs are multiples of this many turns, so that only the last has a part of a vector.
_LANES = 16


class Contiguous(Pass, frozen=True):
    """For a launch of one axis with no offset."""

    def __call__(self, kernel: Kernel) -> Kernel:
        if not (found := independent_turns(kernel, Pointers(kernel))):
            raise RefusalError("no grid-stride loop whose turns are independent")
        turns, run, stop = (Variable(f"focl_{name}", LONG) for name in ("turns", "run", "stop"))
        id, items = (
            ir.cast(LONG, ir.builtin(f"get_global_{name}", SIZE, 0)) for name in ("id", "size")
        )
        counter, zero = found.counter.node, ir.cast(LONG, ir.literal(0))
        share = ir.binary("/", turns.node, items * _LANES) + 1
        first = ir.builtin("min", LONG, id * run.node, turns.node)
        step = ir.assign(counter, ir.literal(1), "+=")
        contiguous = ir.block(
            turns.declared(ir.builtin("max", LONG, ir.cast(LONG, found.bound), zero)),
            run.declared(share * _LANES),
            stop.declared(ir.builtin("min", LONG, first + run.node, turns.node)),
            ir.assign(counter, first),
            found.loop.with_args(counter < stop.node, step, found.loop.args[2]),
        )
        function = kernel.function.with_body(
            kernel.function.body.replaced({found.loop: contiguous})
        )
        return kernel.with_function(function).requiring(Conditions(separate=True))
