"""`get_group_id(0) * get_local_size(0) + get_local_id(0)` is a global id, less the offset."""

from collections import Counter

from focl.compiler import builtins, ir
from focl.compiler.analysis.ranges import assigned_in, axis_asked, bare, holds_ids, terms
from focl.compiler.builtins import Builtin
from focl.compiler.ir import Function, Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import SIZE

_MOST_TERMS = 8


class GlobalIds(Pass, frozen=True):
    """For groups of one size. A kernel that could still see its groups stays as it is."""

    def __call__(self, kernel: Kernel) -> Kernel:
        if not _asks_of_groups(kernel):
            return kernel
        rewritten = kernel.with_function(kernel.function.transformed(_rewrite))
        return kernel if _asks_of_groups(rewritten) else rewritten


def _asks_of_groups(kernel: Kernel) -> bool:
    return any(map(_is_group_query, kernel.nodes()))


def _is_group_query(node: Node) -> bool:
    return node.op is Op.BUILTIN and builtins.kind_of(node.value) is Builtin.GROUP


def _rewrite(function: Function) -> Function:
    assigned = assigned_in(function.body)
    values: dict[Variable, Node] = {
        node.value: node.args[0]
        for node in function.body.walk()
        if node.op is Op.DECLARE and node.args and node.value not in assigned
    }

    def resolve(node: Node) -> Node:
        node = bare(node)
        is_known = node.op is Op.VARIABLE and node.value in values and holds_ids(node)
        return bare(values[node.value]) if is_known else node

    def axis_of_product(node: Node, other: str) -> int | None:
        """The axis, if this is the local size times the answer of `other`."""
        if (node := resolve(node)).op is Op.BINARY and node.value == "*":
            for one, two in (node.args, node.args[::-1]):
                axis = axis_asked(resolve(one), "get_local_size")
                if axis is not None and axis == axis_asked(resolve(two), other):
                    return axis
        return None

    def replace(node: Node) -> Node:
        if node.op is not Op.BINARY or not holds_ids(node):
            return node
        if (axis := axis_of_product(node, "get_num_groups")) is not None:
            return ir.cast(node.type, ir.builtin("get_global_size", SIZE, axis))
        parts = terms(node, "+", _MOST_TERMS)
        for first in parts:
            axis = axis_of_product(first, "get_group_id")
            for second in parts if axis is not None else ():
                if axis_asked(resolve(second), "get_local_id") == axis:
                    id, offset = (
                        ir.builtin(f"get_global_{n}", SIZE, axis or 0) for n in ("id", "offset")
                    )
                    others = [each for each in parts if each not in (first, second)]
                    return ir.joined("+", [ir.cast(node.type, ir.binary("-", id, offset)), *others])
        return node

    return function.with_body(_without_unused(function.body.rewrite(replace), set(values)))


def _without_unused(body: Node, candidates: set[Variable]) -> Node:
    """Drop the variables that held ids and are no longer read."""
    uses = Counter(node.value for node in body.walk() if node.op is Op.VARIABLE)
    dropped = set()
    for node in reversed([each for each in body.walk() if each.op is Op.DECLARE]):
        if node.value in candidates and not uses[node.value] and _is_id_arithmetic(node.args[0]):
            dropped.add(node)
            uses.subtract(each.value for each in node.walk() if each.op is Op.VARIABLE)
    return body.replaced(dict.fromkeys(dropped, ir.NOTHING))


def _is_id_arithmetic(value: Node) -> bool:
    plain = (Op.VARIABLE, Op.LITERAL, Op.CAST, Op.BINARY)
    return all(node.op in plain or _is_group_query(node) for node in value.walk())
