"""Getting a setting ready for the user's data: built, and seen to match."""

import logging
import math
from collections.abc import Hashable, Sequence
from functools import partial
from time import perf_counter, thread_time

from focl.compiler.interface import Conditions, RefusalError
from focl.errors import Error, OutOfMemoryError, WaitTimeoutError
from focl.ndrange import Layout, Shape
from focl.tuning.budget import Budget
from focl.tuning.policy import Readiness
from focl.tuning.protocol import Executable, Launch, Plan, Subject
from focl.tuning.search_spaces import SearchSpace, variant_plan
from focl.tuning.setting import Setting
from focl.tuning.validator import Outcome, Validator

_log = logging.getLogger("focl.tuning")

_PLANS_KEPT = 256
_LONGEST_WAIT = 10.0
# What a build is expected to take from the kernel's own cores.
_CPU_BUILD_SECONDS = 0.1


class VariantCache:
    """The builds and verdicts of one workload, under one set of assumptions."""

    def __init__(
        self,
        subject: Subject,
        space: SearchSpace,
        layout: Layout,
        assumptions: Conditions,
        budget: Budget,
    ) -> None:
        self.assumptions = assumptions
        self.validator = Validator(
            subject, space.tolerance, needs_evidence=not space.is_vouched_for
        )
        self.matched: dict[Hashable, Setting] = {}
        """One setting for each claim that a comparison has borne out."""
        self._subject = subject
        self._space = space
        self._layout = layout
        self._budget = budget
        self._on_cpu = subject.target.is_cpu
        self._built: dict[Hashable, Executable | None] = {None: subject.as_written(layout)}
        self._plans: dict[tuple[Shape, Shape, Setting], Sequence[Plan]] = {}
        self._building: set[Hashable] = set()
        self._refuted: set[Hashable] = set()
        self._dropped: set[Setting] = set()
        self._shapes_paid_for = {space.plain}
        self._to_examine: Setting | None = None
        self._lacked_memory = False

    def built(self, setting: Setting) -> Executable | None:
        return self._built.get(self._space.code(setting))

    def plan(self, launch: Launch, setting: Setting) -> Plan | None:
        """None if the setting is not known to match, or cannot run this launch."""
        if setting == self._space.plain:
            return self._space.plain_plan(launch)
        return self._untested_plan(launch, setting) if self.vouches_for(setting) else None

    def _untested_plan(self, launch: Launch, setting: Setting) -> Plan | None:
        key = launch.offset, launch.size, setting
        if (plans := self._plans.get(key)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            if (built := self.built(setting)) is None:
                return None
            plans = self._plans[key] = self._space.plans(launch, setting, built)
        return next(filter(launch.admits, plans), None)

    def vouches_for(self, setting: Setting) -> bool:
        claim = self._space.claim(setting)
        return (claim is None or claim in self.matched) and setting not in self._dropped

    def trust(self, setting: Setting) -> None:
        """Note that a setting has matched under these assumptions, now or in an earlier run."""
        if (claim := self._space.claim(setting)) is not None:
            with self._subject.lock:
                self.matched[claim] = setting

    def drop(self, setting: Setting, reason: object) -> None:
        self._dropped.add(setting)
        self._lacked_memory |= isinstance(reason, OutOfMemoryError)
        _log.debug("%s: dropped %s: %s", self._subject.name, setting, reason)

    @property
    def inconclusive(self) -> bool:
        """Whether a setting was dropped for a reason that another run may not have."""
        return self._lacked_memory or bool(self.validator.doubt)

    def prepare_now(self, launch: Launch, setting: Setting) -> Readiness:
        """Build and compare a setting, if need be. Call without the lock."""
        if not self._is_hopeless(setting):
            self.build(setting)
            self._examine(launch, setting)
        return self._readiness(setting) or Readiness.DROPPED

    def prepare(self, setting: Setting, launch_seconds: float) -> Readiness:
        """Take the next step towards a trial of the setting, without waiting for anything."""
        readiness = self._readiness(setting)
        if readiness is Readiness.DROPPED or (readiness and not self._stall(setting)):
            return readiness
        if self._to_examine and (self._on_cpu or self._has_tools(setting)):
            return Readiness.PENDING
        if setting not in self.matched.values() and not self._budget.affords(
            self._price(setting, launch_seconds)
        ):
            return Readiness.SAVING
        if readiness:
            self._budget.spend(self._stall(setting))
            self._shapes_paid_for.add(setting)
            return readiness
        if not self._has_tools(setting):
            code = self._space.code(setting)
            if code not in self._building:
                self._building.add(code)
                if not self._subject.builds.offer(partial(self._build_aside, setting)):
                    self._building.discard(code)
            # On a CPU, a trial beside a build would be timed wrongly and spend what is saved.
            return Readiness.SAVING if self._on_cpu else Readiness.PENDING
        self._to_examine = setting
        return Readiness.PENDING

    def examine_pending(self, launch: Launch) -> None:
        """Compare the setting that `prepare` has built. Call without the lock: it may wait."""
        if self._to_examine and launch.can_wait and launch.meets(self.assumptions):
            launch.for_comparison(self._examine_pending)

    def _examine_pending(self, launch: Launch) -> None:
        try:
            # Drivers wait for the queue when memory is allocated or read. Once the user's work is
            # out of the way, the clock shows what the comparison itself costs.
            launch.wait(_LONGEST_WAIT)
            started = perf_counter()
            if setting := self._to_examine:
                self._examine(launch, setting)
            self._budget.spend(perf_counter() - started)
        except WaitTimeoutError:  # The setting will be asked for again, once that is affordable.
            self._budget.spend(_LONGEST_WAIT)
        finally:
            self._to_examine = None

    def _readiness(self, setting: Setting) -> Readiness | None:
        """None while there is something left to do."""
        if self._is_hopeless(setting):
            return Readiness.DROPPED
        return Readiness.READY if self.built(setting) and self.vouches_for(setting) else None

    def _is_hopeless(self, setting: Setting) -> bool:
        claim, code = self._space.claim(setting), self._space.code(setting)
        is_in_doubt = claim is not None and claim not in self.matched and bool(self.validator.doubt)
        has_failed = code in self._built and self._built[code] is None
        return setting in self._dropped or claim in self._refuted or is_in_doubt or has_failed

    def build(self, setting: Setting) -> None:
        """Build a setting and what comparing it takes, unless that has been tried."""
        try:
            if not self.vouches_for(setting):
                self.validator.prepare(self._layout)
        except (RefusalError, Error) as error:
            self.validator.doubt = f"its rounding cannot be tested: {error}"
            return
        if (code := self._space.code(setting)) not in self._built:
            built = None
            try:
                built = self._space.build(setting, self.assumptions)
            except (RefusalError, Error) as error:
                self.drop(setting, error)
            finally:
                self._built[code] = built

    def _build_aside(self, setting: Setting) -> None:
        started = thread_time()
        try:
            self.build(setting)
        finally:
            self._building.discard(self._space.code(setting))
        if self._on_cpu:  # The build has had one of the kernel's cores.
            self._budget.spend((thread_time() - started) / self._subject.target.compute_units)

    def _examine(self, launch: Launch, setting: Setting) -> None:
        if self._readiness(setting):
            return
        try:
            if not (plans := self._paths(launch, setting)):
                self.drop(setting, "it cannot run this launch")
                return
            outcome = self.validator.check(launch, self._space.plain_plan(launch), plans)
        except Error as error:
            self.drop(setting, error)
            return
        if outcome is Outcome.MATCHED:
            self.trust(setting)
            return
        self.drop(setting, self.validator.doubt or "its results differ")
        if outcome is Outcome.DIFFERED:
            self._refuted.add(self._space.claim(setting))

    def _paths(self, launch: Launch, setting: Setting) -> list[Plan]:
        """The setting's plan, and one for any other copy of the kernel's code that it has."""
        if (plan := self._untested_plan(launch, setting)) is None or (
            built := self.built(setting)
        ) is None:
            return []
        if (
            self._subject.facts.sites
            and setting.local
            and any(each.kind == "bulk" for each in built.interface.hidden)
        ):
            return [plan, variant_plan(self._subject, launch, setting, built, bulk=False)]
        return [plan]

    def _has_tools(self, setting: Setting) -> bool:
        can_compare = self.vouches_for(setting) or self.validator.is_prepared
        return self._space.code(setting) in self._built and can_compare

    def _price(self, setting: Setting, launch_seconds: float) -> float:
        """What it is expected to cost until its trial can begin."""
        if setting.variant and setting.variant.contiguous:  # It is nearly sure to pay at once.
            return -math.inf
        compares = not self.vouches_for(setting)
        price = self._stall(setting) + compares * self.validator.cost * launch_seconds
        if self._on_cpu:  # PoCL compiles once for the build, and again at the first launch.
            price += _CPU_BUILD_SECONDS * (
                compares + (self._space.code(setting) not in self._built)
            )
        return price

    def _stall(self, setting: Setting) -> float:
        """PoCL compiles each new shape of a built kernel in the queue, and no timing shows it."""
        is_new_shape = self._space.claim(setting) is None and setting not in self._shapes_paid_for
        return _CPU_BUILD_SECONDS if self._on_cpu and is_new_shape else 0.0
