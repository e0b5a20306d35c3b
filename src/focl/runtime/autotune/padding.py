"""Rounding a launch up to whole groups, for a kernel whose own guard stops the extra items.

One box beats a body and tails: a tail runs alone on the device, and costs an enqueue.
"""

import math

from focl.runtime.launch.geometry import round_up
from focl.runtime.launch.planners import plain_plan
from focl.runtime.launch.site import Call, Plan
from focl.tuning import tiling
from focl.tuning.tiling import Box, Shape, SizeClass


def first_plan(call: Call) -> Plan:
    """How a kernel that cannot see its groups runs until something better is known."""
    site, kernel = call.site, call.site.kernel
    if first_plan not in site.memo:
        target = kernel.context.target
        awkward = tiling.is_awkward(site.size, target)
        site.memo[first_plan] = awkward and padded_plan(
            call, tiling.common_group(site.size, target)
        )
    plan: Plan | None = site.memo[first_plan]
    return plan if plan and admits(plan, call) else plain_plan(call)


def padded_plan(call: Call, local: Shape) -> Plan | None:
    """None unless the call's arguments make the kernel's guard stop every extra item."""
    site, kernel = call.site, call.site.kernel
    too_large = math.prod(local) > kernel.entry.resources.largest_group
    if too_large or not kernel.facts.splittable or SizeClass.of(site.offset, site.size).wide:
        return None
    places = dict(kernel.facts.bounds)
    size = tuple(map(round_up, site.size, local))
    padded = [axis for axis, extent in enumerate(size) if extent != site.size[axis]]
    if not places.keys() >= set(padded):
        return None
    limits = [(places[axis], site.offset[axis] + site.size[axis]) for axis in padded]

    def guard(*values: int) -> bool:
        for place, stop in limits:  # noqa: SIM110 (every launch runs this, and a loop is quicker)
            if not 0 < values[place] <= stop:
                return False
        return True

    label = f"groups of {'x'.join(map(str, local))}"
    plan = Plan(site, kernel.entry, [Box(site.offset, size, local)], (), label, guard)
    return plan if admits(plan, call) else None


def admits(plan: Plan, call: Call) -> bool:
    return plan.guard is None or plan.guard(*call.values)
