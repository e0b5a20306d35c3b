"""Whether a kernel can be one step of a batch, in which its work-items do not end with it."""

from dataclasses import replace

from focl.compiler import builtins
from focl.compiler.analysis.uniformity import Uniformity
from focl.compiler.builtins import Builtin
from focl.compiler.ir import Function, Node, Op, Variable

MOST_PARAMETERS = 24
GEOMETRY = (
    "get_global_id", "get_global_size", "get_global_offset", "get_local_id", "get_local_size",
    "get_group_id", "get_num_groups",
)  # fmt: skip
_OF_THE_GROUP = ("get_local_size", "get_group_id", "get_num_groups")
_JUMPS = (Op.RETURN, Op.GOTO, Op.LABEL)


def can_be_a_step(function: Function) -> bool:
    nodes = [node for each in function.reachable() for node in each.body.walk()]
    asked = {node.value for node in nodes if node.op is Op.BUILTIN}
    of_groups = {
        each for each in asked if builtins.kind_of(each) in (Builtin.GROUP, Builtin.COLLECTIVE)
    }
    if len(function.parameters) > MOST_PARAMETERS or not all(map(_is_plain, function.parameters)):
        return False
    if not of_groups <= {*GEOMETRY, "barrier"}:
        return False
    return not any(map(_is_barrier, nodes)) or _all_reach(_with_own_counters(function))


def _is_plain(parameter: Variable) -> bool:
    type = parameter.type
    if type.is_pointer:
        return type.element.space in ("global", "local")
    is_number = type.is_integer or type.is_float
    return is_number and not type.is_vector and type.name not in ("half", "bool")


def _is_barrier(node: Node) -> bool:
    return node.op is Op.BUILTIN and node.value == "barrier"


def _with_own_counters(function: Function) -> Function:
    """Old code counts all its loops with one variable, though no value passes between them."""
    fresh: dict[Variable, Variable] = {}

    def rename(node: Node) -> Node:
        return fresh[node.value].node if node.op is Op.VARIABLE and node.value in fresh else node

    def separate(node: Node) -> Node:
        if node.op is not Op.BLOCK or [each.op for each in node.args] != [Op.ASSIGN, Op.LOOP]:
            return node
        (place, start), is_plain = node.args[0].args, node.args[0].value == "="
        if place.op is not Op.VARIABLE or not is_plain or place.value in _mentioned(start):
            return node
        # Inner loops have been renamed already, and must not have shared it.
        fresh.clear()
        if place.value not in {origins.get(each) for each in _mentioned(node)}:
            fresh[place.value] = own = replace(place.value)
            origins[own] = place.value
        return node.rewrite(rename)

    origins: dict[Variable, Variable] = {}
    body = function.body.rewrite(separate)
    return function.with_body(body) if _mentioned(body).isdisjoint(origins.values()) else function


def _mentioned(code: Node) -> set[Variable]:
    return {node.value for node in code.walk() if node.op is Op.VARIABLE}


def _all_reach(function: Function) -> bool:
    """A GPU forgives an item that ends while its group waits, but not one that goes on."""
    nodes = list(function.body.walk())
    barriers = {
        node for each in function.reachable() for node in each.body.walk() if _is_barrier(node)
    }
    last = nodes[-1:] if function.body.args and function.body.args[-1] is nodes[-1] else []
    statements = {each for node in nodes if node.op is Op.BLOCK for each in node.args}
    if not barriers <= statements or any(node.op in _JUMPS and node not in last for node in nodes):
        return False
    uniformity = Uniformity(function, alike=("barrier", *_OF_THE_GROUP))
    return all(map(uniformity.is_uniform, barriers))
