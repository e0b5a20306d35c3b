"""What bounds ids and counters: the guards at the top of a kernel, and loops that count."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from focl.compiler import builtins
from focl.compiler.builtins import Builtin
from focl.compiler.ir import CHANGES, LOADS, Function, Node, Op, Variable, integer_of, whole_of
from focl.compiler.types import SIZE
from focl.ndrange import Limit

_ASKS_ONLY = (Builtin.GLOBAL_ID, Builtin.RANGE)
_MOST_ADDENDS = 4
_LARGEST_NUMBER = 100
_EFFECTS = (*CHANGES, Op.CALL, Op.ASSERT, Op.STATEMENTS)


def split_guards(function: Function) -> tuple[list[Node], list[Node]]:
    """The opening declarations and guards, which have no effect, and the statements after them."""
    opening: list[Node] = []
    rest = list(reversed(function.body.args))
    while rest:
        first = rest[-1]
        if first.op is Op.NOTHING:
            rest.pop()
        elif first.op is Op.DECLARE and has_no_effect(first):
            opening.append(rest.pop())
        elif first.op is Op.BLOCK and len(rest) == 1 and not first.value:
            rest = list(reversed(first.args))
        elif _is_guard(first) and (len(rest) == 1 or not wraps(first)):
            opening.append(rest.pop())
            rest += reversed(first.args[1].args) if wraps(first) else ()
        else:
            break
    return opening, rest[::-1]


def _is_guard(statement: Node) -> bool:
    if statement.op is not Op.IF:
        return False
    condition, body, otherwise = statement.args
    return otherwise.op is Op.NOTHING and not body.value and has_no_effect(condition)


def wraps(guard: Node) -> bool:
    """Whether a guard holds the rest of the kernel, as opposed to returning early."""
    return [each.op for each in guard.args[1].args] != [Op.RETURN]


def has_no_effect(code: Node) -> bool:
    return not any(
        node.op in _EFFECTS
        or (node.op is Op.BUILTIN and builtins.kind_of(node.value) not in _ASKS_ONLY)
        for node in code.walk()
    )


def guarded_axes(function: Function) -> tuple[Limit, ...]:
    """For each axis that has one, the limit beyond which an item touches no memory."""
    found: dict[int, Limit] = {}
    values: dict[Variable, Node] = {}
    for statement in split_guards(function)[0]:
        code = statement.args[0] if statement.op is Op.IF else statement
        if any(node.op in LOADS or node.value in ("/", "%") for node in code.walk()):
            break
        if statement.op is Op.IF:
            joiner, comparison = ("&&", "<") if wraps(statement) else ("||", ">=")
            tests = [each for each in terms(code, joiner) if _is_binary(each, comparison)]
            found |= {each.axis: each for test in tests for each in _limit(function, test, values)}
        elif statement.args and holds_ids(statement.value.node):
            values[statement.value] = statement.args[0]
    return tuple(found.values())


def _limit(function: Function, test: Node, values: Mapping[Variable, Node]) -> Iterator[Limit]:
    def addends(sum: Node, depth: int = _MOST_ADDENDS) -> Iterator[Node]:
        sum = bare(sum)
        if depth and sum.op is Op.VARIABLE and sum.value in values:
            yield from addends(values[sum.value], depth - 1)
        elif depth and _is_binary(sum, "+") and holds_ids(sum):
            yield from (each for part in sum.args for each in addends(part, depth - 1))
        else:
            yield sum

    def place(node: Node) -> int | None:
        is_parameter = node.op is Op.VARIABLE and node.value in function.parameters
        return function.parameters.index(node.value) if is_parameter and holds_ids(node) else None

    parts, limit = [*addends(test.args[0])], bare(test.args[1])
    if _is_binary(limit, "-") and integer_of(limit.args[1]) is not None:
        limit, parts = bare(limit.args[0]), [*parts, limit.args[1]]
    axes = [axis for each in parts if (axis := axis_asked(each, "get_global_id")) is not None]
    numbers = [n for each in parts if (n := integer_of(each)) is not None and n <= _LARGEST_NUMBER]
    places = [at for each in parts if (at := place(each)) is not None]
    is_sum = len(axes) == 1 and len(numbers) + len(places) + 1 == len(parts) <= _MOST_ADDENDS
    if is_sum and (at := place(limit)) is not None:
        yield Limit(axes[0], at, sum(numbers), tuple(places))


def axis_asked(node: Node, name: str) -> int | None:
    """The axis, if this is a call of that work-item function with a literal."""
    return integer_of(node.args[0]) if node.op is Op.BUILTIN and node.value == name else None


def holds_ids(node: Node) -> bool:
    type = node.type
    return type == SIZE or (type.is_integer and not type.is_vector and type.size >= 4)


def bare(node: Node) -> Node:
    """Without conversions between integer types that are wide enough for ids."""
    while node.op is Op.CAST and holds_ids(node) and holds_ids(node.args[0]):
        node = node.args[0]
    return node


def terms(node: Node, sign: str, most: float = math.inf) -> list[Node]:
    """The operands of a chain of one operator. Past `most` of them, it is not taken apart."""
    found: list[Node] = []
    pending = [node]
    while pending:
        if _is_binary(node := pending.pop(), sign) and len(found) + len(pending) + 1 < most:
            pending += node.args[::-1]
        else:
            found.append(node)
    return found


def _is_binary(node: Node, sign: str) -> bool:
    return node.op is Op.BINARY and node.value == sign


def changed_in(*code: Node) -> set[Variable]:
    """The variables that are declared or assigned there, whole or in part."""
    found = set()
    for node in (each for part in code for each in part.walk()):
        if node.op is Op.DECLARE:
            found.add(node.value)
        elif node.op in CHANGES and (whole := whole_of(node.args[0])).op is Op.VARIABLE:
            found.add(whole.value)
    return found


def assigned_in(code: Node) -> set[Variable]:
    """The variables that may not keep their first value."""
    places = (whole_of(node.args[0]) for node in code.walk() if node.op in CHANGES)
    return {each.value for each in places if each.op is Op.VARIABLE} | exposed_in(code)


def exposed_in(code: Node) -> set[Variable]:
    """The variables whose address is taken, or that hold arrays, which hand out theirs."""
    places = (
        whole_of(node.args[0] if node.op is Op.ADDRESS else node)
        for node in code.walk()
        if node.op is Op.ADDRESS or node.type.is_array
    )
    return {each.value for each in places if each.op is Op.VARIABLE}


class Counting(NamedTuple):
    """A loop that reads `for (; counter < bound; counter++)`, and changes neither otherwise."""

    counter: Variable
    bound: Node


def counting(loop: Node, exposed: Collection[Variable]) -> Counting | None:
    """`bound` may still read memory that the loop writes."""
    if loop.op is not Op.LOOP or not _is_binary(loop.args[0], "<"):
        return None
    condition, step, body = loop.args
    counter, bound = bare(condition.args[0]), condition.args[1]
    adds_one = step.op is Op.ASSIGN and step.value == "+=" and integer_of(step.args[1]) == 1
    if not (adds_one or (step.op is Op.STEP and "++" in step.value)):
        return None
    if counter.op is not Op.VARIABLE or step.args[0].value is not counter.value:
        return None
    read = {node.value for node in condition.walk() if node.op is Op.VARIABLE}
    is_fixed = read.isdisjoint(changed_in(body)) and read.isdisjoint(exposed)
    is_plain = holds_ids(counter) and holds_ids(bound) and has_no_effect(bound)
    mentions_counter = any(node.value is counter.value for node in bound.walk())
    return (
        Counting(counter.value, bound) if is_fixed and is_plain and not mentions_counter else None
    )
