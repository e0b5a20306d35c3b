"""Tuning one kernel at one class of sizes, among the user's own launches."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSet, Sequence
from functools import partial
from time import perf_counter, perf_counter_ns
from typing import NamedTuple

from focl.compiler.interface import Conditions
from focl.errors import Error
from focl.profiling.records import STILL_SEARCHING, Timing, Trial, Tuning
from focl.tuning.budget import Budget
from focl.tuning.pacing import Pacer
from focl.tuning.policy import Policy, Progress, Readiness, State, Step
from focl.tuning.precedents import Precedents
from focl.tuning.protocol import Counter, Launch, Plan, Reader, Subject
from focl.tuning.search_spaces import SearchSpace
from focl.tuning.setting import Setting
from focl.tuning.store import Choice, Entry, TuningCache, Winner
from focl.tuning.tiling import SizeClass
from focl.tuning.variants import VariantCache

HISTORY_KEPT = 4096

# A timing does not show what a second enqueue costs the host.
_ENQUEUE_SECONDS = 3e-6
# This many launches that break the assumptions, each soon after the last, are a new workload.
_MISFITS = 4
_SOON = 100
# While launches cannot be timed, the tuner is asked again after this long.
_BLIND_SECONDS = 0.002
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
    counter: Counter
    items: int
    number: int


class Workload:
    """Times reach the policy scaled to the first launch's size. The subject's lock guards all.

    Make it without that lock, as it may build and compare a stored winner.
    """

    def __init__(
        self,
        subject: Subject,
        launch: Launch,
        space: SearchSpace,
        name: str,
        budgets: MutableSet[Budget],
        neighbours: Callable[[], Iterable[Setting]],
    ) -> None:
        """`neighbours` gives the kernel's winners at other sizes."""
        self._neighbours = neighbours
        self._precedents = subject.shared(Precedents)
        self.subject = subject
        self.space = space
        limits = subject.config.thresholds
        self.limits = limits.for_cpu() if subject.target.is_cpu else limits
        self._sizes = str(SizeClass.of(launch.offset, launch.size))
        self._layout = launch.layout
        self._items = math.prod(launch.size)
        self._budget = Budget(self.limits, budgets)
        self._policy = Policy(space.plain, self._directions, self.limits, self._budget)
        self._variants = self.variants_for(space.observe(launch))
        self._cache, self._name = TuningCache(subject.config.cache_dir), name
        self._pacer = Pacer(subject.timings)
        self._history: deque[Trial] = deque(maxlen=HISTORY_KEPT)
        self._began = perf_counter_ns()
        self._launches = self._untimed_until = 0
        self._misfits = self._last_misfit = self._restarts = 0
        self._hints: list[Setting] = []
        self._stored_winner: Setting | None = None
        self._kept: object = None
        entry = self._cache.get(name)
        self._is_notable = entry is not None
        if entry and entry.winner.seconds_per_item:
            self._resume(launch, entry)

    def launch(self, launch: Launch) -> None:
        policy = self._policy
        self._pacer.hold(launch, self._launches, policy.lead, policy.seconds)
        self._variants.examine_pending(launch)
        with self.subject.lock:
            self.count(launch.counter.take_count())
            if not launch.meets(self._variants.assumptions):
                self._note_misfit(launch)
            if self._launches < self._untimed_until or not (launch.is_timed and launch.can_wait):
                repeats = self._untimed_until - self._launches - 1
                if repeats < 0:
                    repeats = int(_BLIND_SECONDS / max(policy.seconds, _BLIND_SECONDS / _SOON))
                plan = self._variants.plan(launch, policy.best)
                if not (plan and self._is_accepted(launch, policy.best, plan, repeats)):
                    launch.enqueue(self.space.plain_plan(launch), repeats)
                return
            # While the device has work, the host's time is not missed.
            started, hidden = perf_counter(), policy.seconds if launch.is_busy else 0
            is_level = self._pacer.is_level
            self._launch_timed(launch)
            if is_level and policy.state is State.ADAPT:
                self._budget.spend(max(perf_counter() - started - hidden, 0))

    @property
    def best(self) -> Setting:
        return self._policy.best

    def tuning(self) -> Tuning:
        policy = self._policy
        subject = (self.subject.name, self._sizes, str(policy.best))
        return Tuning(*subject, policy.gain, tuple(self._history), self._reason())

    def _reason(self) -> str:
        policy = self._policy
        if limit := self.space.limit or self._variants.validator.doubt:
            return f"it is not rewritten, because {limit}"
        if policy.state is not State.RUN:
            return STILL_SEARCHING
        if policy.best != self.space.plain:
            return ""
        is_quick = policy.seconds < self.limits.launch_bound
        return "it takes less time than launching it does" if is_quick else "no setting was faster"

    def variants_for(self, assumptions: Conditions) -> VariantCache:
        return VariantCache(self.subject, self.space, self._layout, assumptions, self._budget)

    def note(self, timing: Timing, setting: Setting, state: str, seconds: float) -> None:
        at = (timing.called - self._began) * 1e-9
        self._history.append(Trial(at, str(setting), state, seconds))

    def install(self, variants: VariantCache, progress: Progress[Setting], items: int) -> None:
        """Run the winner of a search on `items` from the next launch on, and remember it."""
        with self.subject.lock:
            self._adopt(variants, progress._replace(seconds=progress.seconds / items))
            self.subject.timings.revoke()
            self._stored_winner, self._is_notable = None, True
            self._store_progress()

    def _resume(self, launch: Launch, entry: Entry) -> None:
        winner, choice = entry.winner, entry.winner.choice
        best, assumptions = choice.setting, choice.assumptions
        if not self.space.allows(best, assumptions):
            return
        if self.space.code(best) is None:
            assumptions &= self._variants.assumptions
        self._hints = [best]
        if not launch.meets(assumptions):
            return
        variants = self.variants_for(assumptions)
        progress = Progress(best, winner.gain, winner.seconds_per_item, winner.settled)
        if entry.build_key == self.subject.build_key:
            for setting in (best, *(choice.matched if assumptions == choice.assumptions else ())):
                variants.trust(setting)
            effort = (choice.launches, choice.balance, choice.verdicts, choice.evidence)
            progress = Progress(*progress[:4], *effort)
        elif not launch.can_wait:
            return
        if variants.prepare_now(launch, best) is Readiness.READY:
            self._adopt(variants, progress)
            if entry.build_key != self.subject.build_key:
                self._stored_winner = None
                self._store_progress()

    def _adopt(self, variants: VariantCache, progress: Progress[Setting]) -> None:
        """The time in `progress` is that of one item."""
        self._variants = variants
        self._policy.resume(progress._replace(seconds=progress.seconds * self._items))
        self._stored_winner = progress.best if progress.settled else None

    def _directions(self, best: Setting) -> Iterator[Sequence[Setting]]:
        yield self._hints
        if best == self.space.plain:
            others = [*self._neighbours(), *self._precedents.of(self.space.likeness)]
            yield from ([each] for each in others if self.space.allows(each, Conditions()))
        yield from self.space.directions(best)

    def count(self, launches: int) -> None:
        self._launches += launches
        self._policy.count(launches)

    def _launch_timed(self, launch: Launch) -> None:
        variants, policy = self._variants, self._policy
        prepare = partial(variants.prepare, launch_seconds=policy.seconds)
        step = policy.step(prepare, paid_for=tuple(variants.matched.values()))
        if policy.state is State.WARM_UP and policy.seconds > self.limits.launch_bound:
            self.subject.expect_builds()
        self._untimed_until = self._launches + 1 + step.untimed
        is_sent = False
        try:
            if plan := variants.plan(launch, step.setting):
                items = math.prod(launch.size)
                sent = _Sent(step, policy.state, plan, launch.counter, items, self._launches + 1)
                self._pacer.sent(sent.number)
                reader = partial(self._read, sent)
                is_sent = self._is_accepted(launch, step.setting, plan, step.untimed, reader)
        finally:
            if not is_sent:
                self._pacer.arrived(self._launches + 1)
                step.report(math.nan)
        if not is_sent:
            launch.enqueue(self.space.plain_plan(launch))
        self._store_progress()

    def _is_accepted(
        self,
        launch: Launch,
        setting: Setting,
        plan: Plan,
        repeats: int,
        reader: Reader | None = None,
    ) -> bool:
        """Enqueue a setting, or drop it: only a launch shows what a driver accepts."""
        try:
            launch.enqueue(plan, repeats, reader, alone=reader is not None)
        except Error as error:
            if setting == self.space.plain or len(plan.steps) > 1:  # One of several may have run.
                raise
            self._variants.drop(setting, error)
            return False
        return True

    def _read(self, sent: _Sent, timing: Timing) -> None:
        self._pacer.arrived(sent.number)
        seconds = seconds_of(timing, sent.plan)
        if not math.isnan(seconds):
            self.note(timing, sent.step.setting, sent.state.value, seconds)
        sent.step.report(seconds * self._items / sent.items)
        self.count(sent.counter.take_count())  # The run may end before the next launch asks.
        self._store_progress()

    def _note_misfit(self, launch: Launch) -> None:
        """Assume less from now on, or start afresh, unless this launch is a rare exception."""
        policy = self._policy
        known, seen = self._variants.assumptions, self.space.observe(launch)
        if self.space.claim(policy.best) is None and policy.state is not State.ADAPT:
            self._variants = self.variants_for(known & seen)
            return
        self._misfits = self._misfits + 1 if self._launches - self._last_misfit < _SOON else 1
        self._last_misfit = self._launches
        if self._misfits >= _MISFITS:
            self._misfits = 0
            self._restarts += 1
            self._variants = self.variants_for(
                seen if self._restarts <= _FRESH_STARTS else known & seen
            )
            self._hints = [policy.best]
            policy.resume(Progress(self.space.plain, balance=self._budget.balance))

    def _store_progress(self) -> None:
        """Keep the store up to date with an unfinished search too, so that short runs add up."""
        policy, variants = self._policy, self._variants
        self._is_notable |= self._launches * policy.seconds >= self.limits.notable_seconds
        winner = policy.best if policy.state is State.RUN else None
        if not self._is_notable or (winner and winner == self._stored_winner):
            return
        self._stored_winner = winner
        progress = policy.progress
        if variants.inconclusive:
            progress = progress._replace(settled=False, verdicts=())
        if (built := variants.built(policy.best)) and built is not self._kept:
            self._kept = built
            if self.space.likeness and policy.best.variant:
                self._precedents.add(self.space.likeness, policy.best)
            built.keep(True)
        effort = (progress.launches, progress.balance, progress.verdicts, progress.evidence)
        choice = Choice(
            policy.best, variants.assumptions, tuple(variants.matched.values()), *effort
        )
        subject = (self.subject.name, self.subject.info.name, self._sizes, str(policy.best))
        figures = (policy.gain, policy.seconds / self._items, progress.settled)
        self._cache.put(
            self._name, Entry(Winner(*subject, *figures, choice), self.subject.build_key)
        )
