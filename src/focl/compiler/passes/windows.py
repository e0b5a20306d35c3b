"""Moving a row through registers a vector at a time.

When each item walks its own row, a GPU spends a transaction on every element. Rows start anywhere,
so no compiler dares to use vector loads. Here the loop steps singly up to an aligned address, and
then runs several turns on one vector.
"""

from focl.compiler import ir
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.analysis.rows import RowLoop, row_loops
from focl.compiler.interface import Conditions, Hidden, RefusalError
from focl.compiler.ir import NOTHING, Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import INT, LONG, SIZE, number

BULK = Variable("focl_bulk", INT)
BULK_PARAMETER = {Hidden("bulk", 0, "i"): BULK}


class Windows(Pass, frozen=True):
    width: int

    def __call__(self, kernel: Kernel) -> Kernel:
        found = {each.loop: self._windowed(each) for each in row_loops(kernel, Pointers(kernel))}
        if not found:
            raise RefusalError("no loop over rows")
        function = kernel.function.with_body(kernel.function.body.replaced(found))
        return (
            kernel.with_function(function).with_hidden(BULK_PARAMETER).requiring(Conditions(True))
        )

    def _windowed(self, found: RowLoop) -> Node:
        """The single steps before and after the vectors are one loop, so one test covers both."""
        condition, step, body = found.loop.args
        addresses = [ir.address(row.mentions[0]) for row in found.rows]
        misaligned = [
            ir.binary("%", ir.cast(SIZE, each), each.type.element.size * self.width)
            for each in addresses
        ]
        counter, bound = (
            ir.cast(LONG, each) for each in (found.counting.counter.node, found.counting.bound)
        )
        has_room = ir.binary("&&", condition, counter + (self.width - 1) < bound)
        after = Variable("focl_after", INT)
        is_single = ir.binary("&&", condition, ir.binary("||", after.node, misaligned[0]))
        is_aligned = ir.negation(ir.joined("|", misaligned))
        vectors = ir.when(
            ir.joined("&&", [ir.negation(after.node), BULK.node, condition, is_aligned]),
            ir.loop(has_room, NOTHING, *self._turns(found, addresses)),
        )
        twice = ir.loop(
            after.node < 2,
            ir.assign(after.node, ir.literal(1), "+="),
            ir.loop(is_single, step, body),
            vectors,
            hint="#pragma unroll 1",
        )
        return ir.block(after.declared(ir.literal(0)), twice)

    def _turns(self, found: RowLoop, addresses: list[Node]) -> list[Node]:
        _, step, body = found.loop.args
        loads, stores = [], []
        windows: dict[Node, Variable] = {}
        for row, address in zip(found.rows, addresses, strict=True):
            vector = number(address.type.element.name, self.width)
            place = Variable("focl_place", vector._replace(space="global").pointer)
            window = Variable("focl_window", vector)
            loads += [
                place.declared(ir.cast(place.type, address)),
                window.declared(ir.dereference(place.node)),
            ]
            stores += [ir.assign(ir.dereference(place.node), window.node)] * row.written
            windows |= dict.fromkeys(row.mentions, window)

        def turn(lane: int) -> Node:
            lanes = {
                mention: Node(Op.SWIZZLE, mention.type.plain, (window.node,), f"s{lane:x}")
                for mention, window in windows.items()
            }
            return body.replaced(lanes)

        return [
            *loads,
            *(each for lane in range(self.width) for each in (turn(lane), step)),
            *stores,
        ]
