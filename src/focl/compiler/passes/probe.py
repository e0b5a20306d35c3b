"""A kernel that shows whether some data would reveal a change in its rounding.

Each site counts its values that use their last bits, and the launch may choose one site to have
those values changed in the last place. `CheckBounds` and `Report` must follow.
"""

from functools import partial

from focl.compiler import failure, ir
from focl.compiler.analysis.ranges import has_no_effect
from focl.compiler.analysis.rounding import Rounding
from focl.compiler.interface import Hidden, RefusalError
from focl.compiler.ir import Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.passes.reporting import STATE
from focl.compiler.types import INT, UINT, number

_CHOSEN = Variable("focl_chosen", INT)
_BITS = {"float": "uint", "double": "ulong"}


class Probe(Pass, frozen=True):
    exact_arithmetic: bool

    def __call__(self, kernel: Kernel) -> Kernel:
        sites = Rounding.of(kernel, exact_arithmetic=self.exact_arithmetic).sites
        if len(sites) > failure.MAX_SITES:
            raise RefusalError(f"more than {failure.MAX_SITES} operations whose rounding is free")
        changes = {site: partial(_watched, number) for number, site in enumerate(sites)}
        kernel = kernel.with_function(kernel.function.substituted(changes))
        kernel = kernel.with_hidden({Hidden("site", 0, "i"): _CHOSEN})
        return kernel.with_function(kernel.function.lifted(_CHOSEN))


def _watched(site: int, node: Node) -> Node:
    if node.op is not Op.ASSIGN:
        return _disturbed(site, node)
    place = node.args[0]
    if not has_no_effect(place):
        raise RefusalError("a product that is stored in a place with side effects")
    return ir.statements(node, ir.assign(place, _disturbed(site, place)))


def _disturbed(site: int, value: Node) -> Node:
    type = value.type.plain
    if type.name not in _BITS:
        raise RefusalError(f"rounding to {type.name}")
    bits = Variable("focl_bits", number(_BITS[type.name], type.length))
    first = (
        Node(Op.SWIZZLE, number(bits.type.name), (bits.node,), "s0")
        if type.is_vector
        else bits.node
    )
    flip = ir.builtin(
        "focl_disturbance", UINT, STATE.node, site, _CHOSEN.node, ir.cast(UINT, first)
    )
    flipped = ir.binary("^", bits.node, ir.cast(number(bits.type.name), flip))
    return ir.statements(
        bits.declared(Node(Op.BITCAST, bits.type, (value,))), Node(Op.BITCAST, type, (flipped,))
    )
