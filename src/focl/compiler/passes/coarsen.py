"""A kernel that does the work of another under a geometry of its own.

The old kernel becomes a function of one item, whose ids and range are passed in. The new one calls
it for those of its items that lie in the range that was asked for, so any group suits any size.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from focl.compiler import ir
from focl.compiler.interface import Hidden, RefusalError
from focl.compiler.ir import Function, Kernel, Node, Op, Variable
from focl.compiler.passes import unroll
from focl.compiler.passes.base import Pass
from focl.compiler.passes.geometry import answered
from focl.compiler.passes.interleave import interleaved
from focl.compiler.passes.windows import BULK, BULK_PARAMETER
from focl.compiler.types import INT, LONG, SIZE
from focl.ndrange import axes_of


class Coarsen(Pass, frozen=True):
    """For a kernel that cannot see its groups. Axes are those of the new kernel's own launch."""

    items: tuple[int, ...]
    """The adjacent items that one work-item runs, along each axis."""
    interleaved: bool = False
    """They run side by side, not in turn."""
    swapped: bool = False
    """The first two axes have changed places."""
    looped: bool = False
    """A work-item loops over a whole block of items, as suits a CPU."""
    strided: bool = False
    """A few groups stride through the whole range, which has one axis."""
    has_offset: bool = True
    wide: bool = True
    """Ids may reach 2**30."""

    def __call__(self, kernel: Kernel) -> Kernel:
        if any("reqd" in each for each in kernel.function.attributes):
            raise RefusalError("a required size of group")
        return _Builder(self, kernel).kernel()


def range_arguments(
    offset: Sequence[int], size: Sequence[int], block: Sequence[int] = ()
) -> dict[tuple[str, int], int]:
    """The hidden arguments of a coarsened kernel."""
    named = {"offset": offset, "size": size, "block": block, "bulk": [1]}
    return {
        (kind, axis): each for kind, values in named.items() for axis, each in enumerate(values)
    }


class _Builder:
    """Lists of variables are in the order of the user's axes."""

    def __init__(self, settings: Coarsen, kernel: Kernel) -> None:
        self._settings = settings
        self._old = kernel
        self._type = LONG if settings.wide else INT
        self._axes = axes_of(len(settings.items), settings.swapped)
        self._items = [settings.items[axis] for axis in self._axes]
        self._ids, self._offsets, self._sizes, self._blocks, self._at, self._stops = (
            [Variable(f"focl_{name}_{axis}", self._type) for axis in range(len(self._axes))]
            for name in ("id", "offset", "size", "block", "at", "stop")
        )
        # New parameters, so that a restricted or constant one stays the old function's own.
        self._arguments = {each: replace(each) for each in kernel.function.parameters}
        self._arguments[BULK] = BULK
        self._one = self._item_function()

    def kernel(self) -> Kernel:
        settings, old = self._settings, self._old.function
        parameters = tuple(self._arguments[each] for each in old.parameters)
        run = self._run()
        body = self._in_blocks(run) if settings.looped else self._at_ids(run)
        kernel = self._old.with_function(Function(old.name, parameters, ir.block(*body)))
        format = "q" if settings.wide else "i"
        hidden = {Hidden("offset", axis, format): each for axis, each in enumerate(self._offsets)}
        hidden |= {Hidden("size", axis, format): each for axis, each in enumerate(self._sizes)}
        if settings.looped:
            hidden |= {
                Hidden("block", axis, format): each for axis, each in enumerate(self._blocks)
            }
        if math.prod(self._items) > 1 and BULK not in old.parameters:
            hidden |= BULK_PARAMETER
        return kernel.with_hidden(hidden)

    def _item_function(self) -> Function:
        answers = {
            "get_global_id": self._ids,
            "get_global_size": self._sizes,
            "get_global_offset": self._offsets if self._settings.has_offset else [],
        }
        return replace(answered(self._old.function, answers), attributes=())

    def _at_ids(self, run: list[Node]) -> list[Node]:
        firsts = [
            self._as_id(ir.builtin("get_global_id", SIZE, own) * items)
            for own, items in zip(self._axes, self._items, strict=True)
        ]
        starts = [at.declared(first) for at, first in zip(self._at, firsts, strict=True)]
        if not self._settings.strided:
            return [*starts, *run]
        at, stride = self._at[0].node, ir.builtin("get_global_size", SIZE, 0) * self._items[0]
        step = ir.assign(at, self._as_id(stride), "+=")
        return [*starts, ir.loop(at < self._sizes[0].node, step, *run)]

    def _in_blocks(self, run: list[Node]) -> list[Node]:
        bounds = []
        for own, axis in enumerate(self._axes):
            at, stop, block = self._at[axis], self._stops[axis], self._blocks[own].node
            first = Variable(f"focl_first_{axis}", self._type)
            end = ir.builtin("min", self._type, first.node + block, self._sizes[axis].node)
            start = self._as_id(ir.builtin("get_global_id", SIZE, own) * block)
            bounds += [first.declared(start), stop.declared(end)]
            step = ir.assign(at.node, ir.literal(self._items[axis]), "+=")
            run = [at.declared(first.node), ir.loop(at.node < stop.node, step, *run)]
        return [*bounds, *run]

    def _run(self) -> list[Node]:
        """All of a work-item's items with no mask if they are in range, or else one by one."""
        ranges = (range(self._items[axis]) for axis in reversed(self._axes))
        places = [[own[::-1][axis] for axis in self._axes] for own in itertools.product(*ranges)]
        if len(places) == 1:
            call = self._call(self._one, places[0])
            return [call if self._settings.looped else ir.when(self._inside(places[0]), call)]
        is_whole = ir.binary("&&", BULK.node, self._inside(places[-1]))
        if self._settings.interleaved:
            steps = [dict(zip(self._ids, place, strict=True)) for place in places]
            together = replace(interleaved(self._one, steps), attributes=("always_inline",))
            have_run = ir.binary("&&", is_whole, self._call(together, places[0]))
            return [ir.when(ir.negation(have_run), *self._one_by_one())]
        if BULK in self._one.parameters:  # Copies of its unrolled loops take seconds to build.
            return self._one_by_one()
        calls = [self._call(self._one, place) for place in places]
        return [ir.when(is_whole, *calls, otherwise=ir.block(*self._one_by_one()))]

    def _one_by_one(self) -> list[Node]:
        def rolled(node: Node) -> Node:
            return node.with_value("") if node.op is Op.LOOP and node.value == unroll.HINT else node

        counters = [Variable(f"focl_step_{axis}", INT) for axis in range(len(self._axes))]
        place = [each.node for each in counters]
        one = self._one.with_body(self._one.body.rewrite(rolled))
        run = [ir.when(self._inside(place), self._call(one, place))]
        for axis in self._axes:
            counter, step = counters[axis], ir.assign(place[axis], ir.literal(1), "+=")
            loop = ir.loop(counter.node < self._items[axis], step, *run, hint="#pragma unroll 1")
            run = [counter.declared(ir.literal(0)), loop]
        return run

    def _inside(self, place: Sequence[Node | int]) -> Node:
        ends = self._stops if self._settings.looped else self._sizes
        tests = zip(self._at, place, ends, strict=True)
        return ir.joined("&&", [at.node + step < end.node for at, step, end in tests])

    def _call(self, function: Function, place: Sequence[Node | int]) -> Node:
        values = {old: new.node for old, new in self._arguments.items()}
        for id, offset, at, step in zip(self._ids, self._offsets, self._at, place, strict=True):
            start = self._as_id(offset.node) + at.node if self._settings.has_offset else at.node
            values[id] = start + step
        return function.call(*(values.get(each) or each.node for each in function.parameters))

    def _as_id(self, value: Node) -> Node:
        """Show the compiler that sums of narrow ids neither overflow nor go negative."""
        value = ir.cast(self._type, value)
        return value if self._settings.wide else ir.binary("&", value, 0x3FFFFFFF)
