"""Getting a setting ready for the user's data: built, seen to launch, and seen to match."""

import logging
import math
from collections.abc import Hashable
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from focl.driver.build import Build
from focl.errors import Error
from focl.profiling.records import Timing
from focl.runtime.autotune import background
from focl.runtime.autotune.assumptions import guard_for
from focl.runtime.autotune.families import Family, variant_plan
from focl.runtime.autotune.scratch import Comparer, Comparison, Outcome, scratch_copy
from focl.runtime.kernels.entry import Entry
from focl.runtime.kernels.site import Call, Plan
from focl.source.variants import Assumptions
from focl.tuning.budget import Budget
from focl.tuning.policy import Readiness
from focl.tuning.setting import Setting

if TYPE_CHECKING:
    from focl.runtime.kernels.kernel import Kernel

_log = logging.getLogger("focl.tuning")

_PLANS_KEPT = 32
# What a first build is expected to take from the kernel's own cores.
_CPU_BUILD_SECONDS = 0.1


class Built(NamedTuple):
    build: Build
    entry: Entry


class Workshop:
    """The builds and verdicts of one workload, under one set of assumptions."""

    def __init__(
        self, kernel: "Kernel", family: Family, assumptions: Assumptions, budget: Budget
    ) -> None:
        self.family = family
        self.assumptions = assumptions
        self.holds_for = guard_for(kernel, assumptions)
        self.comparer = Comparer(kernel, family.tolerance)
        self.outcomes: dict[Hashable, Outcome] = {None: Outcome.MATCHED}
        self._kernel = kernel
        self._budget = budget
        self._on_cpu = kernel.engine.device.target.is_cpu
        self._built: dict[Hashable, Built | None] = {None: Built(kernel.module.build, kernel.entry)}
        self._comparisons: dict[Hashable, Comparison] = {}
        self._launchable: dict[Setting, bool] = {}

    def built(self, setting: Setting) -> Built | None:
        return self._built.get(self.family.code(setting))

    def own_build(self, setting: Setting) -> Build | None:
        """The setting's build, unless that is the kernel's own."""
        built = self.built(setting)
        return built.build if built and self.family.code(setting) else None

    def plan(self, call: Call, setting: Setting) -> Plan | None:
        """None if the setting has no build, or cannot run this launch."""
        owner, plans = call.site.memo.get(Workshop, (None, {}))
        if owner is not self or len(plans) > _PLANS_KEPT:
            owner, plans = call.site.memo[Workshop] = (self, {})
        if setting not in plans and (built := self.built(setting)):
            plans[setting] = self.family.plan(call, setting, built.entry, self.assumptions)
        plan: Plan | None = plans.get(setting)
        return plan

    def build(self, setting: Setting, binary: bytes = b"") -> bool:
        """Build now, unless that has been tried. Returns whether there is a build."""
        code, kernel = self.family.code(setting), self._kernel
        if code not in self._built:
            built = None
            try:
                if binary:
                    build = Build(kernel.engine.context, binary, kernel.module.options)
                else:
                    build = self.family.build(setting, self.assumptions)
                built = Built(build, Entry(build.kernel(kernel.name), kernel.parameters))
            except Error as error:
                self.note_dropped(setting, error)
            finally:
                self._built[code] = built
        return self._built[code] is not None

    def prepare(self, call: Call, setting: Setting) -> Readiness:
        """Take the next step towards a trial of the setting, without waiting for anything."""
        try:
            return self._prepare(call, setting)
        except Error as error:
            self.note_dropped(setting, error)
            return Readiness.DROPPED

    def can_launch(self, call: Call, setting: Setting) -> bool:
        """Only a launch shows what a driver accepts, so a doubtful variant runs on no items."""
        built, plan = self.built(setting), self.plan(call, setting)
        if not built or not plan:
            return False
        group = math.prod(plan.command.local or ())
        if setting.variant and (setting.resident or group > built.entry.resources.largest_group):
            nothing = (0,) * len(call.site.size)
            empty = variant_plan(call.site, setting, built.entry, self.assumptions, nothing)
            call.rehearse(empty, call.values)
        return True

    def _prepare(self, call: Call, setting: Setting) -> Readiness:
        claim = self.family.claim(setting)
        if setting not in self._launchable:
            if self._on_cpu and not self._budget.affords(self._compile_cost(setting)):
                return Readiness.PENDING
            if self.family.code(setting) not in self._built or (claim and not self.comparer.ready):
                background.builds.offer(lambda: self._build_aside(setting))
                return Readiness.PENDING
            self._launchable[setting] = self.can_launch(call, setting)
            if self._on_cpu and not setting.variant:
                self._budget.spend(_CPU_BUILD_SECONDS)  # PoCL compiles each new shape.
        if not self._launchable[setting]:
            return Readiness.DROPPED
        if claim not in self.outcomes and not self._verify(call, setting, claim):
            return Readiness.PENDING
        return Readiness.READY if self.vouches_for(setting) else Readiness.DROPPED

    def vouches_for(self, setting: Setting) -> bool:
        outcome = self.outcomes.get(self.family.claim(setting))
        # The user vouches for a space, so there the comparison is only a safety net.
        return outcome is Outcome.MATCHED or (outcome is Outcome.BLANK and not setting.variant)

    def blames_constants(self, setting: Setting) -> bool:
        """Whether constants may be behind a mismatch: compilers divide more exactly than GPUs."""
        differed = self.outcomes.get(self.family.claim(setting)) is Outcome.DIFFERED
        return differed and bool(self.assumptions.constants)

    def _compile_cost(self, setting: Setting) -> float:
        return 0 if setting.variant and self.built(setting) else _CPU_BUILD_SECONDS

    def _build_aside(self, setting: Setting) -> None:
        started = perf_counter()
        self.build(setting)
        try:
            self.comparer.build()
        except Error as error:
            self.note_dropped(setting, error)
            self._launchable[setting] = False
        if self._on_cpu:
            # The build takes one of the kernel's cores, and PoCL then stops the queue to finish it.
            units = self._kernel.engine.device.target.compute_units
            self._budget.spend((perf_counter() - started) * (1 / units + 1 / 2))

    def _verify(self, call: Call, setting: Setting, claim: Hashable) -> bool:
        """Start or poll the comparison with the plain kernel. Returns whether it has ended."""
        if claim in self._comparisons:
            if outcome := self._comparisons[claim].outcome():
                self.outcomes[claim] = outcome
                del self._comparisons[claim]
            return outcome is not None
        plain, plan = self.plan(call, self.family.plain), self.plan(call, setting)
        # Behind a user event, scratch memory could be held for ever.
        if plain and plan and not self._kernel.engine.gated:
            with scratch_copy(call) as expected, scratch_copy(call) as actual:
                call.rehearse(plain, expected.values, self._charge)
                call.rehearse(plan, actual.values, self._charge)
                self._comparisons[claim] = self.comparer.start(
                    call, expected, actual, self._charge_with_copies
                )
        return False

    def _charge(self, timing: Timing, times: int = 1) -> None:
        self._budget.spend(times * min(max(timing.end - timing.start, 0) * 1e-9, 60))

    def _charge_with_copies(self, timing: Timing) -> None:
        """Each of the two copies moved as many bytes as their comparison did."""
        self._charge(timing, times=3)

    def note_dropped(self, setting: Setting, error: Error) -> None:
        _log.debug("%s: dropped %s: %s", self._kernel.name, setting, error)
