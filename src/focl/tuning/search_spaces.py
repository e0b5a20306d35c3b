"""The two sources of settings: focl's own variants, and a space that the user gave."""

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Protocol

from focl.compiler.interface import Conditions
from focl.compiler.passes.base import Pass
from focl.compiler.passes.coarsen import Coarsen, range_arguments
from focl.compiler.passes.contiguous import Contiguous
from focl.compiler.passes.fixed_group import FixedGroup
from focl.compiler.passes.no_alias import NoAlias
from focl.compiler.passes.reserve import Reserve
from focl.compiler.passes.specialise import Specialise
from focl.compiler.passes.unroll import Unroll
from focl.compiler.passes.windows import Windows
from focl.ndrange import Cover, Edges, Layout, NDRange, Shape, body_and_tails, divides
from focl.tuning.candidates import Candidates, Levers
from focl.tuning.first_plans import FirstPlans, padded_plan, split_plan
from focl.tuning.freedom import Freedom, fits_the_stack, freedom_of, shape_is_a_variant
from focl.tuning.protocol import Executable, Launch, Plan, Subject
from focl.tuning.setting import Setting, Variant
from focl.tuning.space import Space
from focl.tuning.tiling import SizeClass
from focl.units import KiB

# Drivers take a little local memory for themselves.
_DRIVERS_SHARE = KiB
# Without a stated limit, NVIDIA's compiler saves registers to keep as many items running as it can.
_REGISTERS = "-cl-nv-maxrregcount"
# A small integer tends to count the turns of a loop, which can be unrolled once that is known.
_LARGEST_CONSTANT = 256
# A larger one tends to be the length of a row, which decides whether rows suit vector loads.
_MULTIPLES = (16, 4)
_RESIDENT = (4, 2)


class SearchSpace(Protocol):
    plain: Setting
    tolerance: float
    limit: str
    """Why the kernel is tuned less than others, as in "it calls printf"."""
    likeness: Hashable
    """Equal for kernels and sizes that are likely to have the same winner."""
    is_vouched_for: bool
    """The user has said that its settings agree, so a comparison is only a safety net."""

    def directions(self, best: Setting) -> Iterable[Sequence[Setting]]: ...

    def allows(self, setting: Setting, assumptions: Conditions) -> bool: ...

    def observe(self, launch: Launch) -> Conditions:
        """All that is useful and true of one launch."""

    def code(self, setting: Setting) -> Hashable:
        """Equal for settings that share a build, and None for the kernel as it was written."""

    def claim(self, setting: Setting) -> Hashable:
        """Equal for settings that one comparison vouches for, and None if none is needed."""

    def build(self, setting: Setting, assumptions: Conditions) -> Executable: ...

    def plans(self, launch: Launch, setting: Setting, executable: Executable) -> Sequence[Plan]:
        """Ways to run the setting, the best first. A launch takes the first that it admits."""

    def plain_plan(self, launch: Launch) -> Plan: ...


class Automatic:
    """For a kernel that cannot see its work-groups."""

    plain = Setting()
    tolerance = 0.0
    is_vouched_for = False

    def __init__(self, subject: Subject, launch: Launch, first_plans: FirstPlans) -> None:
        facts = subject.facts
        self._subject = subject
        self._layout = launch.layout
        self._size_class = SizeClass.of(launch.offset, launch.size)
        self.plain_plan = first_plans.plan
        freedom, self.limit = freedom_of(facts, subject.target)
        rewrite = freedom is Freedom.REWRITE
        self.levers = levers = Levers(
            split=facts.splittable,
            rewrite=rewrite,
            interleave=rewrite and facts.interleaves,
            loops=facts.loops,
            rows=rewrite and facts.rows,
            registers=_may_have_more_registers(subject),
            adjacent_axis=facts.adjacent_axis,
            grid_stride=facts.grid_stride and not any(launch.offset),
            single_axes=facts.uneven_axes,
        )
        self.directions = self._candidates = Candidates(launch.size, subject.target, levers)
        self.likeness: Hashable = len(launch.size), self._candidates.fills_the_device, levers

    def allows(self, setting: Setting, assumptions: Conditions) -> bool:
        return _are_ours(self._subject, assumptions) and self._candidates.allows(setting)

    def observe(self, launch: Launch) -> Conditions:
        return _observed(self._subject, launch)

    def code(self, setting: Setting) -> Hashable:
        return setting.variant

    def claim(self, setting: Setting) -> Hashable:
        subject = self._subject
        is_new_code = setting.local and shape_is_a_variant(subject.facts, subject.target)
        return setting.variant or (setting if is_new_code else None)

    def build(self, setting: Setting, assumptions: Conditions) -> Executable:
        assert setting.variant
        passes = passes_for(setting.variant, assumptions, self._size_class, self._aligned_places())
        return self._subject.build(self._layout, passes, _options(setting.variant), {})

    def _aligned_places(self) -> tuple[int, ...]:
        return tuple(place for place in self._subject.arrays if place not in self._layout.shifted)

    def plans(self, launch: Launch, setting: Setting, executable: Executable) -> Sequence[Plan]:
        subject, local = self._subject, setting.local
        if local is None:
            return []
        if variant := setting.variant:
            items = variant.items if variant.looped else (*variant.items, *local)
            fits = fits_the_stack(items, subject.facts, subject.target)
            return [variant_plan(subject, launch, setting, executable)] if fits else []
        # A comparison of one of these plans would not vouch for the other.
        may_pad = not shape_is_a_variant(subject.facts, subject.target)
        plans = may_pad and padded_plan(subject, launch, local), split_plan(subject, launch, local)
        return [each for each in plans if each]


class InPlace:
    """For launches that keep their work-groups. Only what the compiler knows can change."""

    plain = Setting()
    tolerance = 0.0
    is_vouched_for = False
    limit = ""
    likeness: Hashable = None

    def __init__(self, subject: Subject, launch: Launch) -> None:
        assert launch.local
        self._subject = subject
        self._layout = launch.layout
        self._local = launch.local
        # A later launch could ask for the local memory that was reserved.
        self._may_reserve = not (subject.target.is_cpu or launch.local_bytes)
        kinds = (False, True) if _may_have_more_registers(subject) else (False,)
        self._variants = [Variant((), roomy=each) for each in kinds]

    def directions(self, best: Setting) -> Iterator[Sequence[Setting]]:
        yield from ([best.but(variant=each)] for each in self._variants)
        if self._may_reserve:
            variant = best.variant or self._variants[0]
            yield [Setting(None, variant, count) for count in _RESIDENT]

    def allows(self, setting: Setting, assumptions: Conditions) -> bool:
        is_known = setting.variant in self._variants and not (setting.local or setting.sizes)
        is_known &= self._may_reserve or not setting.resident
        return _are_ours(self._subject, assumptions) and (is_known or setting == self.plain)

    def observe(self, launch: Launch) -> Conditions:
        return _observed(self._subject, launch)

    def code(self, setting: Setting) -> Hashable:
        return setting.variant and (setting.variant, bool(setting.resident))

    def claim(self, setting: Setting) -> Hashable:
        return self.code(setting)

    def build(self, setting: Setting, assumptions: Conditions) -> Executable:
        assert setting.variant
        facts, passes = self._subject.facts, _specialising(assumptions)
        if assumptions.separate:
            written = filter(facts.may_write, self._subject.arrays) if facts.collective else ()
            passes.append(NoAlias((), tuple(written)))
        passes += [FixedGroup(self._local), *[Reserve()] * bool(setting.resident)]
        return self._subject.build(self._layout, passes, _options(setting.variant), {})

    def plans(self, launch: Launch, setting: Setting, executable: Executable) -> Sequence[Plan]:
        room = self._subject.target.local_memory
        used = executable.resources.local_memory
        if not divides(self._local, launch.size):
            return []
        whole = NDRange(launch.offset, launch.size, self._local)
        fixed = {("reserved", 0): _reserved(room, setting.resident, used)}
        cover = Cover(Edges.NONE, self._local)
        return [launch.plan(executable, [whole], fixed, str(setting), cover)]

    def plain_plan(self, launch: Launch) -> Plan:
        return launch.written_plan()


def _may_have_more_registers(subject: Subject) -> bool:
    has_own_limit = any(option.startswith(_REGISTERS) for option in subject.options)
    return subject.info.is_nvidia and not has_own_limit


def _options(variant: Variant) -> list[str]:
    return [f"{_REGISTERS}=255"] * variant.roomy


def _are_ours(subject: Subject, assumptions: Conditions) -> bool:
    places = {place for place, _ in assumptions.constants + assumptions.multiples}
    is_known = all(multiple in _MULTIPLES for _, multiple in assumptions.multiples)
    return is_known and places <= set(subject.integers)


def _observed(subject: Subject, launch: Launch) -> Conditions:
    facts = subject.facts
    integers = {place: launch.integer(place) for place in subject.integers}
    # A modulus of any size is worth knowing: a remainder by a constant takes no division.
    constants = [
        (place, value)
        for place, value in integers.items()
        if (facts.loops and 0 <= value <= _LARGEST_CONSTANT)
        or (place in facts.moduli and 0 < value < 2**63)
    ]
    multiples = [
        (place, multiple)
        for place, value in integers.items()
        for multiple in _MULTIPLES
        if value % multiple == 0 and (value,) != launch.size
    ]
    separate = launch.layout.aligned and launch.meets(Conditions(separate=True))
    return Conditions(separate, tuple(constants), tuple(multiples))


def _specialising(assumptions: Conditions) -> list[Pass]:
    is_useful = assumptions.constants or assumptions.multiples
    return [Specialise(assumptions.constants, assumptions.multiples)] if is_useful else []


def passes_for(
    variant: Variant, assumptions: Conditions, size_class: SizeClass, aligned: tuple[int, ...]
) -> list[Pass]:
    passes: list[Pass] = []
    if variant.window and assumptions.separate:
        passes.append(Windows(variant.window))
    if variant.contiguous and assumptions.separate:
        passes.append(Contiguous())
    if variant.unrolled:
        passes.append(Unroll())
    passes += _specialising(assumptions)
    geometry = (
        variant.items,
        variant.interleaved,
        variant.swapped,
        variant.looped,
        variant.strided,
    )
    passes.append(Coarsen(*geometry, size_class.has_offset, size_class.wide))
    if assumptions.separate:
        # NVIDIA's compiler moves a load ahead of stores only if it never sees the array's address.
        runs_ahead = variant.roomy and math.prod(variant.items) == 1
        passes.append(NoAlias(() if runs_ahead else aligned))
    return [*passes, Reserve()]


def variant_plan(
    subject: Subject, launch: Launch, setting: Setting, executable: Executable, *, bulk: bool = True
) -> Plan:
    """One range that covers the launch. Without `bulk`, all items take the path of the edges."""
    variant, local, target = setting.variant, setting.local, subject.target
    assert variant and local
    fixed = range_arguments(launch.offset, launch.size, local) | {("bulk", 0): int(bulk)}
    fixed["reserved", 0] = _reserved(
        target.local_memory, 0 if variant.strided else setting.resident, 0
    )
    spans = local if variant.looped else tuple(map(operator.mul, local, variant.items))
    local = (1,) * len(local) if variant.looped else local
    most = target.compute_units * setting.resident * local[0] * variant.strided
    groups = (-(-launch.size[axis] // span) for axis, span in zip(variant.axes, spans, strict=True))
    size = tuple(min(each, most or each) for each in map(operator.mul, groups, local))
    cover = Cover(Edges.MASKED, local, (), spans, variant.axes, most)
    whole = NDRange((0,) * len(size), size, local)
    return launch.plan(executable, [whole], fixed, str(setting), cover)


class Declared:
    """For a kernel whose user has said which settings are equivalent."""

    is_vouched_for = True
    limit = ""
    likeness: Hashable = None

    def __init__(self, subject: Subject, layout: Layout, space: Space) -> None:
        self._subject = subject
        self._layout = layout
        self._space = space
        self.plain = space.first()
        self.tolerance = space.tolerance
        self.directions = space.directions

    def allows(self, setting: Setting, assumptions: Conditions) -> bool:
        return assumptions == Conditions() and (
            setting == self.plain or setting in self._space.settings
        )

    def observe(self, launch: Launch) -> Conditions:
        return Conditions()

    def code(self, setting: Setting) -> Hashable:
        return (
            (setting.sizes, bool(setting.resident)) if setting.sizes or setting.resident else None
        )

    def claim(self, setting: Setting) -> Hashable:
        return None if setting == self.plain else setting

    def build(self, setting: Setting, assumptions: Conditions) -> Executable:
        passes = [Reserve()] * bool(setting.resident)
        return self._subject.build(self._layout, passes, (), dict(setting.sizes))

    def plans(self, launch: Launch, setting: Setting, executable: Executable) -> Sequence[Plan]:
        subject, size = self._subject, self._space.launch_size(launch.size, setting)
        target, required = subject.target, executable.required_group
        local: Shape | None = setting.local or (required and required[: len(size)])
        used = executable.resources.local_memory + launch.local_bytes
        is_allowed = not local or (
            len(local) == len(size) and required in (None, (*local, 1, 1)[:3])
        )
        if not is_allowed or used > target.local_memory:
            return []
        if local is None or divides(local, size):
            ranges = [NDRange(launch.offset, size, local)]
        elif subject.facts.splittable:
            ranges = body_and_tails(launch.offset, size, local, target)
        else:
            return []
        fixed = {("reserved", 0): _reserved(target.local_memory, setting.resident, used)}
        return [launch.plan(executable, ranges, fixed, str(setting))]

    def plain_plan(self, launch: Launch) -> Plan:
        return launch.written_plan(
            self._space.launch_size(launch.size, self.plain), self.plain.local
        )


def _reserved(local_memory: int, resident: int, used: int) -> int:
    """The bytes of local memory to hold for nothing. A `local` argument needs at least one."""
    share = local_memory // resident if resident else 0
    return max(share - used - _DRIVERS_SHARE, 1)
