"""The calls that every item of a group has to make, whether or not it has failed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.text import NotUnderstoodError
from focl.source.unit import Function, arguments

_TAKE_NO_DATA = ("barrier", "work_group_barrier", "wait_group_events")
_OPAQUE = re.compile(r"image\w+|sampler_t|event_t")


class Collective(NamedTuple):
    """A barrier, or a call that leads to one."""

    result_type: str
    afterwards: str


class Collectives:
    """The collective calls of one function. A node is `in` it if it holds one.

    A call inside a larger expression is hoisted in front of it, so that the rest can be skipped.
    """

    def __init__(
        self, rewrite: Rewrite, function: Function, calls: Mapping[Node, Collective]
    ) -> None:
        self._rewrite = rewrite
        self._function = function
        self._calls = calls
        self._holders = {above for call in calls for above in (call, *call.ancestors())}
        self._hoisted: dict[Node, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def __contains__(self, node: Node) -> bool:
        return node in self._holders

    def holds_the_group(self, statement: Node) -> bool:
        """Whether a failed item has to enter a statement, even with its calls hoisted."""
        if statement.kind == "case_statement":
            return True  # Or the `switch` could jump into the middle of a run.
        if statement.kind == "expression_statement":
            return any(part in self._calls for part in statement.children)
        if statement.kind in ("if_statement", "switch_statement"):
            return any(body in self for body in statement.bodies)
        return statement in self and statement.kind not in ("declaration", "return_statement")

    def arguments(self) -> Iterator[Node]:
        """Those that a failed item must pass as zero, since it may have skipped their making."""
        for call in self._calls:
            for argument in arguments(call) * (call["function"].text not in _TAKE_NO_DATA):
                found = self._rewrite.unit.type_of(argument, self._function)
                if argument.text not in ("0", "NULL") and not (found and _OPAQUE.match(found.base)):
                    yield argument

    def hoist(self, call: Node) -> None:
        """Move a call out of its expression, if it is collective. Edits inside it go with it."""
        if call not in self._calls:
            return
        result_type, afterwards = self._calls[call]
        if call.parent.kind == "expression_statement":
            earlier = self.hoisted_from(call.parent)
            self._rewrite.wrap(call.parent, f"; {earlier} " * bool(earlier), f" {afterwards}")
            return
        name = f"focl_hoisted_{call.start}"
        text = call["function"].text + self._rewrite.text(call["arguments"])
        statements = self._hoisted.setdefault(self._place_for(call), [])
        statements.append(f"{result_type} {name} = {text}; {afterwards}")
        self._rewrite.replace(call, name)

    def hoisted_from(self, node: Node) -> str:
        """The statements that have to precede a statement or a condition."""
        return " ".join(self._hoisted.get(node, []))

    def _place_for(self, call: Node) -> Node:
        for node in (call, *call.ancestors()):
            if node.role == "condition" and node.parent.kind.endswith("_statement"):
                return node if self.holds_the_group(node.parent) else node.parent
            if node.kind.endswith(("_statement", "declaration")):
                if node.role != "initializer" and not self._needs_earlier_part(node, call):
                    return node
                break
            if _is_sequenced(node):
                break
        where = self._rewrite.unit.locate(call)
        raise NotUnderstoodError(f"a call with barriers inside a larger expression at {where}")

    def _needs_earlier_part(self, declaration: Node, call: Node) -> bool:
        used = (self._function.references.get(node) for node in call.walk())
        return any(variable and variable.declaration is declaration for variable in used)


def _is_sequenced(node: Node) -> bool:
    """Whether an expression runs only after, or only if, another in its statement does."""
    parent = node.parent
    ordered = parent.operator in ("&&", "||") or parent.kind == "comma_expression"
    if ordered or parent.kind == "conditional_expression":
        return node is not parent.children[0]
    return node.role in ("initializer", "update")
