"""The strategy that runs a kernel's own code, on whatever views and groups it is given."""

from focl.compiler.interface import RefusalError
from focl.errors import ArgumentError, CompileError
from focl.ndrange import Cover, Edges, Layout, NDRange, body_and_tails, divides, round_up
from focl.runtime.launch import geometry
from focl.runtime.launch.bound import MOST_REPEATS, Call
from focl.runtime.launch.plan import Plan
from focl.runtime.memory import on_device
from focl.runtime.memory.region import Region


def launch(call: Call) -> None:
    try:
        plan = plan_for(call)
    except (RefusalError, CompileError):
        if call.bound.kernel.checks.monitor or not call.layout.shifted:
            raise
        _launch_on_copies(call)
    else:
        call.submit(plan, MOST_REPEATS)


def plan_for(call: Call) -> Plan:
    plans, key = call.bound.written_plans, (call.local, call.layout)
    if key not in plans:
        plans[key] = _plan(call)
    return plans[key]


def _plan(call: Call) -> Plan:
    """One range if possible, else a body and its tails, or else a mask."""
    bound, local = call.bound, call.local
    kernel, offset, size = bound.kernel, bound.offset, bound.size
    if local is None or divides(local, size) or kernel.program.uneven_groups:
        whole, cover = NDRange(offset, size, local), Cover(Edges.NONE, local)
        return Plan(kernel, size, kernel.as_written(call.layout), [whole], cover=cover)
    if not kernel.facts.reshapeable:
        reason = "the kernel could tell if its last groups were smaller"
        raise geometry.not_dividing(kernel.name, size, local, reason)
    if kernel.facts.splittable:
        ranges = body_and_tails(offset, size, local, kernel.context.target)
        return Plan(
            kernel, size, kernel.as_written(call.layout), ranges, cover=Cover(Edges.TAILS, local)
        )
    from focl.compiler.passes.coarsen import Coarsen, range_arguments  # Few programs need it.

    masked = kernel.as_written(call.layout, (Coarsen((1,) * len(size)),))
    whole = NDRange((0,) * len(size), tuple(map(round_up, size, local)), local)
    return Plan(
        kernel, size, masked, [whole], range_arguments(offset, size), "", Cover(Edges.MASKED, local)
    )


def _launch_on_copies(call: Call) -> None:
    """For views at odd offsets, and a kernel that cannot be made to add them."""
    kernel, queue, values = call.bound.kernel, call.queue, list(call.values)
    odd = {place for place in call.layout.shifted if values[place].pointer is None}
    if clash := odd & call.bound.entangled(values):
        raise ArgumentError(
            f"{kernel.parameters[min(clash)].subject} is a view that overlaps another argument, "
            "and focl cannot rewrite this kernel to take it. Pass the whole array, and the offset "
            "as a number."
        )
    copies: dict[tuple[object, int, int], Region] = {}
    results = []
    for place, writes in kernel.accesses:
        if place in odd:
            view = values[place]
            if (key := (view.allocation, view.start, view.nbytes)) not in copies:
                copies[key] = kernel.context.pool.allocate(queue, view.nbytes, "an aligned copy")
                on_device.copy(queue, view, copies[key], view.block.name)
            values[place] = copies[key]
            results += [(copies[key], view)] * writes
    aligned = call._replace(values=tuple(values), layout=Layout())
    aligned.submit(plan_for(aligned))
    for copy, view in results:
        on_device.copy(queue, copy, view, view.block.name)
