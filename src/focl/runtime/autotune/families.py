"""The two sources of settings: focl's own variants, and a space that the user gave."""

import math
import struct
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from focl.driver.build import Build
from focl.errors import CompileError
from focl.runtime.autotune import assumptions as assuming
from focl.runtime.autotune.padding import first_plan, padded_plan
from focl.runtime.launch import geometry
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.geometry import round_up
from focl.runtime.launch.site import Call, Plan, Site
from focl.source import variants
from focl.source.text import Source
from focl.source.variants import Assumptions
from focl.tuning import tiling
from focl.tuning.candidates import Candidates, Levers
from focl.tuning.setting import Setting
from focl.tuning.space import Space
from focl.tuning.tiling import Box, Shape
from focl.units import KiB

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel
    from focl.runtime.launch.module import Module

# Drivers take a little local memory for themselves.
_DRIVERS_SHARE = KiB
# Without a stated limit, NVIDIA's compiler saves registers to keep as many items running as it can.
_REGISTERS = "-cl-nv-maxrregcount"


class Family(Protocol):
    plain: Setting
    tolerance: float
    identity: object
    """What a stored winner depends on, beyond the program, the device and the size."""
    notes: list[bool]
    """What it has worked out about the kernel, which a later run is given back."""

    def directions(self, best: Setting) -> Iterable[Sequence[Setting]]: ...

    def allows(self, setting: Setting) -> bool: ...

    def observe(self, call: Call) -> Assumptions: ...

    def code(self, setting: Setting) -> Hashable:
        """Equal for settings that share a build, and None for the kernel as it was built."""

    def claim(self, setting: Setting) -> Hashable:
        """Equal for settings that one comparison vouches for, and None if none is needed."""

    def build(self, setting: Setting, assumptions: Assumptions) -> Build: ...

    def plan(
        self, call: Call, setting: Setting, entry: Entry, assumptions: Assumptions
    ) -> Plan | None:
        """None if the setting cannot run this launch."""


class Automatic:
    """For a kernel that cannot see its work-groups."""

    plain = Setting()
    tolerance = 0.0
    identity: object = None

    def __init__(self, kernel: "Kernel", size: Shape) -> None:
        self._kernel = kernel
        self._size = size
        self._target = kernel.context.target
        self.notes: list[bool] = []
        facts = kernel.facts
        # Neither a race nor a printed line can be compared on scratch copies.
        self._rewritable = not facts.interacts and not facts.prints

    @cached_property
    def levers(self) -> Levers:
        kernel, rewritable = self._kernel, self._rewritable
        subject = (kernel.module.analysis, kernel.name)
        if len(self.notes) != 2:
            self.notes = [variants.can_interleave(*subject), variants.has_rows(*subject)]
        interleave, rows = self.notes
        return Levers(
            split=kernel.facts.splittable,
            rewrite=rewritable,
            interleave=rewritable and interleave,
            loops=kernel.facts.loops,
            rows=rewritable and rows,
            registers=self._may_set_registers,
        )

    @property
    def _may_set_registers(self) -> bool:
        options = self._kernel.module.recipe.options
        is_free = not any(option.startswith(_REGISTERS) for option in options)
        return is_free and self._kernel.context.info.is_nvidia

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self._size, self._target, self.levers)

    def directions(self, best: Setting) -> Iterable[Sequence[Setting]]:
        return self._candidates(best)

    def allows(self, setting: Setting) -> bool:
        # A stored winner need not wait for the analysis: what cannot be made fails to build.
        hoped = Levers(self._kernel.facts.splittable, *[self._rewritable] * 4)
        hoped = hoped._replace(registers=self._may_set_registers)
        return Candidates(self._size, self._target, hoped).allows(setting)

    def observe(self, call: Call) -> Assumptions:
        return assuming.observed(call)

    def code(self, setting: Setting) -> Hashable:
        return setting.variant

    def claim(self, setting: Setting) -> Hashable:
        return setting.variant

    def build(self, setting: Setting, assumptions: Assumptions) -> Build:
        assert setting.variant
        module, name = self._kernel.module, self._kernel.name
        source = variants.variant_source(module.analysis, name, setting.variant, assumptions)
        return _compile(module, source, options_for(setting))

    def plan(
        self, call: Call, setting: Setting, entry: Entry, assumptions: Assumptions
    ) -> Plan | None:
        site, local = call.site, setting.local
        if local is None:
            return first_plan(call)
        if setting.variant:
            return variant_plan(site, setting, entry, assumptions, site.size)
        if padded := padded_plan(call, local):
            return padded
        # Some drivers mishandle the large offset that a tail would need.
        splits = self._kernel.facts.splittable and not assumptions.wide
        covers = splits or tiling.divides(local, site.size)
        if not covers or math.prod(local) > entry.resources.largest_group:
            return None
        boxes = tiling.body_and_tails(site.offset, site.size, local, self._target)
        return Plan(site, entry, boxes, label=str(setting))


def variant_plan(
    site: Site, setting: Setting, entry: Entry, assumptions: Assumptions, requested: Shape
) -> Plan:
    """One launch that covers the site. Of its items, those in the `requested` size run."""
    variant, local = setting.variant, setting.local
    assert variant and local
    extents = [site.size[axis] for axis in variant.axes]
    numbers = [*site.offset, *requested]
    if variant.looped:
        size = tuple(-(-extent // block) for extent, block in zip(extents, local, strict=True))
        numbers += local
        local = (1,) * len(size)
    else:
        counts = (-(-extent // items) for extent, items in zip(extents, variant.items, strict=True))
        size = tuple(map(round_up, counts, local))
    hidden = [struct.pack("Q" if assumptions.wide else "I", number) for number in numbers]
    reserved = _reserved(site.kernel, 0 if variant.strided else setting.resident, 0)
    if variant.strided:
        units = site.kernel.context.target.compute_units
        size = (min(size[0], units * setting.resident * local[0]),)
    guard = assuming.guard_for(site.kernel, assumptions)
    box = Box((0,) * len(size), size, local)
    return Plan(site, entry, [box], (*hidden, reserved), str(setting), guard)


class Declared:
    """For a kernel whose user has said which settings are equivalent."""

    def __init__(self, kernel: "Kernel", space: Space) -> None:
        self._kernel = kernel
        self._space = space
        self.plain = space.first()
        self.tolerance = space.tolerance
        self.notes: list[bool] = []
        self.identity: object = (space.settings, space.tolerance)

    def directions(self, best: Setting) -> Iterable[Sequence[Setting]]:
        return self._space.directions(best)

    def allows(self, setting: Setting) -> bool:
        return setting == self.plain or setting in self._space.settings

    def observe(self, call: Call) -> Assumptions:
        return Assumptions()

    def code(self, setting: Setting) -> Hashable:
        return (
            (setting.sizes, bool(setting.resident)) if setting.sizes or setting.resident else None
        )

    def claim(self, setting: Setting) -> Hashable:
        return None if setting == self.plain else setting

    def build(self, setting: Setting, assumptions: Assumptions) -> Build:
        module = self._kernel.module
        if setting.sizes:
            module = module.resized(dict(setting.sizes))
        if not setting.resident:
            return module.build
        return _compile(module, variants.reserving_source(module.analysis, self._kernel.name))

    def plan(
        self, call: Call, setting: Setting, entry: Entry, assumptions: Assumptions
    ) -> Plan | None:
        site, kernel = call.site, self._kernel
        size = self._space.launch_size(site.size, setting)
        target, required = kernel.context.target, entry.kernel.required_group
        local = geometry.group_shape(kernel.name, setting.local, size, required, target)
        if local is None or tiling.divides(local, size):
            boxes = [Box(site.offset, size, local)]
        elif kernel.facts.splittable:
            boxes = tiling.body_and_tails(site.offset, size, local, target)
        elif setting == self.plain:
            raise geometry.not_dividing(kernel.name, size, local, "the kernel could tell")
        else:
            return None
        used = entry.resources.local_memory + sum(call.values[i] for i in kernel.local_pointers)
        if used > target.local_memory:
            return None
        hidden = (_reserved(kernel, setting.resident, used),) if setting.resident else ()
        return Plan(site, entry, boxes, hidden, str(setting))


def _reserved(kernel: "Kernel", resident: int, used: int) -> int:
    """The bytes of local memory to hold for nothing. A `local` argument needs at least one."""
    share = kernel.context.target.local_memory // resident if resident else 0
    return max(share - used - _DRIVERS_SHARE, 1)


def options_for(setting: Setting) -> list[str]:
    """What a setting's build needs beyond the program's own options, even from a binary."""
    return [f"{_REGISTERS}=255"] if setting.variant and setting.variant.roomy else []


def _compile(module: "Module", source: Source | None, options: Sequence[str] = ()) -> Build:
    if source is None:
        raise CompileError("The kernel cannot be rewritten in this way.")
    return module.compile(source, options)
