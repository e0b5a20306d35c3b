"""Whether a kernel can be one step of a batch, in which its work-items do not end with it."""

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
    barriers = {node for node in nodes if _is_barrier(node)}
    return not barriers or _all_reach(function, barriers)


def _is_plain(parameter: Variable) -> bool:
    type = parameter.type
    if type.is_pointer:
        return type.element.space in ("global", "local")
    is_number = type.is_integer or type.is_float
    return is_number and not type.is_vector and type.name not in ("half", "bool")


def _is_barrier(node: Node) -> bool:
    return node.op is Op.BUILTIN and node.value == "barrier"


def _all_reach(function: Function, barriers: set[Node]) -> bool:
    """A GPU forgives an item that ends while its group waits, but not one that goes on."""
    nodes = list(function.body.walk())
    last = nodes[-1:] if function.body.args and function.body.args[-1] is nodes[-1] else []
    statements = {each for node in nodes if node.op is Op.BLOCK for each in node.args}
    if not barriers <= statements or any(node.op in _JUMPS and node not in last for node in nodes):
        return False
    uniformity = Uniformity(function, alike=("barrier", *_OF_THE_GROUP))
    return all(map(uniformity.is_uniform, barriers))
