"""Running several items of a kernel side by side, statement by statement.

Each item gets its own copy of each variable and statement, while loops that every item runs alike
are shared. The compiler can then overlap the items' loads and reuse what they have in common. Each
item still does its own operations in its own order.
"""

import math
from collections.abc import Collection, Iterator, Sequence

from focl.source import language
from focl.source.declarations import Variable
from focl.source.guards import axis_asked, split_guards, wraps
from focl.source.rewrite import Rewrite
from focl.source.syntax import LOOPS, Node
from focl.source.text import NotUnderstoodError
from focl.source.unit import Function

EACH = "\0"
"""Stands for the item's number in a name. No source holds this character."""

_UNROLL = "#pragma unroll 32"
_PASSIVE = ("compound_statement", "expression_statement", "declaration")
_MAY_DIFFER = ("call_expression", "subscript_expression", "pointer_expression", "field_expression")


class Sharing:
    """The variables and loops of a kernel that are the same for every item."""

    def __init__(
        self, kernel: Function, guards: Sequence[Node], level: Collection[int] = ()
    ) -> None:
        """Every item is known to pass the `guards`, and to have the same id on the `level` axes."""
        self._kernel = kernel
        self._guards = guards
        self._same_ids = {call for call in kernel.calls if axis_asked(call) in level}
        self.variables = {variable for variable in kernel.uses if is_plain(variable)}
        # One variable that differs can spoil others, through a value or through a loop.
        while differing := {variable for variable in self.variables if self._differs(variable)}:
            self.variables -= differing

    def is_alike(self, code: Node) -> bool:
        """Whether this code reads no memory and mentions only shared variables."""
        references = self._kernel.references
        mentioned = {references.get(node) for node in code.walk()} - {None}
        declared = {v for v in self._kernel.variables if code.start <= v.node.start < code.end}
        reads = any(n.kind in _MAY_DIFFER and n not in self._same_ids for n in code.walk())
        return not reads and mentioned | declared <= self.variables

    def is_shared_loop(self, statement: Node) -> bool:
        if statement.kind not in ("for_statement", "while_statement"):
            return False
        header = (part for part in statement.children if part.role != "body")
        return all(map(self.is_alike, header)) and not _is_left_early(statement)

    def _differs(self, variable: Variable) -> bool:
        changes = [use for use in self._kernel.uses[variable] if may_change(use, variable)]
        if variable not in self._kernel.parameters:
            changes.append(variable.node)
        return not all(map(self._happens_alike, changes))

    def _happens_alike(self, name: Node) -> bool:
        """Whether every item evaluates the expression around `name`, and to the same effect."""
        whole = next(node for node in (name, *name.ancestors()) if _is_statement(node.parent))
        around = [node for node in whole.ancestors() if node.start > self._kernel.body.start]
        controls = [
            node for node in around if node.kind not in _PASSIVE and node not in self._guards
        ]
        return self.is_alike(whole) and all(map(self.is_shared_loop, controls))


def interleaved(rewrite: Rewrite, counts: Sequence[int], *, unrolled: bool) -> str:
    """The body of a function that runs `counts` items along the axes, and returns true.

    If a guard at the top of the kernel would stop any of them, it returns false and has done
    nothing. `rewrite` is used up. Raises `NotUnderstoodError` for a kernel with other jumps.
    """
    if "FP_CONTRACT" in rewrite.unit.source.text:
        raise NotUnderstoodError("a pragma whose reach would change")
    return "\n".join(_Weaver(rewrite, counts, unrolled).lines())


class _Weaver:
    def __init__(self, rewrite: Rewrite, counts: Sequence[int], unrolled: bool) -> None:
        self._rewrite = rewrite
        self._count = math.prod(counts)
        self._unrolled = unrolled
        self._kernel = kernel = rewrite.kernel
        self._guards, self._rest = split_guards(kernel)
        jumps = ("return_statement", "goto_statement", "labeled_statement")
        if any(node.kind in jumps for statement in self._rest for node in statement.walk()):
            raise NotUnderstoodError("a jump out of the middle of the kernel")
        level = [axis for axis, count in enumerate(counts) if count == 1]
        self._sharing = Sharing(kernel, self._guards, level)

    def lines(self) -> Iterator[str]:
        for variable, uses in self._kernel.uses.items():
            if variable in self._sharing.variables:
                continue
            own = f"focl_{EACH}_{variable.name}"
            for node in (variable.node, *uses):
                self._rewrite.replace(node, own)
            if variable in self._kernel.parameters:
                yield from self._copies(f"__typeof__({variable.name}) {own} = {variable.name};")
        for statement in self._guards:
            yield from self._guard(statement)
        for statement in self._rest:
            yield from self._statement(statement)
        yield "}" * sum(map(wraps, self._guards))
        yield "return true;"

    def _guard(self, statement: Node) -> Iterator[str]:
        if statement.kind == "declaration":
            yield from self._statement(statement)
            return
        condition = self._rewrite.text(statement["condition"])
        stops = self._copies(f"!{condition}" if wraps(statement) else condition)
        yield f"if ({' || '.join(stops)}) return false;"
        if wraps(statement):
            yield "{"

    def _statement(self, statement: Node) -> Iterator[str]:
        if statement.kind == "compound_statement":
            yield "{"
            for inner in statement.children:
                yield from self._statement(inner)
            yield "}"
        elif self._sharing.is_shared_loop(statement):
            yield from self._loop(statement)
        elif statement.kind == "declaration" and (declarators := statement.all("declarator")):
            specifiers = statement.text[: declarators[0].start - statement.start]
            for declarator in declarators:
                yield from self._as_needed(
                    f"{specifiers} {self._rewrite.text(declarator)};", declarator
                )
        else:
            yield from self._as_needed(self._rewrite.text(statement), statement)

    def _loop(self, loop: Node) -> Iterator[str]:
        body = loop["body"]
        innermost = not any(node.kind in LOOPS for node in body.walk())
        if self._unrolled and innermost and loop.text.startswith(("for", "while")):
            yield _UNROLL
        header = self._rewrite.text(loop).removesuffix(self._rewrite.text(body))
        yield self._copies(header)[0] + "{"
        yield from self._statement(body)
        yield "}"

    def _as_needed(self, text: str, code: Node) -> list[str]:
        return self._copies(text)[: 1 if self._sharing.is_alike(code) else None]

    def _copies(self, text: str) -> list[str]:
        return [text.replace(EACH, str(item)) for item in range(self._count)]


def _is_statement(node: Node) -> bool:
    return node.kind.endswith("_statement") or node.kind == "declaration"


def is_plain(variable: Variable) -> bool:
    """An array or a struct can be changed through a pointer that it hands out silently."""
    meaning = variable.type
    return meaning.is_pointer or (not meaning.layers and language.is_type(meaning.base))


def may_change(use: Node, variable: Variable) -> bool:
    parts = () if variable.type.is_pointer else ("field_expression", "subscript_expression")
    while use.parent.kind == "parenthesized_expression" or (
        use.parent.kind in parts and use.role == "argument"
    ):
        use = use.parent
    match use.parent.kind:
        case "assignment_expression":
            return use.role == "left"
        case "pointer_expression":
            return use.parent.operator == "&"
        case kind:
            return kind == "update_expression"


def _is_left_early(loop: Node) -> bool:
    for node in loop.walk():
        if node.kind in ("break_statement", "continue_statement"):
            targets = (*LOOPS, "switch_statement") if node.kind == "break_statement" else LOOPS
            if next(above for above in node.ancestors() if above.kind in targets) is loop:
                return True
    return False
