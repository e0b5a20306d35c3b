"""Where values come from and go to, through variables, memory and calls.

A variable or an array stands for everything that is ever stored in it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from focl.compiler import builtins
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.builtins import Builtin
from focl.compiler.ir import CHANGES, PARTS, Function, Kernel, Node, Op, Variable, whole_of

Vertex: TypeAlias = Node | Variable | Function | None
"""An expression, a place that holds values, the result of a function, or unknown memory."""

_PLACES = (Op.VARIABLE, Op.INDEX, Op.DEREFERENCE, *PARTS)


class Flow:
    def __init__(self, kernel: Kernel, pointers: Pointers) -> None:
        self._pointers = pointers
        self.nodes: list[Node] = []
        self.inputs: defaultdict[Vertex, list[Vertex]] = defaultdict(list)
        self._parameters = kernel.function.parameters
        for function in kernel.function.reachable():
            for node in function.body.walk():
                self.nodes.append(node)
                self.inputs[node] += self._operands(node)
                for target, value in self._stores(node, function):
                    self.inputs[target].append(value)
        self.users: defaultdict[Vertex, list[Vertex]] = defaultdict(list)
        for user, inputs in self.inputs.items():
            for each in inputs:
                self.users[each].append(user)

    def _operands(self, node: Node) -> Iterable[Vertex]:
        if node.op in _PLACES:
            whole = whole_of(node)
            if whole.op not in _PLACES:  # A part of a value.
                return node.args
            stored = self._pointers.storage(node)
            is_table = any(each and each.type.is_array for each in stored)
            return [*stored, *(_indices(node) if is_table else ())]
        match node.op:
            case Op.CALL:
                return [node.value]
            case Op.ASSIGN | Op.BINARY if node.value in ("=", ","):
                return node.args[1:]
            case Op.STATEMENTS:
                return node.args[0].args[-1:]
            case Op.BUILTIN if builtins.kind_of(node.value) is Builtin.READ:
                return [None, *(each for arg in node.args for each in self._pointers.origins(arg))]
        return node.args

    def _stores(self, node: Node, function: Function) -> Iterator[tuple[Vertex, Node]]:
        if node.op in CHANGES:
            yield from ((each, node) for each in self._pointers.storage(node.args[0]))
        elif node.op is Op.DECLARE and node.args:
            yield node.value, node.args[0]
        elif node.op is Op.RETURN and node.args:
            yield function, node.args[0]
        elif node.op is Op.CALL:
            yield from zip(node.value.parameters, node.args, strict=False)
        elif node.op is Op.BUILTIN:
            for place, argument in enumerate(node.args):
                if not builtins.only_reads(node.value, place):
                    yield from ((each, node) for each in self._pointers.origins(argument))

    def before(
        self, starts: Iterable[Vertex], passes: Callable[[Node], bool] = bool
    ) -> set[Vertex]:
        """All that `starts` may come from. The search ends at a node that `passes` refuses."""
        return reach(self.inputs, starts, lambda each: not isinstance(each, Node) or passes(each))

    def after(self, starts: Iterable[Vertex]) -> set[Vertex]:
        return reach(self.users, starts)

    def foldable(self, known: Collection[Variable] = ()) -> set[Vertex]:
        """What a compiler may find to be constant on some path, given the `known` parameters."""
        pending: list[Vertex] = [*known, *(node for node in self.nodes if node.op is Op.LITERAL)]
        pending += {each for each in self.users if isinstance(each, Variable) and each.initial}
        found, seen = set(pending), Counter[Vertex]()
        while pending:
            for user in self.users.get(pending.pop(), ()):
                seen[user] += 1
                if user not in found and self._folds(user, seen[user]):
                    found.add(user)
                    pending.append(user)
        return found

    def _folds(self, vertex: Vertex, foldable_inputs: int) -> bool:
        if not isinstance(vertex, Node):
            return vertex is not None and vertex not in self._parameters
        if vertex.op is Op.BUILTIN and builtins.kind_of(vertex.value) not in builtins.PURE:
            return False
        return foldable_inputs >= len(self.inputs[vertex]) - (vertex.op is Op.SELECT)


def reach(
    edges: Mapping[Any, Iterable[Any]],
    starts: Iterable[Any],
    passes: Callable[[Any], bool] = lambda _: True,
) -> set[Any]:
    found = set(starts)
    pending = list(found)
    while pending:
        if passes(vertex := pending.pop()):
            fresh = [each for each in edges.get(vertex, ()) if each not in found]
            found.update(fresh)
            pending += fresh
    return found


def _indices(place: Node) -> Iterator[Node]:
    while place.op in _PLACES and place.args:
        yield from place.args[1:]
        place = place.args[0]
