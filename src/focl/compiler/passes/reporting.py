"""Giving a kernel with checks its state, and getting its failures into the record.

This pass comes after those that add the checks, which refer to `STATE` and `PATH` freely.
"""

from collections import defaultdict
from dataclasses import replace
from importlib import resources

import msgspec

from focl.compiler import builtins, failure, ir
from focl.compiler.builtins import Builtin
from focl.compiler.formats import MAX_VALUES
from focl.compiler.interface import Hidden, Site
from focl.compiler.ir import Function, Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import INT, SIZE, UINT, ULONG, VOID, opaque

_ITEM = Variable("focl_item", opaque("focl_state"))
STATE = Variable("focl", _ITEM.type.pointer)
PATH = Variable("focl_path", ULONG)
"""Says which chain of calls has led to a helper. Each call appends a digit."""
STOPPED = ir.member(ir.dereference(STATE.node), "stopped", INT)
# Enough for any loop that was going to end, while an item has to keep up with its group.
_FUEL = 1 << 20
# Bounds checks can crash the vectoriser of Intel's CPU runtime, which this hint turns off.
_UNVECTORISED = "vec_type_hint(float4)"


class Report(Pass, frozen=True):
    late: bool = False
    """There are bounds checks, whose failures are noted first and published later."""
    needs_fuel: bool = False
    lenient: bool = False
    """A bad access is no failure. It is only kept from happening once the item has stopped."""

    def __call__(self, kernel: Kernel) -> Kernel:
        record = Variable("focl_failure", opaque("focl_record")._replace(space="global").pointer)
        launch = Variable("focl_launch", UINT)
        collective = has_collectives(kernel)
        fuel = ir.literal(_FUEL * (collective or self.needs_fuel))
        function, callers = _with_paths(kernel.function)
        if self.late:
            function = _publishing(function)
        if self.late and not collective:
            function = replace(function, attributes=(*function.attributes, _UNVECTORISED))
        failed = ir.builtin("focl_had_failed", INT, STATE.node)
        fields = (record.node, launch.node, ir.literal(int(not self.lenient)), fuel)
        entry = [
            _ITEM.declared(Node(Op.LIST, _ITEM.type, fields)),
            STATE.declared(ir.address(_ITEM.node)),
            PATH.declared(ir.literal(0)),
            # The record can change while a group starts, so its items could not agree to leave.
            ir.assign(STOPPED, ir.binary("!=", failed, 0))
            if collective
            else ir.when(failed, ir.leave()),
        ]
        function = kernel.with_function(function).starting_with(*entry).function.lifted(STATE)
        legend = msgspec.structs.replace(kernel.legend, callers=tuple(callers.items()))
        kernel = replace(
            kernel, function=function, prelude=(*kernel.prelude, _prelude()), legend=legend
        )
        return kernel.with_hidden({Hidden("record"): record, Hidden("launch", 0, "I"): launch})


def has_collectives(kernel: Kernel) -> bool:
    return any(map(_is_collective, kernel.nodes()))


def _is_collective(node: Node) -> bool:
    return node.op is Op.BUILTIN and builtins.kind_of(node.value) is Builtin.COLLECTIVE


def _with_paths(kernel: Function) -> tuple[Function, dict[str, tuple[Site, ...]]]:
    """Pass `PATH` to each helper that has checks, or calls one that has."""
    kernel = kernel.lifted(PATH)
    callers: defaultdict[str, dict[Site, int]] = defaultdict(dict)
    calls: dict[Node, tuple[dict[Site, int], int]] = {}
    for function in kernel.reachable():
        for node in function.body.walk():
            # A call that a pass has added has no line, and hands on the path as it is.
            if node.op is Op.CALL and node.line and PATH in node.value.parameters:
                known = callers[node.value.name]
                calls[node] = known, known.setdefault(Site(node.line, function.name), len(known))

    def extended(base: int, digit: int) -> ir.Change:
        return lambda call: call.with_args(*call.args[:-1], PATH.node * base + digit)

    kernel = kernel.substituted(
        {call: extended(len(known), digit) for call, (known, digit) in calls.items()}
    )
    own = tuple(each for each in kernel.parameters if each is not PATH)
    return replace(kernel, parameters=own), {name: tuple(sites) for name, sites in callers.items()}


def _publishing(kernel: Function) -> Function:
    """Publish before the kernel ends and before each barrier, after which all items see it."""
    ids = [ir.builtin("get_global_id", SIZE, axis) for axis in range(3)]
    publish = ir.builtin("focl_publish", VOID, STATE.node, *ids)
    failed = ir.binary("!=", ir.builtin("focl_has_failed", INT, STATE.node), 0)

    def at_barriers(node: Node) -> Node:
        if node.op is Op.BUILTIN and node.value in ("barrier", "work_group_barrier"):
            return ir.joined(",", [publish, node, ir.cast(VOID, ir.assign(STOPPED, failed, "|="))])
        return node

    kernel = kernel.rewritten(at_barriers)
    body = kernel.body.rewrite(
        lambda node: ir.block(publish, node) if node.op is Op.RETURN else node
    )
    return kernel.with_body(ir.block(body, publish))


def _prelude() -> str:
    numbers = {
        "MAX_VALUES": MAX_VALUES,
        "MAX_SITES": failure.MAX_SITES,
        "ENOUGH": failure.ENOUGH,
        "SINK_OFFSET": failure.SINK_OFFSET,
    }
    defines = "".join(f"#define FOCL_{name} {number}\n" for name, number in numbers.items())
    return defines + resources.files(__package__).joinpath("checks.cl").read_text("utf-8")
