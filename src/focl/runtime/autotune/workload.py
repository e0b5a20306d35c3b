"""Tuning one kernel at one class of sizes, among the user's own launches."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from time import perf_counter, perf_counter_ns
from typing import NamedTuple

from focl.profiling.capture import Trial, Tuning
from focl.profiling.records import Timing
from focl.runtime.autotune.families import Family
from focl.runtime.autotune.ledger import Finding, Ledger
from focl.runtime.autotune.pacing import Pacer
from focl.runtime.autotune.solitude import Solitude
from focl.runtime.autotune.workshop import Workshop
from focl.runtime.launch.site import Call, Plan, Site
from focl.source.variants import Assumptions
from focl.tuning.budget import Budget
from focl.tuning.policy import Policy, Progress, State, Step
from focl.tuning.setting import Setting
from focl.tuning.tiling import SizeClass

HISTORY_KEPT = 4096

# A timing does not show what a second enqueue costs the host.
_ENQUEUE_SECONDS = 3e-6
# This many launches that break the assumptions, each soon after the last, are a new workload.
_MISFITS = 4
_SOON = 100
# After this many new workloads, only what has held for all of them is assumed.
_FRESH_STARTS = 2


def seconds_of(timing: Timing, plan: Plan) -> float:
    """NaN for timestamps that cannot be true."""
    if not 0 < timing.start < timing.end:
        return math.nan
    return (timing.end - timing.start) * 1e-9 + (len(plan.steps) - 1) * _ENQUEUE_SECONDS


class _Sent(NamedTuple):
    """A timed launch, whose time is yet to come."""

    step: Step[Setting]
    state: State
    plan: Plan
    site: Site
    number: int


class Workload:
    """Times reach the policy scaled to the first launch's size. The device's lock guards all."""

    def __init__(self, call: Call, family: Family, size_class: SizeClass) -> None:
        self._kernel = kernel = call.site.kernel
        self.limits = limits = kernel.module.config.thresholds
        if kernel.context.target.is_cpu:
            limits = limits.for_cpu()
        self.family = family
        self._size_class = size_class
        self._items = call.site.items
        self._budget = Budget(limits, kernel.module.budgets)
        self._policy = Policy(family.plain, self._directions, limits, self._budget)
        self._workshop = self.workshop_for(family.observe(call))
        self._ledger = Ledger(kernel, family, size_class)
        self._pacer = Pacer()
        self._solitude = Solitude()
        self._history: deque[Trial] = deque(maxlen=HISTORY_KEPT)
        self._began = perf_counter_ns()
        self._launches = self._untimed_until = 0
        self._misfits = self._last_misfit = self._restarts = 0
        self._hints: list[Setting] = []
        self._stored_winner: Setting | None = None
        finding = self._ledger.read()
        self._is_notable = finding is not None
        if finding:
            self._resume(call, finding)

    def launch(self, call: Call) -> None:
        policy = self._policy
        self._pacer.hold(call.queue, self._launches, policy.lead, policy.seconds)
        self._workshop.examine(call)
        with call.queue.scheduler.lock:
            self._count(call.site, coming=1)
            self._solitude.queues.add(call.queue)
            if not self._workshop.holds_for(*call.values):
                self._note_misfit(call)
            if self._workshop.blames_constants and not policy.best.variant:
                self._restart(self._workshop.assumptions._replace(constants=()))
            if self._launches <= self._untimed_until or not call.queue.timed:
                plan = self._plan(call, policy.best) or self._workshop.plain_plan(call)
                call.submit(plan, max(self._untimed_until - self._launches, 0))
                return
            # While the device has work, the host's time is not missed.
            started, hidden = perf_counter(), policy.seconds if call.queue.busy else 0
            is_level = self._pacer.is_level
            self._launch_timed(call)
            if is_level and policy.state is State.ADAPT:
                self._budget.spend(max(perf_counter() - started - hidden, 0))

    def tuning(self) -> Tuning:
        policy = self._policy
        subject = (self._kernel.name, str(self._size_class))
        return Tuning(*subject, str(policy.best), policy.gain, tuple(self._history))

    def workshop_for(self, assumptions: Assumptions) -> Workshop:
        return Workshop(self._kernel, self.family, assumptions, self._budget)

    def note(self, timing: Timing, setting: Setting, state: str, seconds: float) -> None:
        at = (timing.called - self._began) * 1e-9
        self._history.append(Trial(at, str(setting), state, seconds))

    def install(self, workshop: Workshop, progress: Progress[Setting]) -> None:
        """Run the winner of a search from the next launch on, and remember it."""
        with self._kernel.context.lock:
            self._adopt(workshop, progress)
            self._kernel.context.timings.revoke()
        finding = Finding(progress, workshop.assumptions)
        self._ledger.write(finding, workshop.own_build(progress.best), wait=True)

    def _resume(self, call: Call, finding: Finding) -> None:
        best, assumptions = finding.progress.best, finding.assumptions
        if self.family.code(best) is None:
            assumptions &= self._workshop.assumptions
        workshop = self.workshop_for(assumptions)
        if workshop.holds_for(*call.values) and workshop.build(best, finding.binary):
            matched = finding.matched if assumptions == finding.assumptions else ()
            for setting in (best, *matched):
                workshop.trust(setting)
            self._adopt(workshop, finding.progress)
        else:
            self._hints = [best]

    def _adopt(self, workshop: Workshop, progress: Progress[Setting]) -> None:
        self._workshop = workshop
        self._policy.resume(progress._replace(seconds=progress.seconds * self._items))
        self._stored_winner = progress.best if progress.settled else None

    def _directions(self, best: Setting) -> Iterator[Sequence[Setting]]:
        yield self._hints
        yield from self.family.directions(best)

    def _count(self, site: Site, coming: int = 0) -> None:
        """Count the launches that a site has made on credit, and those about to be made."""
        made = site.launches + site.granted - site.credit
        counted = site.memo.get(Workload, 0)
        launches = max(made + coming - counted, coming)
        site.memo[Workload] = counted + launches
        self._launches += launches
        self._policy.count(launches)

    def _plan(self, call: Call, setting: Setting) -> Plan | None:
        return self._workshop.plan(call, setting) if self._workshop.vouches_for(setting) else None

    def _launch_timed(self, call: Call) -> None:
        prepare = partial(self._workshop.prepare, launch_seconds=self._policy.seconds)
        step = self._policy.step(prepare, paid_for=self._workshop.matched)
        self._untimed_until = self._launches + step.untimed
        try:
            if plan := self._plan(call, step.setting):
                sent = _Sent(step, self._policy.state, plan, call.site, self._launches)
                self._pacer.sent(sent.number)
                with self._solitude.on(call.queue):
                    call.submit(plan, step.untimed, partial(self._read, sent))
        except BaseException:
            self._pacer.arrived(self._launches)
            step.report(math.nan)
            raise
        if not plan:
            step.report(math.nan)
            call.submit(self._workshop.plain_plan(call))
        self._store_progress()

    def _read(self, sent: _Sent, timing: Timing) -> None:
        self._pacer.arrived(sent.number)
        seconds = seconds_of(timing, sent.plan)
        if not math.isnan(seconds):
            self.note(timing, sent.step.setting, sent.state.value, seconds)
        sent.step.report(seconds * self._items / sent.site.items)
        self._count(sent.site)  # The run may end before the site comes back.
        self._store_progress()

    def _note_misfit(self, call: Call) -> None:
        """Assume less from now on, or start afresh, unless this launch is a rare exception."""
        policy = self._policy
        known, seen = self._workshop.assumptions, self.family.observe(call)
        if not policy.best.variant and policy.state is not State.ADAPT:
            self._workshop = self.workshop_for(known & seen)
            return
        self._misfits = self._misfits + 1 if self._launches - self._last_misfit < _SOON else 1
        self._last_misfit = self._launches
        if self._misfits >= _MISFITS:
            self._misfits = 0
            self._restarts += 1
            fresh = self._restarts <= _FRESH_STARTS
            self._restart(seen if fresh else known & seen)

    def _restart(self, assumptions: Assumptions) -> None:
        self._workshop = self.workshop_for(assumptions)
        self._hints = [self._policy.best]
        self._policy.resume(Progress(self.family.plain, balance=self._budget.balance))

    def _store_progress(self) -> None:
        """Keep the store up to date with an unfinished search too, so that short runs add up."""
        policy, workshop = self._policy, self._workshop
        self._is_notable |= self._launches * policy.seconds >= self.limits.notable_seconds
        winner = policy.best if policy.state is State.RUN else None
        if not self._is_notable or (winner and winner == self._stored_winner):
            return
        self._stored_winner = winner
        progress = policy.progress._replace(seconds=policy.seconds / self._items)
        if workshop.inconclusive:
            progress = progress._replace(settled=False, verdicts=())
        self._ledger.write(
            Finding(progress, workshop.assumptions, workshop.matched),
            workshop.own_build(policy.best),
        )
