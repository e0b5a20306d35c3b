"""Telling the compiler the values of integer parameters, or their low bits."""

from focl.compiler import ir
from focl.compiler.analysis.ranges import assigned_in
from focl.compiler.analysis.rounding import Rounding
from focl.compiler.interface import Conditions, Pairs
from focl.compiler.ir import Kernel, Node, Op
from focl.compiler.passes.base import Pass


class Specialise(Pass, frozen=True):
    """A use that would reach floating point stays as it is, since folding rounds differently."""

    constants: Pairs = ()
    multiples: Pairs = ()

    def __call__(self, kernel: Kernel) -> Kernel:
        body, parameters = kernel.function.body, kernel.parameters
        assigned = assigned_in(body)
        values = {parameters[place]: value for place, value in self.constants}
        # The masked value is the same, and the compiler now knows its low bits.
        masks = {parameters[place]: -multiple for place, multiple in reversed(self.multiples)}
        kept = Rounding.of(kernel, exact_arithmetic=False).kept_variable(values) if values else ()

        def replace(node: Node) -> Node:
            if node.op is not Op.VARIABLE or node.value in assigned:
                return node
            type = node.type.plain
            if node.value in values and node not in kept:
                return ir.cast(type, ir.literal(f"{values[node.value]}L"))
            return (
                ir.cast(type, ir.binary("&", node, masks[node.value]))
                if node.value in masks
                else node
            )

        specialised = kernel.with_function(kernel.function.with_body(body.rewrite(replace)))
        return specialised.requiring(Conditions(False, self.constants, self.multiples))
