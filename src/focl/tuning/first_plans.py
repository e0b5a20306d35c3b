"""How a kernel that cannot see its groups runs until something better is known."""

import math
from collections.abc import Sequence

from focl.ndrange import Cover, Edges, Layout, NDRange, Shape, body_and_tails, divides, round_up
from focl.tuning import tiling
from focl.tuning.freedom import fits_the_stack, shape_is_a_variant
from focl.tuning.protocol import Launch, Plan, Subject
from focl.tuning.tiling import SizeClass

# After this many sizes, plans are chosen to suit any size: if a guard allows it, and otherwise.
_FEW_GUARDED_SIZES = 2
_FEW_SIZES = 12
_ANY_SIZE = 1 << 16
_PLANS_KEPT = 512


class FirstPlans:
    """They run the kernel's own code, and are used with no comparison."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._plans: dict[tuple[Shape, Shape, Layout], Sequence[Plan]] = {}
        self._first_sizes: set[Shape] = set()

    def plan(self, launch: Launch) -> Plan:
        if launch.local:
            return launch.written_plan()
        key = launch.offset, launch.size, launch.layout
        if (plans := self._plans.get(key)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            plans = self._plans[key] = self._candidates(launch)
        for plan in plans:
            if launch.admits(plan):
                return plan
        return launch.written_plan()

    def _candidates(self, launch: Launch) -> Sequence[Plan]:
        subject, size = self._subject, launch.size
        target, plans = subject.target, []
        if shape_is_a_variant(subject.facts, target):
            return []
        if len(self._first_sizes) <= _FEW_SIZES:
            self._first_sizes.add(size)
        if subject.facts.guards and len(self._first_sizes) > _FEW_GUARDED_SIZES:
            # PoCL compiles a kernel anew, for a tenth of a second, for each group.
            like = (_ANY_SIZE,) * len(size) if math.prod(size) < _ANY_SIZE else size
            plans.append(padded_plan(subject, launch, self._common_group(like)))
        elif subject.facts.guards and tiling.is_awkward(size, target):
            plans.append(padded_plan(subject, launch, self._common_group(size)))
        elif len(size) > 1 and not target.is_cpu and math.prod(size) >= _ANY_SIZE:
            # A driver's groups are single rows, whose items share little of what they read.
            group = self._common_group(size)
            make = split_plan if divides(group, size) else padded_plan
            plans.append(make(subject, launch, group))
        may_meet_a_cliff = math.prod(size) << len(size) >= target.tiny_groups
        keeps_changing = len(self._first_sizes) > _FEW_SIZES
        if tiling.is_cliff(size, target) or (
            keeps_changing and (may_meet_a_cliff or subject.info.is_pocl)
        ):
            plans.append(split_plan(subject, launch, tiling.usual_group(size, target)))
        return [each for each in plans if each]

    def _common_group(self, size: Shape) -> Shape:
        return tiling.common_group(size, self._subject.target, self._subject.facts.adjacent_axis)


def padded_plan(subject: Subject, launch: Launch, local: Shape) -> Plan | None:
    """The size rounded up to whole groups, for launches whose own guard stops the extra items.

    That beats a body and tails: a tail runs alone on the device, and costs an enqueue.
    """
    guards, size = subject.facts.guards, tuple(map(round_up, launch.size, local))
    padded = [axis for axis, extent in enumerate(size) if extent != launch.size[axis]]
    is_guarded = {each.axis for each in guards} >= set(padded) and subject.facts.splittable
    is_narrow = not SizeClass.of(launch.offset, launch.size).wide
    if not (is_guarded and is_narrow and allows_group(subject, launch, local)):
        return None
    ranges, cover = [NDRange(launch.offset, size, local)], Cover(Edges.GUARDED, local, guards)
    return launch.plan(subject.as_written(launch.layout), ranges, None, _label(local), cover)


def split_plan(subject: Subject, launch: Launch, local: Shape) -> Plan | None:
    ranges = body_and_tails(launch.offset, launch.size, local, subject.target)
    is_whole = ranges == [NDRange(launch.offset, launch.size, local)]
    # Some drivers mishandle the large offset that a tail would need.
    is_reachable = max(launch.size) + max(launch.offset) <= subject.info.max_offset
    can_run = is_whole or (subject.facts.splittable and is_reachable)
    if not (can_run and allows_group(subject, launch, local)):
        return None
    cover = Cover(Edges.TAILS if subject.facts.splittable else Edges.NONE, local)
    return launch.plan(subject.as_written(launch.layout), ranges, None, _label(local), cover)


def allows_group(subject: Subject, launch: Launch, local: Shape) -> bool:
    most = subject.as_written(launch.layout).resources.largest_group
    return math.prod(local) <= most and fits_the_stack(local, subject.facts, subject.target)


def _label(local: Shape) -> str:
    return f"groups of {'x'.join(map(str, local))}"
