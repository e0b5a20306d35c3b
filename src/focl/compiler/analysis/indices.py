"""Integer expressions as polynomials in a kernel's ids, parameters and loop counters."""

from collections import Counter
from collections.abc import Iterator

from focl.compiler.analysis.ranges import assigned_in, bare, holds_ids
from focl.compiler.ir import Function, Node, Op, Variable, integer_of

Symbol = tuple[str, int]
"""A work-item function and its axis, or "parameter" or "other" and a number."""
Polynomial = dict[tuple[Symbol, ...], int]
"""The factor of each product of symbols."""

_MOST_TERMS = 64
_MOST_FACTORS = 6


class Indices:
    """For one function. A variable that changes, or a value from memory, is an "other" symbol."""

    def __init__(self, function: Function) -> None:
        self._parameters = function.parameters
        assigned = assigned_in(function.body)
        self._assigned = assigned
        self._others: dict[object, int] = {}
        self._known: dict[Variable, Polynomial] = {}
        for node in function.body.walk():
            is_fixed = node.op is Op.DECLARE and node.args and node.value not in assigned
            if is_fixed and holds_ids(node.value.node):
                self._known[node.value] = self.of(node.args[0])

    def of(self, node: Node) -> Polynomial:
        node = bare(node)
        if (number := integer_of(node)) is not None:
            return {(): number} if number else {}
        if node.op is Op.VARIABLE:
            if node.value in self._parameters and node.value not in self._assigned:
                return {(("parameter", self._parameters.index(node.value)),): 1}
            return self._known.get(node.value, {(self.symbol(node.value),): 1})
        is_query = node.op is Op.BUILTIN and node.value.startswith("get_") and len(node.args) == 1
        if is_query and (axis := integer_of(node.args[0])) is not None:
            return {((node.value, axis),): 1}
        if node.op is Op.BINARY and node.value in ("+", "-", "*") and holds_ids(node):
            found = combined(node.value, *map(self.of, node.args))
            if len(found) <= _MOST_TERMS and all(len(each) <= _MOST_FACTORS for each in found):
                return found
        return {(self.symbol(node),): 1}

    def symbol(self, subject: Variable | Node) -> Symbol:
        return "other", self._others.setdefault(subject, len(self._others))


def combined(sign: str, left: Polynomial, right: Polynomial) -> Polynomial:
    total: Counter[tuple[Symbol, ...]] = Counter()
    if sign == "*":
        for one, factor in left.items():
            for other, other_factor in right.items():
                total[tuple(sorted(one + other))] += factor * other_factor
    else:
        total.update(left)
        (total.update if sign == "+" else total.subtract)(right)
    return {term: factor for term, factor in total.items() if factor}


def stride(index: Polynomial, symbol: Symbol) -> Polynomial:
    """What the index gains when the symbol goes up by one, if it is linear in that."""
    return {
        tuple(each for each in term if each != symbol): factor
        for term, factor in index.items()
        if symbol in term
    }


def global_accesses(function: Function) -> Iterator[Node]:
    for node in function.body.walk():
        if node.op is Op.INDEX and node.args[0].type.is_pointer and node.type.space == "global":
            yield node


def adjacent_axis(function: Function) -> int | None:
    """Of the first two axes, the one along which most accesses touch neighbouring elements."""
    indices, votes = Indices(function), [0, 0]
    for access in global_accesses(function):
        index = indices.of(access.args[1])
        for axis in range(2):
            step = stride(index, ("get_global_id", axis))
            if step:
                votes[axis] += 1 if step in ({(): 1}, {(): -1}) else -1
    return None if votes[0] == votes[1] else int(votes[1] > votes[0])
