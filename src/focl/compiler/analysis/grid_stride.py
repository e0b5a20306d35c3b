"""Kernels that are one loop, `for (i = get_global_id(0); i < n; i += get_global_size(0))`.

If no turn of it can affect another, the turns may be shared out among the work-items in any way.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from focl.compiler import builtins
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.analysis.ranges import (
    assigned_in,
    axis_asked,
    bare,
    changed_in,
    exposed_in,
    has_no_effect,
    holds_ids,
)
from focl.compiler.builtins import Builtin
from focl.compiler.ir import LOADS, LOOPS, Kernel, Node, Op, Variable

_JUMPS = (Op.RETURN, Op.GOTO, Op.LABEL, Op.ASSERT)


class GridStride(NamedTuple):
    loop: Node
    counter: Variable
    bound: Node


def independent_turns(kernel: Kernel, pointers: Pointers) -> GridStride | None:
    """For a launch of one axis with no offset, and arrays that do not overlap."""
    *opening, loop = [*_statements(kernel.function.body)] or [kernel.function.body]
    if loop.op is not Op.LOOP or (values := _values(opening)) is None:
        return None
    condition, step, body = loop.args
    is_loop = condition.op is Op.BINARY and condition.value == "<"
    if not (is_loop and step.op is Op.ASSIGN and step.value == "+="):
        return None
    counter, bound = step.args[0].value, condition.args[1]
    if bare(condition.args[0]).value is not counter or counter not in values:
        return None
    declared = {node.value for node in body.walk() if node.op is Op.DECLARE}
    is_contained = changed_in(body) | exposed_in(body) <= declared | _constants(body)
    is_grid_stride = (
        holds_ids(counter.node)
        and _is_the_id(_resolved(values[counter], values))
        and axis_asked(_resolved(step.args[1], values), "get_global_size") == 0
    )
    of_the_item = _derived_from_ids(values)
    is_common = holds_ids(bound) and _is_pure(bound) and not _mentions(bound, of_the_item)
    is_anyones = not _mentions(body, of_the_item - {counter}) and not _leaves(body)
    if is_contained and is_grid_stride and is_common and is_anyones:
        found = GridStride(loop, counter, bound)
        return found if _keeps_to_its_element(kernel, found, declared, pointers) else None
    return None


def _statements(block: Node) -> Iterator[Node]:
    for each in block.args:
        if each.op is Op.BLOCK:
            yield from _statements(each)
        elif each.op is not Op.NOTHING:
            yield each


def _values(opening: list[Node]) -> dict[Variable, Node] | None:
    """What each variable is given before the loop, if that is once and all that happens there."""
    values: dict[Variable, Node] = {}
    unset = set()
    for each in opening:
        is_first = each.op is Op.ASSIGN and each.value == "=" and each.args[0].value in unset
        if each.op is Op.DECLARE and not each.args:
            unset.add(each.value)
        elif (each.op is Op.DECLARE or is_first) and _is_pure(each.args[-1]):
            variable = each.args[0].value if is_first else each.value
            values[variable] = each.args[-1]
            unset.discard(variable)
        else:
            return None
    return values


def _is_pure(value: Node) -> bool:
    return has_no_effect(value) and not any(
        node.op in (*LOADS, Op.ADDRESS) for node in value.walk()
    )


def _resolved(value: Node, values: Mapping[Variable, Node]) -> Node:
    value = bare(value)
    is_known = value.op is Op.VARIABLE and value.value in values and holds_ids(value)
    return bare(values[value.value]) if is_known else value


def _is_the_id(value: Node) -> bool:
    is_less_the_offset = value.op is Op.BINARY and value.value == "-"
    if is_less_the_offset and axis_asked(bare(value.args[1]), "get_global_offset") == 0:
        value = bare(value.args[0])
    return axis_asked(value, "get_global_id") == 0


def _derived_from_ids(values: Mapping[Variable, Node]) -> set[Variable]:
    derived: set[Variable] = set()
    for variable, value in values.items():
        if _mentions(value, derived):
            derived.add(variable)
    return derived


def _mentions(code: Node, of_the_item: set[Variable]) -> bool:
    """Whether it could tell which work-item runs it."""
    helpers = {node.value for node in code.walk() if node.op is Op.CALL}
    bodies = [code, *(each.body for helper in helpers for each in helper.reachable())]
    return any(
        (node.op is Op.VARIABLE and node.value in of_the_item)
        or (node.op is Op.BUILTIN and builtins.kind_of(node.value) is Builtin.GLOBAL_ID)
        for body in bodies
        for node in body.walk()
    )


def _constants(code: Node) -> set[Variable]:
    variables = (node.value for node in code.walk() if node.op is Op.VARIABLE)
    return {each for each in variables if each.type.space == "constant"}


def _leaves(code: Node, in_inner: bool = False) -> bool:
    if code.op in _JUMPS or (code.op is Op.BREAK and not in_inner):
        return True
    return any(_leaves(each, in_inner or code.op in (*LOOPS, Op.SWITCH)) for each in code.args)


def _keeps_to_its_element(
    kernel: Kernel, found: GridStride, declared: set[Variable], pointers: Pointers
) -> bool:
    """Whether each array that is written is only ever reached as `p[i]`, through one fixed `p`."""
    body, written = found.loop.args[2], pointers.written() - declared
    fixed = {node.value for node in body.walk() if node.op is Op.VARIABLE}
    fixed -= declared | assigned_in(body)
    elements = {
        node.args[0]
        for node in body.walk()
        if node.op is Op.INDEX and bare(node.args[1]).value is found.counter
        if node.args[0].op is Op.VARIABLE and node.args[0].value in fixed
    }
    through: dict[object, Variable] = {}
    for node in body.walk():
        for origin in pointers.origins(node) & written if node.type.is_address else ():
            if node not in elements or through.setdefault(origin, node.value) is not node.value:
                return False
    return None not in written and not pointers.strays()
