"""Moving a row through registers a vector at a time.

When each item walks its own row, a GPU spends a transaction on every element. Rows start anywhere,
so no compiler dares to use vector loads. Here the loop steps singly up to an aligned address, and
then runs several turns on one vector. This holds only for arrays that do not overlap.
"""

from collections.abc import Iterator
from typing import NamedTuple

from focl.source.declarations import POINTER, Variable
from focl.source.facts import KernelFacts
from focl.source.interleave import EACH, Sharing, is_plain, may_change
from focl.source.rewrite import Rewrite
from focl.source.syntax import LOOPS, Node
from focl.source.unit import Function

_COUNTERS = ("int", "uint", "long", "ulong", "size_t")
_ELEMENTS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double")
_JUMPS = ("break_statement", "continue_statement", "return_statement", "goto_statement")
_BARRED = (*LOOPS, *_JUMPS, "labeled_statement", "case_statement")
_OPTIONAL = ("if_statement", "conditional_expression", "sizeof_expression")
_UNPREDICTABLE = ("call_expression", "pointer_expression", "field_expression")


class _Row(NamedTuple):
    """The mentions of one element, which moves on by one with each turn."""

    pointer: Variable
    mentions: list[Node]
    written: bool


def add_windows(rewrite: Rewrite, facts: KernelFacts, width: int) -> bool:
    """Rewrite the kernel's innermost loops over rows. Returns whether there was any."""
    kernel = rewrite.kernel
    loops = [node for node in kernel.body.walk() if node.kind == "for_statement"]
    found = {loop: rows for loop in loops if (rows := _Loop(kernel, facts, loop).rows())}
    for loop, rows in found.items():
        rewrite.replace(loop, "\n".join(_windowed(rewrite, loop, rows, width)))
    return bool(found)


def _windowed(rewrite: Rewrite, loop: Node, rows: list[_Row], width: int) -> Iterator[str]:
    condition, update, body = (rewrite.text(loop[role]) for role in ("condition", "update", "body"))
    counter, bound = (rewrite.text(loop["condition"][side]) for side in ("left", "right"))
    places = [(f"{row.pointer.type.base}{width}", f"&{row.mentions[0].text}") for row in rows]
    misaligned = [f"(size_t){address} % sizeof({vector})" for vector, address in places]
    for number, row in enumerate(rows):
        for mention in row.mentions:
            rewrite.replace(mention, f"focl_window_{number}.s{EACH}")
    turn = rewrite.text(loop["body"])

    start = loop.get("initializer")
    yield f"{{ {rewrite.text(start) if start else ''};"
    yield f"for (; {condition} && {misaligned[0]}; {update}) {body}"
    yield f"if ({condition} && !({' | '.join(misaligned)}))"
    yield f"while ({condition} && (long){counter} + {width - 1} < {bound}) {{"
    for number, (vector, address) in enumerate(places):
        yield f"__global {vector} *focl_place_{number} = (__global {vector} *){address};"
        yield f"{vector} focl_window_{number} = *focl_place_{number};"
    yield from (f"{turn.replace(EACH, f'{lane:x}')} {update};" for lane in range(width))
    for number in (number for number, row in enumerate(rows) if row.written):
        yield f"*focl_place_{number} = focl_window_{number};"
    yield f"}} for (; {condition}; {update}) {body} }}"


class _Loop:
    """A `for` loop, and the rows that it walks if it reads `for (...; j < bound; j++)`."""

    def __init__(self, kernel: Function, facts: KernelFacts, loop: Node) -> None:
        self._kernel = kernel
        self._loop = loop
        self._only_read = {p for i, p in enumerate(kernel.parameters) if not facts.may_write(i)}

    def rows(self) -> list[_Row]:
        body, counter = self._loop["body"], self._counter()
        if counter is None or any(node.kind in _BARRED for node in body.walk()):
            return []
        alike = Sharing(self._kernel, [*self._loop.ancestors(), self._loop])
        elements: dict[str, list[Node]] = {}
        for node in body.walk():
            if node.kind == "subscript_expression" and self._is_certain(node):
                # What all items read at once is one transaction already.
                own = not alike.is_alike(node["argument"]) or not alike.is_alike(node["index"])
                if own and self._advances(node["index"], counter):
                    elements.setdefault("".join(node.text.split()), []).append(node)
        return [row for mentions in elements.values() if (row := self._row(mentions))]

    def _counter(self) -> Variable | None:
        condition, update = self._loop.get("condition"), self._loop.get("update")
        if not condition or not update or (condition.operator, update.operator) != ("<", "++"):
            return None
        counter = self._kernel.references.get(condition["left"])
        if not counter or counter.type.layers or counter.type.base not in _COUNTERS:
            return None
        only_steps = self._changes(counter) == [update["argument"]]
        return counter if only_steps and self._is_fixed(condition["right"]) else None

    def _row(self, mentions: list[Node]) -> _Row | None:
        name = mentions[0]["argument"]
        pointer = self._kernel.references.get(name)
        if not pointer or not all(self._is_fixed(mention["argument"]) for mention in mentions):
            return None
        meaning = pointer.type
        if (
            meaning.layers != (POINTER,)
            or meaning.space != "global"
            or meaning.base not in _ELEMENTS
        ):
            return None
        if any(map(_has_address_taken, mentions)):
            return None
        if self._is_read_only(pointer):
            return _Row(pointer, mentions, written=False)
        # A store can be put off only if nothing else can reach the array meanwhile.
        uses = self._kernel.uses[pointer]
        direct = all(use.parent.kind == "subscript_expression" for use in uses)
        contained = direct and not any(_has_address_taken(use.parent) for use in uses)
        alone = sum(map(self._holds, uses)) == len(mentions)
        stores = any(may_change(mention, pointer) for mention in mentions)
        is_own = pointer in self._kernel.parameters and contained and alone
        return _Row(pointer, mentions, stores) if is_own else None

    def _advances(self, index: Node, counter: Variable) -> bool:
        """Whether an index is the counter plus something fixed."""
        if index.kind == "parenthesized_expression":
            return self._advances(index.children[0], counter)
        if index.kind != "binary_expression" or index.operator not in ("+", "-"):
            return self._kernel.references.get(index) == counter
        left, right = index["left"], index["right"]
        orders = [(left, right), (right, left)] if index.operator == "+" else [(left, right)]
        return any(self._advances(a, counter) and self._is_fixed(b) for a, b in orders)

    def _is_fixed(self, code: Node) -> bool:
        """Whether an expression has no effect, and one value throughout the loop."""
        for node in code.walk():
            variable = self._kernel.references.get(node)
            if node.kind in (*_UNPREDICTABLE, "assignment_expression", "update_expression"):
                return False
            if variable and (not is_plain(variable) or self._changes(variable)):
                return False
            if node.kind == "subscript_expression":
                array = self._kernel.references.get(node["argument"])
                if not array or not self._is_read_only(array):
                    return False
        return True

    def _changes(self, variable: Variable) -> list[Node]:
        """Where the loop's turns may change a variable."""
        uses = self._kernel.uses[variable]
        changes = [use for use in uses if may_change(use, variable) and self._holds(use)]
        changes += [use for use in uses if _has_address_taken(use)]
        return changes + [variable.node] * self._holds(variable.node)

    def _is_read_only(self, pointer: Variable) -> bool:
        """Whether it is an array that the kernel never writes, or a place in one."""
        if any(may_change(use, pointer) for use in self._kernel.uses[pointer]):
            return False
        declarator = pointer.node.parent.parent
        if declarator.kind != "init_declarator":
            return pointer.type.is_pointer and pointer in self._only_read
        base = declarator["value"]
        while base.kind == "binary_expression" and base.operator in ("+", "-"):
            base = base["left"]
        origin = self._kernel.references.get(base)
        return origin is not None and origin != pointer and self._is_read_only(origin)

    def _is_certain(self, node: Node) -> bool:
        """Whether every turn evaluates it."""
        around = (above for above in node.ancestors() if self._holds(above))
        return not any(
            above.kind in _OPTIONAL or above.operator in ("&&", "||") for above in around
        )

    def _holds(self, node: Node) -> bool:
        """Whether a node is in what the loop repeats."""
        return self._loop["condition"].start <= node.start < self._loop.end


def _has_address_taken(node: Node) -> bool:
    while node.parent.kind == "parenthesized_expression":
        node = node.parent
    return node.parent.kind == "pointer_expression" and node.parent.operator == "&"
