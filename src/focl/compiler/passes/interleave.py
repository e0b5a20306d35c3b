"""Running several items of a kernel side by side, statement by statement.

Each item gets its own copy of each variable and statement, while what is uniform is shared, loops
above all. The compiler can then overlap the items' loads and reuse what they have in common. Each
item still does its own operations in its own order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from focl.compiler import ir
from focl.compiler.analysis.effects import can_interleave
from focl.compiler.analysis.ranges import split_guards, wraps
from focl.compiler.analysis.uniformity import Uniformity
from focl.compiler.interface import RefusalError
from focl.compiler.ir import LOOPS, Function, Node, Op, Variable
from focl.compiler.types import BOOL


def interleaved(function: Function, steps: Sequence[Mapping[Variable, int]]) -> Function:
    """A function that runs one item for each of `steps`, which are added to those parameters.

    If a guard at the top would stop any of the items, it returns false and has done nothing.
    """
    if not can_interleave(function):
        raise RefusalError("a jump out of the middle of the kernel")
    guards, rest = split_guards(function)
    varying = {variable for each in steps for variable, step in each.items() if step}
    weaver = _Weaver(Uniformity(function, varying, set(guards)), len(steps))
    body = [
        weaver.copy(parameter, item).declared(parameter.node + each.get(parameter, 0))
        for parameter in function.parameters
        if not weaver.uniformity.is_uniform(parameter)
        for item, each in enumerate(steps)
    ]
    for statement in guards:
        body += weaver.guard(statement) if statement.op is Op.IF else weaver.weave(statement)
    body += [new for each in rest if each.op is not Op.RETURN for new in weaver.weave(each)]
    body.append(ir.leave(ir.literal("true", BOOL)))
    return replace(function, body=function.body.with_args(*body), result=BOOL)


class _Weaver:
    def __init__(self, uniformity: Uniformity, count: int) -> None:
        self.uniformity = uniformity
        self._copies: list[dict[Variable, Variable]] = [{} for _ in range(count)]

    def copy(self, variable: Variable, item: int) -> Variable:
        if variable.initial or self.uniformity.is_uniform(variable):
            return variable
        if variable not in (copies := self._copies[item]):
            # Copies of a restricted pointer would claim not to overlap each other.
            type = variable.type._replace(qualifiers=variable.type.qualifiers - {"restrict"})
            copies[variable] = replace(variable, type=type)
        return copies[variable]

    def guard(self, statement: Node) -> Iterator[Node]:
        condition = statement.args[0]
        stops = self._for_each(ir.negation(condition) if wraps(statement) else condition)
        yield ir.when(ir.joined("||", stops), ir.leave(ir.literal("false", BOOL)))

    def weave(self, statement: Node) -> Iterator[Node]:
        if not self.uniformity.is_uniform(statement):
            yield from self._for_each(statement)
        elif statement.op is Op.BLOCK:
            yield statement.with_args(*(new for each in statement.args for new in self.weave(each)))
        elif statement.op in (Op.IF, *LOOPS):
            parts = [
                next(self.weave(each)) if each.op is Op.BLOCK else each for each in statement.args
            ]
            yield statement.with_args(*parts)
        else:
            yield statement

    def _for_each(self, code: Node) -> list[Node]:
        def copy_for(item: int) -> Node:
            def rename(node: Node) -> Node:
                is_name = node.op in (Op.VARIABLE, Op.DECLARE)
                return node.with_value(self.copy(node.value, item)) if is_name else node

            return code.rewrite(rename)

        return [copy_for(item) for item in range(len(self._copies))]
