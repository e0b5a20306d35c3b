"""The calls that every item of a group has to make, whether or not it has failed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.text import NotUnderstoodError
from focl.source.unit import Function, arguments

# PoCL needs a barrier where branches with barriers part or join, and misplaces those it adds.
JOIN = "barrier(CLK_LOCAL_MEM_FENCE);"

_TAKE_NO_DATA = ("barrier", "work_group_barrier", "wait_group_events")
_OPAQUE = re.compile(r"image\w+|sampler_t|event_t")


class Collective(NamedTuple):
    """A barrier, or a call that leads to one."""

    result_type: str
    afterwards: str


class Collectives:
    """The collective calls of one function. A node is `in` it if it holds one.

    A call inside a larger expression is hoisted in front of it, so that the rest can be skipped.
    An operator that decides whether or when a call is made, such as `?:`, moves like a call.
    """

    def __init__(
        self, rewrite: Rewrite, function: Function, calls: Mapping[Node, Collective]
    ) -> None:
        self._rewrite = rewrite
        self._function = function
        self._holders = {above for call in calls for above in (call, *call.ancestors())}
        self._moving = dict(calls) | {
            node.parent: Collective(f"__typeof__((0, {rewrite.text(node.parent)}))", JOIN)
            for node in sorted(self._holders, key=lambda node: node.start)
            if _is_sequenced(node)
        }
        self._hoisted: dict[Node, dict[int, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._moving)

    def __contains__(self, node: Node) -> bool:
        return node in self._holders

    def holds_the_group(self, statement: Node) -> bool:
        """Whether a failed item has to enter a statement, even with its calls hoisted."""
        if statement.kind == "case_statement":
            return True  # Or the `switch` could jump into the middle of a run.
        if statement.kind == "expression_statement":
            return any(part in self._moving for part in statement.children)
        if statement.kind in ("if_statement", "switch_statement"):
            return any(body in self for body in statement.bodies)
        return statement in self and statement.kind not in ("declaration", "return_statement")

    def operands(self) -> Iterator[Node]:
        """Those that a failed item must take as zero, since it may have skipped their making."""
        for node in self._moving:
            if node.kind != "call_expression":
                yield from node.children
            elif node["function"].text not in _TAKE_NO_DATA:
                yield from filter(self._is_data, arguments(node))

    def hoist(self, node: Node) -> None:
        """Move a node out of its expression, if it has to move. Edits inside it go with it."""
        if node not in self._moving:
            return
        result_type, afterwards = self._moving[node]
        if node.parent.kind == "expression_statement":
            self._rewrite.wrap(node.parent, "", f" {afterwards}")
            return
        name = f"focl_hoisted_{node.start}_{node.end}"
        statement = f"{result_type} {name} = ({self._rewrite.inner_text(node)}); {afterwards}"
        self._hoisted.setdefault(self._place_for(node), {})[node.start] = statement
        self._rewrite.replace(node, name)

    def hoisted_from(self, node: Node) -> str:
        """The statements that have to precede a statement, a condition or an operand."""
        return " ".join(text for _, text in sorted(self._hoisted.get(node, {}).items()))

    def _is_data(self, argument: Node) -> bool:
        found = self._rewrite.unit.type_of(argument, self._function)
        return argument.text not in ("0", "NULL") and not (found and _OPAQUE.match(found.base))

    def _place_for(self, moving: Node) -> Node:
        """The nearest node around it that is either skipped as a whole, or a statement."""
        skipped = set(self.operands())
        for above in moving.ancestors():
            if above.bodies and self.holds_the_group(above):
                skipped.update(own_expressions(above))
        place = moving
        while place not in skipped and not place.kind.endswith(("_statement", "declaration")):
            if place.role == "right" and place.parent.kind == "comma_expression":
                raise self._obstacle(moving)
            place = place.parent
        used = (self._function.references.get(node) for node in moving.walk())
        if any(variable and variable.declaration is place for variable in used):
            raise self._obstacle(moving)
        return place

    def _obstacle(self, moving: Node) -> NotUnderstoodError:
        where = self._rewrite.unit.locate(moving)
        return NotUnderstoodError(f"a call with barriers that follows a comma, at {where}")


def own_expressions(statement: Node) -> Iterator[Node]:
    """What a branch or a loop evaluates, apart from its bodies."""
    for part in statement.children:
        if part.kind == "declaration":
            values = (each.get("value") for each in part.all("declarator"))
            yield from (value for value in values if value and value.kind != "initializer_list")
        elif part.role in ("initializer", "condition", "update"):
            yield part


def _is_sequenced(node: Node) -> bool:
    """Whether an expression runs only after, or only if, the one before it does."""
    parent = node.parent
    decides = parent.operator in ("&&", "||") or parent.kind == "conditional_expression"
    return decides and node is not parent.children[0]
