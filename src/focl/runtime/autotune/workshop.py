"""Getting a setting ready for the user's data: built, seen to launch, and seen to match."""

import logging
import math
from collections.abc import Hashable
from functools import partial
from time import perf_counter, thread_time
from typing import TYPE_CHECKING, NamedTuple

from focl import background
from focl.driver.build import Build
from focl.errors import Error, OutOfMemoryError, WaitTimeoutError
from focl.runtime.autotune.assumptions import guard_for
from focl.runtime.autotune.comparing import Comparer, Outcome
from focl.runtime.autotune.families import Family, options_for, variant_plan
from focl.runtime.autotune.padding import admits
from focl.runtime.autotune.scratch import scratch_copy
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.planners import plain_plan
from focl.runtime.launch.site import Call, Plan
from focl.runtime.queues.scheduler import deadline_after
from focl.source.variants import Assumptions
from focl.tuning.budget import Budget
from focl.tuning.policy import Readiness
from focl.tuning.setting import Setting

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

_log = logging.getLogger("focl.tuning")

_PLANS_KEPT = 32
_LONGEST_WAIT = 10.0
_COMPARISON_LAUNCHES = 3
# What a build is expected to take from the kernel's own cores.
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
        self._on_cpu = kernel.context.target.is_cpu
        self._built: dict[Hashable, Built | None] = {None: Built(kernel.module.build, kernel.entry)}
        self._readiness = {family.plain: Readiness.READY}
        self._to_examine: Setting | None = None
        self._matched: dict[Hashable, Setting] = {}
        self._lacked_memory = False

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
        return plan if plan and admits(plan, call) else None

    def plain_plan(self, call: Call) -> Plan:
        return self.plan(call, self.family.plain) or plain_plan(call)

    def build(self, setting: Setting, binary: bytes = b"") -> bool:
        """Build now, unless that has been tried. Returns whether there is a build."""
        code, kernel = self.family.code(setting), self._kernel
        if code not in self._built:
            built = None
            try:
                if binary:
                    options = [*kernel.module.recipe.options, *options_for(setting)]
                    build = Build(kernel.context.driver, binary, options)
                else:
                    build = self.family.build(setting, self.assumptions)
                built = Built(build, Entry(build.kernel(kernel.name), kernel.parameters))
            except Error as error:
                self.note_dropped(setting, error)
            finally:
                self._built[code] = built
        return self._built[code] is not None

    def prepare(self, setting: Setting, launch_seconds: float) -> Readiness:
        """Take the next step towards a trial of the setting, without waiting for anything."""
        if setting in self._readiness:
            return self._readiness[setting]
        if self._is_routine(setting):
            return Readiness.READY
        if self._to_examine:
            return Readiness.PENDING
        paid_for = setting in self._matched.values()
        if not paid_for and not self._budget.affords(self._price(setting, launch_seconds)):
            return Readiness.SAVING
        if not self._has_tools(setting):
            background.builds.offer(partial(self._build_aside, setting))
            # On a CPU, a trial beside a build would be timed wrongly and spend what is saved.
            return Readiness.SAVING if self._on_cpu else Readiness.PENDING
        if not self.built(setting):
            return Readiness.DROPPED
        self._to_examine = setting
        return Readiness.PENDING

    def examine(self, call: Call) -> None:
        """Settle whether a built setting is fit for trials. Call without the lock: it may wait."""
        if not self._to_examine or not self.holds_for(*call.values) or call.queue.scheduler.gated:
            return
        # A build holds the driver's lock, for which a comparison would wait with the device idle.
        background.builds.offer_here(partial(self._examine, call))

    def _examine(self, call: Call) -> None:
        setting, self._to_examine = self._to_examine, None
        if setting is None:
            return
        try:
            fit = self._can_launch(call, setting) and self._matches(call, setting)
        except WaitTimeoutError:  # The setting will be asked for again, once that is affordable.
            self._budget.spend(_LONGEST_WAIT)
            return
        except Error as error:
            self.note_dropped(setting, error)
            fit = False
        self._budget.spend(self._stall(setting))
        self._readiness[setting] = Readiness.READY if fit else Readiness.DROPPED

    def vouches_for(self, setting: Setting) -> bool:
        outcome = self.outcomes.get(self.family.claim(setting))
        # The user vouches for a space, so there the comparison is only a safety net.
        return outcome is Outcome.MATCHED or (outcome is Outcome.BLANK and not setting.variant)

    @property
    def matched(self) -> tuple[Setting, ...]:
        """One setting for each claim that a comparison has borne out."""
        return tuple(self._matched.values())

    def trust(self, setting: Setting) -> None:
        """Note that a setting has matched under these assumptions, now or in an earlier run."""
        claim = self.family.claim(setting)
        self.outcomes[claim] = Outcome.MATCHED
        if claim is not None:
            self._matched[claim] = setting

    @property
    def blames_constants(self) -> bool:
        """Whether constants may be behind a mismatch: compilers divide more exactly than GPUs."""
        return bool(self.assumptions.constants) and Outcome.DIFFERED in [*self.outcomes.values()]

    @property
    def inconclusive(self) -> bool:
        """Whether a setting was dropped for a reason that another run may not have."""
        return self._lacked_memory or Outcome.BLANK in [*self.outcomes.values()]

    def _is_routine(self, setting: Setting) -> bool:
        """Whether it is only another shape for code that has run, which needs no examination."""
        built = self.built(setting)
        if not built or not self.vouches_for(setting) or setting.resident:
            return False
        modest = math.prod(setting.local or ()) <= built.entry.resources.largest_group
        return modest and setting.variant is not None

    def _has_tools(self, setting: Setting) -> bool:
        needs_comparer = self.family.claim(setting) is not None and self.comparer.unbuilt
        return self.family.code(setting) in self._built and not needs_comparer

    def _price(self, setting: Setting, launch_seconds: float) -> float:
        """What it is expected to cost until its trial can begin."""
        compares = self.family.claim(setting) not in self.outcomes
        price = self._stall(setting) + compares * _COMPARISON_LAUNCHES * launch_seconds
        if self._on_cpu:  # PoCL compiles once for the build, and again at the first launch.
            price += _CPU_BUILD_SECONDS * (
                compares + (self.family.code(setting) not in self._built)
            )
        return price

    def _stall(self, setting: Setting) -> float:
        """PoCL compiles each new shape of a built kernel in the queue, and no timing shows it."""
        is_new_shape = self.family.claim(setting) is None and setting != self.family.plain
        return _CPU_BUILD_SECONDS if self._on_cpu and is_new_shape else 0.0

    def _build_aside(self, setting: Setting) -> None:
        started = thread_time()
        self.build(setting)
        try:
            self.comparer.build()
        except Error as error:
            self.note_dropped(setting, error)
            self._readiness[setting] = Readiness.DROPPED
        if self._on_cpu:  # The build has had one of the kernel's cores.
            units = self._kernel.context.target.compute_units
            self._budget.spend((thread_time() - started) / units)

    def _can_launch(self, call: Call, setting: Setting) -> bool:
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

    def _matches(self, call: Call, setting: Setting) -> bool:
        claim = self.family.claim(setting)
        if claim not in self.outcomes and (plan := self.plan(call, setting)):
            # Drivers wait for the queue when memory is allocated or read. Once the user's work is
            # out of the way, the clock shows what the comparison itself costs.
            call.queue.drain(deadline_after(_LONGEST_WAIT))
            started = perf_counter()
            with scratch_copy(call) as expected, scratch_copy(call) as actual:
                call.rehearse(self.plain_plan(call), expected.values)
                call.rehearse(plan, actual.values)
                self.outcomes[claim] = self.comparer.compare(expected, actual)
            self._budget.spend(perf_counter() - started)
            if self.outcomes[claim] is Outcome.MATCHED:
                self.trust(setting)
        return self.vouches_for(setting)

    def note_dropped(self, setting: Setting, error: Error) -> None:
        self._lacked_memory |= isinstance(error, OutOfMemoryError)
        _log.debug("%s: dropped %s: %s", self._kernel.name, setting, error)
