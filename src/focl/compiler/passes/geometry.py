"""Answering a kernel's questions about its launch with variables, as it is launched anew."""

from collections.abc import Mapping, Sequence

from focl.compiler import ir
from focl.compiler.ir import Function, Node, Op, Variable
from focl.compiler.types import INT, SIZE


def answered(function: Function, answers: Mapping[str, Sequence[Variable]]) -> Function:
    """Each work-item function's variables, one for each axis, become parameters where needed."""

    def answer(node: Node) -> Node:
        if node.op is not Op.BUILTIN or node.value not in answers:
            return node
        known = [ir.cast(SIZE, each.node) for each in answers[node.value]]
        is_count = node.value.endswith(("_size", "_groups"))
        value = ir.cast(SIZE, ir.literal(int(is_count)))  # That of an axis outside the range.
        if not node.args:
            return ir.cast(node.type, known[0])
        if (axis := ir.integer_of(node.args[0])) is not None:
            return ir.cast(node.type, known[axis] if axis < len(known) else value)
        asked = Variable("focl_axis", INT)
        for axis, each in enumerate(known):
            value = ir.select(ir.binary("==", asked.node, axis), each, value)
        return ir.statements(asked.declared(node.args[0]), value)

    return function.rewritten(answer).lifted(*(each for own in answers.values() for each in own))
