"""Telling the compiler that arrays do not overlap, and that they are aligned."""

from dataclasses import replace

from focl.compiler import ir
from focl.compiler.interface import Conditions
from focl.compiler.ir import Kernel, Node, Op
from focl.compiler.passes.base import Pass
from focl.compiler.types import SIZE, VOID

# What OpenCL guarantees of a buffer on every profile.
_ALIGNMENT = 64


class NoAlias(Pass, frozen=True):
    aligned: tuple[int, ...] = ()
    """The places of the arrays that start where their buffer does."""
    excepted: tuple[int, ...] = ()
    """Arrays that other items write. A compiler could move their loads across a barrier."""

    def __call__(self, kernel: Kernel) -> Kernel:
        function = kernel.function
        new = {
            each: replace(
                each, type=each.type._replace(qualifiers=each.type.qualifiers | {"restrict"})
            )
            for place, each in enumerate(kernel.parameters)
            if each.type.is_pointer and each.type.element.space != "local"
            if place not in self.excepted
        }

        def rename(node: Node) -> Node:
            return new[node.value].node if node.op is Op.VARIABLE and node.value in new else node

        parameters = tuple(new.get(each, each) for each in function.parameters)
        function = replace(function, parameters=parameters, body=function.body.rewrite(rename))
        assumptions = [
            ir.builtin(
                "__builtin_assume",
                VOID,
                ir.negation(ir.binary("&", ir.cast(SIZE, pointer.node), _ALIGNMENT - 1)),
            )
            for pointer in (parameters[place] for place in self.aligned)
            if pointer.type.is_pointer and pointer.type.element.space == "global"
        ]
        return (
            kernel.with_function(function).starting_with(*assumptions).requiring(Conditions(True))
        )
