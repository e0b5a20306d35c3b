"""Loops in which each work-item walks along rows of its own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from focl.compiler.analysis.pointers import Origin, Pointers
from focl.compiler.analysis.ranges import (
    Counting,
    bare,
    changed_in,
    counting,
    exposed_in,
    has_no_effect,
)
from focl.compiler.analysis.uniformity import Uniformity
from focl.compiler.ir import CHANGES, LOADS, LOOPS, Kernel, Node, Op, Variable
from focl.compiler.printer import print_expression

_BARRED = (*LOOPS, Op.BREAK, Op.CONTINUE, Op.RETURN, Op.GOTO, Op.LABEL, Op.CASE)


class Row(NamedTuple):
    """The mentions of one element, which moves on by one with each turn."""

    mentions: list[Node]
    written: bool


class RowLoop(NamedTuple):
    loop: Node
    counting: Counting
    rows: list[Row]


def row_loops(kernel: Kernel, pointers: Pointers) -> Iterator[RowLoop]:
    """Those of the kernel's own function. They hold only if its arrays do not overlap."""
    body = kernel.function.body
    loops = [node for node in body.walk() if node.op is Op.LOOP]
    if not loops or None in (written := pointers.written()):
        return
    exposed = exposed_in(body)
    controls = {node for node in body.walk() if node.op in (Op.IF, *LOOPS)}
    uniformity = Uniformity(kernel.function, passed=controls)
    for loop in loops:
        is_innermost = not any(node.op in _BARRED for node in loop.args[2].walk())
        if is_innermost and (count := counting(loop, exposed)):
            finder = _Finder(loop, count.counter, pointers, written, exposed)
            if finder.is_fixed(count.bound) and (rows := finder.rows(uniformity)):
                yield RowLoop(loop, count, rows)


class _Finder:
    def __init__(
        self,
        loop: Node,
        counter: Variable,
        pointers: Pointers,
        written: Collection[Origin],
        exposed: Collection[Variable],
    ) -> None:
        self._body = loop.args[2]
        self._nodes = list(self._body.walk())
        self._counter = counter
        self._pointers = pointers
        self._written = written
        self._changing = changed_in(loop).union(exposed)

    def rows(self, uniformity: Uniformity) -> list[Row]:
        elements: dict[str, list[Node]] = {}
        for node in _certain(self._body):
            # What all items read at once is one transaction already.
            if self._is_element(node) and not all(map(uniformity.has_one_value, node.args)):
                key = f"{id(node.args[0].value)} {print_expression(node)}"
                elements.setdefault(key, []).append(node)
        return [row for mentions in elements.values() if (row := self._row(mentions))]

    def _is_element(self, node: Node) -> bool:
        if node.op is not Op.INDEX or node.args[0].op is not Op.VARIABLE:
            return False
        type = node.type
        is_scalar = (type.is_float or type.is_integer) and not type.is_vector
        if not is_scalar or type.space != "global" or type.name in ("bool", "half"):
            return False
        return self.is_fixed(node.args[0]) and self._advances(node.args[1])

    def _row(self, mentions: list[Node]) -> Row | None:
        nodes = self._nodes
        if any(node.op is Op.ADDRESS and node.args[0] in mentions for node in nodes):
            return None
        origins = self._pointers.origins(mentions[0].args[0])
        if None in origins:
            return None
        if origins.isdisjoint(self._written):
            return Row(mentions, written=False)
        # A store can be put off only if nothing else can reach the array meanwhile.
        bases = {each.args[0] for each in mentions}
        for node in nodes:
            if node not in bases and not origins.isdisjoint(self._pointers.origins(node)):
                return None
        return Row(mentions, any(node.op in CHANGES and node.args[0] in mentions for node in nodes))

    def _advances(self, index: Node) -> bool:
        """Whether an index is the counter plus something fixed."""
        index = bare(index)
        if index.op is not Op.BINARY or index.value not in ("+", "-"):
            return index.op is Op.VARIABLE and index.value is self._counter
        orders = [index.args, index.args[::-1]] if index.value == "+" else [index.args]
        return any(self._advances(one) and self.is_fixed(other) for one, other in orders)

    def is_fixed(self, code: Node) -> bool:
        """Whether an expression has no effect, and one value throughout the loop."""
        for node in code.walk():
            if node.op is Op.VARIABLE and node.value in self._changing:
                return False
            if node.op in LOADS:
                storage = self._pointers.storage(node)
                if None in storage or not storage.isdisjoint(self._written):
                    return False
        return has_no_effect(code)


def _certain(code: Node) -> Iterator[Node]:
    """The nodes that every run of this code evaluates."""
    yield code
    is_branch = code.op in (Op.IF, Op.SELECT, Op.SWITCH, Op.ASSERT)
    decides = is_branch or (code.op is Op.BINARY and code.value in ("&&", "||"))
    for operand in code.args[:1] if decides else code.args:
        yield from _certain(operand)
