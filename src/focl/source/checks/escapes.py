"""How a failing work-item gets out of a function without stranding its group.

Where there are no barriers it returns. Otherwise it skips everything but the barriers. Each block
is cut into its collective statements, which a whole group reaches together, and the runs between
them. An item that fails jumps to the end of its run. There the group meets and learns of it, skips
later runs too, and takes the conditions around barriers to be false.

Returning from the meeting would be simpler, but would make every later barrier conditional, and
PoCL miscompiles many kernels with conditional barriers.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

from focl.source.checks.collectives import JOIN, Collectives, own_expressions
from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.unit import Function

_LOOPS = ("for_statement", "while_statement", "do_statement")
_CAUGHT_BY = {"break_statement": (*_LOOPS, "switch_statement"), "continue_statement": _LOOPS}


class Escapes:
    """Plans one function, in which the `fallible` nodes may fail."""

    def __init__(
        self,
        rewrite: Rewrite,
        function: Function,
        fallible: Collection[Node],
        collectives: Collectives,
    ) -> None:
        self._rewrite = rewrite
        self._function = function
        self._collectives = collectives
        self._fallible = fallible
        self._jumps: dict[Node, str] = {}
        self._labels = (f"focl_skip_{number}" for number in itertools.count())
        self._runs: list[tuple[list[Node], str]] = []
        self._guarded: dict[Node, str] = {}
        self._controls: list[Node] = []
        self._leave = "return" if function.result_type == "void" else "return focl_result.value"
        self._operands = list(collectives.operands())
        for operand in self._operands:
            self._guard(operand)
        self._block(function.body.children)

    def jump(self, node: Node) -> str:
        """The statement that takes an item away once `node` has failed."""
        return self._jumps[self._owner(node)]

    def write(self) -> None:
        """Make the edits. They go around those of the checks, so they come after them."""
        rewrite, function = self._rewrite, self._function
        self._write_expressions()
        for run, label in self._runs:
            self._write_run(run, label)
        for statement in self._controls:
            self._write_control(statement)
        if function.result_type != "void":
            result = f"struct {{ {function.result_type} value; }} focl_result = {{}};"
            rewrite.wrap(function.body, f"{{ {result} ", f" {self._leave}; }}")

    def _owner(self, node: Node) -> Node:
        return next(above for above in (node, *node.ancestors()) if above in self._jumps)

    def _may_fail(self, nodes: Collection[Node]) -> bool:
        return any(self._owner(node) in nodes for node in self._fallible)

    def _block(self, statements: Sequence[Node]) -> None:
        run: list[Node] = []
        for statement in statements:
            if statement in self._collectives or statement.kind == "case_statement":
                self._end_run(run)
                run = []
            if self._collectives.holds_the_group(statement):
                self._collective(statement)
            else:
                run.append(statement)
        self._end_run(run)

    def _end_run(self, run: list[Node]) -> None:
        if run:
            # Nothing collective follows the last run here, and a caller meets after the call.
            label = "" if run[-1] is self._function.body.children[-1] else next(self._labels)
            self._jumps |= dict.fromkeys(run, f"goto {label}" if label else self._leave)
            self._runs.append((run, label))

    def _collective(self, statement: Node) -> None:
        if statement.kind in ("compound_statement", "case_statement", "labeled_statement"):
            self._block([part for part in statement.children if not part.role])
            return
        for expression in own_expressions(statement):
            self._guard(expression)
        for body in statement.bodies:
            self._block([body])
        self._controls.append(statement)

    def _guard(self, expression: Node) -> None:
        self._guarded[expression] = label = next(self._labels)
        self._jumps[expression] = f"goto {label}"

    def _write_expressions(self) -> None:
        """Skip the expressions of collective statements and calls. Inner ones come first."""
        for node in reversed(list(self._function.body.walk())):
            self._collectives.hoist(node)
            if node in self._guarded:
                self._write_guard(node, self._guarded[node])
            is_endless = node.kind == "for_statement" and not node.get("condition")
            if is_endless and node in self._collectives:
                self._rewrite.wrap(node["body"], "if (focl->failed) break; ")

    def _write_guard(self, node: Node, label: str) -> None:
        wrap, meeting = self._rewrite.wrap, "focl_meet(focl)" * self._may_fail([node])
        is_condition = node.role == "condition" and bool(node.parent.bodies)
        if is_condition and node.parent.kind != "switch_statement":
            wrap(node, "!!(", ")")
        if node in self._operands or not _is_harmless(node):
            no_value = ", 0" * (node.role in ("initializer", "update"))
            wrap(node, "FOCL_UNLESS_FAILED((", f"{no_value}), {label}, {meeting})")
        if hoisted := self._collectives.hoisted_from(node):
            wrap(node, f"({{ {hoisted} ", "; })")
        if is_condition:
            wrap(node, "(({ long focl_test = ", "; focl_test & -!focl->failed; }))")

    def _write_control(self, statement: Node) -> None:
        barrier = "" if statement.kind in _LOOPS else JOIN
        for body in statement.bodies:
            self._rewrite.wrap(body, f"{{ {barrier} ", " }")
        # A jump that follows the last barrier inside may be taken by only some items.
        if statement.bodies and not any(_exits([statement])):
            self._rewrite.wrap(statement, "", f" {barrier}")

    def _write_run(self, run: list[Node], label: str) -> None:
        if not self._collectives:
            return
        ending = f" {label}: ;" if label else ""
        if label and self._may_fail(run):
            # A failed item cannot know that the others left by a `break`, so they come here first.
            onward = [self._divert(jump, run, label, n) for n, jump in enumerate(_exits(run), 1)]
            ending += f" focl_meet(focl); {' '.join(onward)}"
            if any(onward):
                self._rewrite.on_entry(self._function, f"uint {label}_exit = 0;")
        calls = self._collectives.hoisted_from(run[0])
        self._rewrite.wrap(run[0], f"; {calls} if (focl->failed) {self._jumps[run[0]]}; ")
        self._rewrite.wrap(run[-1], "", ending)

    def _divert(self, jump: Node, run: list[Node], label: str, number: int) -> str:
        """Send a jump to a meeting, and return the statement that completes it afterwards."""
        if jump.kind == "continue_statement" and _ends_a_loop(run[-1]):
            self._rewrite.replace(jump, f"goto {label};")
            return ""
        if jump.kind == "return_statement":
            keeps = jump.children and self._function.result_type != "void"
            self._rewrite.replace_start(jump, "return", "focl_result.value =" if keeps else "")
            onward = f"{self._leave};"
        else:
            self._rewrite.replace(jump, "")
            onward = jump.text
        self._rewrite.wrap(jump, "{ ", f" {label}_exit = {number}; goto {label}; }}")
        return f"if (!focl->failed & ({label}_exit == {number})) {{ {label}_exit = 0; {onward} }}"


def _is_harmless(expression: Node) -> bool:
    """Whether it can run on variables that were never set. Then it needs no branch around it."""
    return not any(
        node.kind in ("call_expression", "subscript_expression", "pointer_expression")
        or node.operator == "->"
        or (node.operator[:1] in ("/", "%") and node["right"].kind != "number_literal")
        for node in expression.walk()
    )


def _ends_a_loop(statement: Node) -> bool:
    block = statement.parent
    if block.kind == "compound_statement":
        return statement is block.children[-1] and _ends_a_loop(block)
    return block.kind in _LOOPS


def _exits(run: Sequence[Node]) -> Iterator[Node]:
    """The jumps that leave a run."""
    nodes = [node for statement in run for node in statement.walk()]
    labels = {node["label"].text for node in nodes if node.kind == "labeled_statement"}
    for node in nodes:
        if node.kind in _CAUGHT_BY:
            around = (above for above in node.ancestors() if above.start >= run[0].start)
            leaves = not any(above.kind in _CAUGHT_BY[node.kind] for above in around)
        elif node.kind == "goto_statement":
            leaves = node["label"].text not in labels
        else:
            leaves = node.kind == "return_statement"
        if leaves:
            yield node
