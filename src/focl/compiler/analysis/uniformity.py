"""Which variables and statements of a function are the same for every work-item."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from focl.compiler import builtins
from focl.compiler.analysis.flow import reach
from focl.compiler.analysis.ranges import changed_in, exposed_in
from focl.compiler.builtins import Builtin
from focl.compiler.ir import LOADS, LOOPS, Function, Node, Op, Variable

_MAY_DIFFER = (*LOADS, Op.CALL, Op.ASSERT, Op.STATEMENTS, Op.ADDRESS)
_ALIKE = (Builtin.EXACT, Builtin.RANGE)


class Uniformity:
    """For a function with no jumps but `break` and `continue`.

    A branch or a loop is uniform if every item takes the same way through it.
    """

    def __init__(
        self,
        function: Function,
        varying: Iterable[Variable] = (),
        passed: Collection[Node] = (),
        alike: Collection[str] = (),
    ) -> None:
        """`varying` are parameters. Every item is taken to enter the statements in `passed`.

        `alike` are more built-in functions that give every item the same answer.
        """
        self._alike = alike
        self._passed = passed
        self._spoils: defaultdict[object, list[object]] = defaultdict(list)
        self._seeds: list[object] = [*varying, *exposed_in(function.body)]
        self._visit(function.body, function, function)
        self._varying = reach(self._spoils, self._seeds)

    def is_uniform(self, subject: Variable | Node) -> bool:
        """Of a variable or a statement."""
        return subject not in self._varying

    def has_one_value(self, expression: Node) -> bool:
        return not any(
            self._may_differ(node) or (node.op is Op.VARIABLE and node.value in self._varying)
            for node in expression.walk()
        )

    def _visit(self, statement: Node, control: object, loop: object) -> None:
        """`control` decides whether the statement runs, and `loop` is what `break` would leave."""
        self._spoils[control].append(statement)
        if statement.op in (Op.BREAK, Op.CONTINUE):
            self._spoils[statement].append(loop)
        elif statement.op is Op.SWITCH:
            self._seeds.append(statement)
        bodies = [each for each in statement.args if each.op is Op.BLOCK]
        if statement.op is Op.BLOCK:
            bodies = list(statement.args)
        elif statement.op in (Op.IF, Op.SWITCH, *LOOPS):
            self._depend(statement, [each for each in statement.args if each.op is not Op.BLOCK])
        else:
            self._depend(statement, [statement])
            return
        inner = control if statement in self._passed else statement
        for body in bodies:
            self._visit(body, inner, statement if statement.op in LOOPS else loop)

    def _depend(self, statement: Node, expressions: list[Node]) -> None:
        """A statement runs once for all items or once for each, so all that it changes go alike."""
        self._spoils[statement] += changed_in(*expressions)
        for node in (each for expression in expressions for each in expression.walk()):
            if self._may_differ(node):
                self._seeds.append(statement)
            elif node.op in (Op.VARIABLE, Op.DECLARE):
                self._spoils[node.value].append(statement)

    def _may_differ(self, node: Node) -> bool:
        if node.op is Op.BUILTIN:
            return builtins.kind_of(node.value) not in _ALIKE and node.value not in self._alike
        return node.op in _MAY_DIFFER or (node.op is Op.COMPOUND and not node.type.is_vector)
