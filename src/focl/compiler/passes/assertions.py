"""`assert` and `assertf`, written out. `Report` must follow."""

from dataclasses import replace

import msgspec

from focl.compiler import ir
from focl.compiler.interface import Site
from focl.compiler.ir import Function, Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.passes.reporting import PATH, STATE, STOPPED, has_collectives
from focl.compiler.types import BOOL, INT, SIZE, VOID, Kind, Type


class CheckAssertions(Pass, frozen=True):
    """A failing item returns, unless its group needs it. Then it only stops, as `checks.cl` says.

    Such a kernel needs `CheckBounds` first, as its assertions no longer guard what follows them.
    """

    def __call__(self, kernel: Kernel) -> Kernel:
        sites = list(kernel.legend.sites)
        returns = not has_collectives(kernel)
        fallible: set[Function] = set()

        def check_function(function: Function) -> Function:
            escape = [_leave(function.result)] * returns

            def check(node: Node) -> Node:
                if node.op is Op.ASSERT:
                    sites.append(Site(node.line, function.name, node.value))
                    return _written_out(node, len(sites) - 1, escape)
                return (
                    _followed(node, escape)
                    if node.op is Op.CALL and node.value in fallible
                    else node
                )

            checked = function.with_body(function.body.rewrite(check))
            if checked.body is not function.body and returns:
                fallible.add(checked)
            return checked

        function = kernel.function.transformed(check_function)
        legend = msgspec.structs.replace(kernel.legend, sites=tuple(sites))
        return replace(kernel, function=function, legend=legend)


def _written_out(assertion: Node, site: int, escape: list[Node]) -> Node:
    condition, x, y, z, *values = assertion.args
    notes = [
        ir.builtin(
            "FOCL_NOTE",
            VOID,
            STATE.node,
            slot,
            ir.cast(SIZE, value) if value.type.is_address else value,
        )
        for slot, value in enumerate(values)
    ]
    claim = ir.builtin("focl_claim", BOOL, STATE.node, site, PATH.node, x, y, z)
    report = ir.when(ir.binary("&&", ir.negation(STOPPED), claim), *notes)
    fails = ir.builtin("__builtin_expect", INT, ir.negation(condition), 0)
    return ir.statements(ir.when(fails, report, ir.assign(STOPPED, ir.literal(1)), *escape))


def _followed(call: Node, escape: list[Node]) -> Node:
    """Check a call before anything is done with its result."""
    check = ir.when(STOPPED, *escape)
    if call.type == VOID:
        return ir.statements(call, check)
    result = Variable("focl_result", call.type.plain)
    return ir.statements(result.declared(call), check, result.node)


def _leave(result: Type) -> Node:
    if result == VOID:
        return ir.leave()
    if result.kind is Kind.RECORD:
        nothing = Variable("focl_nothing", result)
        return ir.block(nothing.declared(Node(Op.LIST, result)), ir.leave(nothing.node))
    return ir.leave(ir.cast(result, ir.literal(0)))
