"""How a failing work-item gets out of a function without stranding its group.

Where there are no barriers it returns. Otherwise each block is cut into statements that hold a
barrier, which a whole group reaches together, and the runs of statements between them. An item
that fails in a run jumps to the run's end. There the group meets, and returns if any item failed.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.unit import Function

_BLOCKS = ("compound_statement", "case_statement")
_LOOPS = ("for_statement", "while_statement", "do_statement")
_CAUGHT_BY = {"break_statement": (*_LOOPS, "switch_statement"), "continue_statement": _LOOPS}


class Escapes:
    """Prepares one function, in which `fallible` nodes may fail and `barriers` are collective."""

    def __init__(
        self,
        rewrite: Rewrite,
        function: Function,
        fallible: Collection[Node],
        barriers: Collection[Node],
    ) -> None:
        self._rewrite = rewrite
        self._function = function
        self._fallible = _with_ancestors(fallible)
        self._collective = _with_ancestors(barriers)
        self._jumps: dict[Node, str] = {}
        self._conditions: list[Node] = []
        self._labels = itertools.count()
        self.leave = "return"
        if function.result_type != "void":
            rewrite.on_entry(
                function, f"struct {{ {function.result_type} value; }} focl_result = {{}};"
            )
            self.leave = "return focl_result.value"
        self.meet = f"if (focl_meet(focl)) {self.leave};"
        self._block(function.body.children, is_last=True)

    def jump(self, node: Node) -> str:
        """The statement that takes an item away once `node` has failed, if there is a safe one."""
        return next(self._jumps[above] for above in node.ancestors() if above in self._jumps)

    def finish(self) -> None:
        """Meet after each condition that may fail. These edits go outside the checks' own."""
        for condition in self._conditions:
            kind = "long" if condition.parent.kind == "switch_statement" else "bool"
            after = f"); {self.meet} focl_test; }}))"
            self._rewrite.wrap(condition, f"(({{ {kind} focl_test = (", after)

    def _block(self, statements: Sequence[Node], *, is_last: bool = False) -> None:
        for collective, group in itertools.groupby(statements, self._collective.__contains__):
            run = list(group)
            if collective:
                for statement in run:
                    self._collective_statement(statement)
            elif is_last and run[-1] is statements[-1]:
                self._jumps |= dict.fromkeys(run, self.leave)  # A caller meets after the call.
            elif not self._fallible.isdisjoint(run):
                self._run(run)

    def _run(self, run: Sequence[Node]) -> None:
        label = f"focl_meeting_{next(self._labels)}"
        self._jumps |= dict.fromkeys(run, f"goto {label}")
        # A failed item cannot know that the others left by a `break`, so they come here first.
        exits = list(_exits(run))
        onward = [self._divert(node, label, number) for number, node in enumerate(exits, 1)]
        if exits:
            self._rewrite.on_entry(self._function, f"uint {label}_exit = 0;")
        self._rewrite.wrap(run[-1], "", f" {label}: {self.meet} {' '.join(onward)}")

    def _divert(self, jump: Node, label: str, number: int) -> str:
        """Send a jump to a meeting, and return the statement that completes it afterwards."""
        divert = f"{label}_exit = {number}; goto {label};"
        if jump.kind == "return_statement":
            keeps = jump.children and self._function.result_type != "void"
            self._rewrite.replace_start(jump, "return", "focl_result.value =" if keeps else "")
            onward = f"{self.leave};"
        else:
            self._rewrite.replace(jump, "")
            onward = jump.text
        self._rewrite.wrap(jump, "{ ", f" {divert} }}")
        return f"if ({label}_exit == {number}) {{ {label}_exit = 0; {onward} }}"

    def _collective_statement(self, statement: Node) -> None:
        if statement.kind in _BLOCKS:
            self._block([part for part in statement.children if part.role != "value"])
            return
        # No jump from its own expressions is safe, so the group meets once they are evaluated.
        self._jumps[statement] = ""
        bodies = _bodies(statement)
        for body in bodies:
            self._block([body])
            if body.kind != "compound_statement" and statement.kind != "labeled_statement":
                self._rewrite.wrap(body, "{ ", " }")
        own = [part for part in statement.children if part.kind != "else_clause"]
        if self._fallible.isdisjoint(part for part in own if part not in bodies):
            return
        if condition := statement.get("condition"):
            self._conditions.append(condition)
        elif not bodies:
            self._rewrite.wrap(statement, "", f" {self.meet}")


def _with_ancestors(nodes: Collection[Node]) -> set[Node]:
    return {above for node in nodes for above in (node, *node.ancestors())}


def _bodies(statement: Node) -> list[Node]:
    """The statements directly under a branch, a loop or a label."""
    parts = (
        part.children[0] if part.kind == "else_clause" else part for part in statement.children
    )
    return [part for part in parts if part.kind.endswith("_statement")]


def _exits(run: Sequence[Node]) -> Iterator[Node]:
    """The jumps that leave a run."""
    nodes = [node for statement in run for node in statement.walk()]
    labels = {node["label"].text for node in nodes if node.kind == "labeled_statement"}
    for node in nodes:
        if node.kind in _CAUGHT_BY:
            around = (above for above in node.ancestors() if above.start >= run[0].start)
            leaves = not any(a.kind in _CAUGHT_BY[node.kind] for a in around)
        elif node.kind == "goto_statement":
            leaves = node["label"].text not in labels
        else:
            leaves = node.kind == "return_statement"
        if leaves:
            yield node
