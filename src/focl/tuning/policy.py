"""The adaptive policy: which setting each launch of one workload uses.

It knows no device and no clock. Each step carries the function that takes its own time, so a
time is credited to the launch that it belongs to, however late it arrives.
"""

import random
import statistics
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum, StrEnum, auto
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from focl.config.thresholds import Thresholds
from focl.tuning.budget import Budget
from focl.tuning.setting import Verdict
from focl.tuning.trials import ROUND_LENGTH, Evidence, Round, Trial

S = TypeVar("S", bound=Hashable)

Directions = Callable[[S], Iterable[Sequence[S]]]
"""From a setting, the runs of settings that lead away from it, the most promising run first."""

_FIRST_LEAD = 64
_SAMPLES = 5
# Timing a launch costs the host as much as several launches do.
_SPARSER = 16
_SAMPLE_SECONDS = 0.1
_LISTING_SECONDS = 0.005


class State(StrEnum):
    WARM_UP = "warm-up"
    ADAPT = "adapt"
    RUN = "run"


class Readiness(Enum):
    READY = auto()
    PENDING = auto()
    SAVING = auto()
    """It is not ready either, and less promising settings must not spend the budget meanwhile."""
    DROPPED = auto()


class Step(NamedTuple, Generic[S]):
    """One timed launch, and how many untimed ones of the same setting may follow it."""

    setting: S
    report: Callable[[float], None]
    untimed: int = 0


class Progress(NamedTuple, Generic[S]):
    """Where a search stands, for another run to go on from."""

    best: S
    gain: float = 1.0
    seconds: float = 0.0
    """The time of one launch of the best setting, or 0 if it is not known."""
    settled: bool = False
    launches: int = 0
    balance: float = 0.0
    verdicts: tuple[tuple[S, Verdict], ...] = ()
    evidence: tuple[tuple[S, Evidence], ...] = ()


class Policy(Generic[S]):
    """Climbs from `plain` towards the fastest setting, by trials among the user's own launches."""

    def __init__(
        self, plain: S, directions: Directions[S], limits: Thresholds, budget: Budget
    ) -> None:
        self.state = State.WARM_UP
        self.best = plain
        self.gain = 1.0
        self.seconds = 0.0
        """The recent time of one launch of the best setting, or 0 until one is known."""
        self._rounds = 0
        self._saving = False
        self._plain = plain
        self._directions = directions
        self._limits = limits
        self._budget = budget
        self._random = random.Random(0)
        self._launches = self._unpaid = 0
        self._settled_seconds = 0.0
        self._recent: deque[float] = deque(maxlen=_SAMPLES)
        self._planned: deque[Step[S]] = deque()
        self._verdicts: dict[S, Verdict] = {}
        self._trials: dict[S, Trial] = {}
        self._runs: list[Sequence[S]] | None = None

    @property
    def lead(self) -> float:
        """How many launches the host may be ahead before it should wait for a time."""
        if self.state is State.RUN or self._limits.lead_seconds == float("inf"):
            return float("inf")
        if not self.seconds:
            return _FIRST_LEAD
        return max(ROUND_LENGTH, self._limits.lead_seconds / self.seconds)

    @property
    def progress(self) -> Progress[S]:
        figures = (self.best, self.gain, self.seconds, self.state is State.RUN)
        effort = (self._launches, self._budget.balance, tuple(self._verdicts.items()))
        trials = [(each, trial.evidence) for each, trial in self._trials.items() if trial.ratios]
        return Progress(*figures, *effort, tuple(trials))

    def resume(self, progress: Progress[S]) -> None:
        """Forget all else, and go on from there."""
        self._switch(progress.best, progress.gain)
        self.state = State.RUN if progress.settled else State.WARM_UP
        self.seconds = self._settled_seconds = progress.seconds
        self._recent.clear()
        self._launches = progress.launches
        self._budget.balance = progress.balance
        self._verdicts = dict(progress.verdicts)
        self._trials = {each: self._trial(each, rounds) for each, rounds in progress.evidence}

    def _trial(self, setting: S, evidence: Evidence = ()) -> Trial:
        # The plain setting's trial gives the stored gain, so one slow launch must not end it.
        return Trial(self._limits, evidence, self._limits.rounds if setting == self._plain else 1)

    def count(self, launches: int) -> None:
        self._launches += launches
        self._unpaid += launches
        if self.seconds:
            self._budget.earn(self._unpaid * self.seconds, self.gain)
            self._unpaid = 0

    def step(self, prepare: Callable[[S], Readiness], paid_for: Iterable[S] = ()) -> Step[S]:
        """What the next launch does. `prepare` is asked about a setting before each round.

        Settings that were dear to prepare get their trial even if that has used up the budget.
        """
        if self.state is State.WARM_UP:
            self._end_warm_up()
        self._saving = self.state is State.ADAPT
        if self.state is State.ADAPT and not self._planned:
            owed = [each for each in paid_for if each != self.best and each not in self._verdicts]
            if owed or self._budget.affords(self._entry_price):
                self._plan_round(prepare, owed)
        if self._planned:
            return self._planned.popleft()
        return Step(self.best, partial(self._sample, self.best), self._gap())

    @property
    def _entry_price(self) -> float:
        """Each run pays to list its candidates, which is wasted unless it can then try one."""
        has_begun = self._runs is not None or self._rounds
        return 0.0 if has_begun else _LISTING_SECONDS + (ROUND_LENGTH - 1) * self.seconds

    def _end_warm_up(self) -> None:
        # A first launch may be slow for reasons of its own.
        known = len(self._recent) >= 2 or self._settled_seconds
        if self._launches < self._limits.warm_up_launches or not known:
            return
        if self.seconds < self._limits.launch_bound:
            self._settle()
        elif self._launches * self.seconds >= self._limits.warm_up_seconds:
            self.state = State.ADAPT

    def _gap(self) -> int:
        """The launches to leave untimed. It varies, so as not to lock onto a periodic workload."""
        most = min(self._limits.sample_every, self.lead if self._saving else self.lead / 3)
        if not self.seconds:
            most = min(most, 2 * self._launches)
        else:
            seconds = max([self.seconds, *self._recent])
            if self.state is State.RUN and seconds < self._limits.launch_bound:
                most *= _SPARSER
            most = min(most, _SAMPLE_SECONDS / seconds)
        return int(most * self._random.uniform(0.5, 1))

    def _plan_round(self, prepare: Callable[[S], Readiness], owed: Sequence[S]) -> None:
        waiting = False
        for setting in owed or self._candidates():
            trial = self._trials.setdefault(setting, self._trial(setting))
            is_due = trial.wants_round and (bool(owed) or self._budget.affords())
            readiness = prepare(setting) if is_due else Readiness.PENDING
            if readiness is Readiness.READY:
                self._start_round(setting, trial)
                return
            if readiness is Readiness.SAVING:
                return
            self._saving &= not is_due
            if readiness is Readiness.DROPPED:
                self._verdicts[setting] = Verdict.LOST
            waiting = True
        if not waiting:
            self._settle()

    def _candidates(self) -> Iterator[S]:
        """The next setting in each open direction."""
        if self._runs is None:
            self._runs = list(self._directions(self.best))
        heads = [head for run in self._runs if (head := self._head(run)) is not None]
        yield from heads
        # A chain of small wins could be noise, so the winner meets the plain launch at the end.
        if not heads and self._head([self._plain]) is not None:
            yield self._plain

    def _head(self, run: Sequence[S]) -> S | None:
        for setting in run:
            verdict = Verdict.TIED if setting == self.best else self._verdicts.get(setting)
            if verdict is not Verdict.TIED:
                return None if verdict else setting
        return None

    def _start_round(self, setting: S, trial: Trial) -> None:
        trial.in_flight += 1
        started = Round(trial_place=self._random.choice((1, 2)))
        for place in range(ROUND_LENGTH):
            used = setting if place == started.trial_place else self.best
            # A pause keeps the rounds from falling into step with a periodic workload.
            pause = self._random.randrange(3) if place == ROUND_LENGTH - 1 else 0
            report = partial(self._report, setting, trial, started, place)
            self._planned.append(Step(used, report, pause))

    def _report(self, setting: S, trial: Trial, of: Round, place: int, seconds: float) -> None:
        of.times[place] = seconds
        if place == of.trial_place and seconds > self.seconds:
            self._budget.spend(seconds - self.seconds)
        # A trial that is no longer listed was against an earlier reference.
        if not of.complete or self._trials.get(setting) is not trial:
            return
        trial.in_flight -= 1
        self._rounds += 1
        trial.add(of)
        self._sample(self.best, of.times[0])
        if verdict := trial.verdict():
            self._decide(setting, trial, verdict)

    def _decide(self, setting: S, trial: Trial, verdict: Verdict) -> None:
        if verdict is Verdict.WON:
            self._verdicts[self.best] = Verdict.TIED
            self._verdicts.pop(self._plain, None)
            self._recent.clear()
            self.seconds *= trial.ratio
            self._switch(setting, 1.0 if setting == self._plain else self.gain / trial.ratio)
            return
        self._verdicts[setting] = verdict
        del self._trials[setting]
        if setting == self._plain and len(trial.ratios) >= self._limits.rounds:
            self.gain = trial.ratio

    def _switch(self, setting: S, gain: float) -> None:
        self.best, self.gain = setting, gain
        self._runs = None
        self._trials.clear()
        self._planned.clear()

    def _settle(self) -> None:
        self.state = State.RUN
        self._settled_seconds = self.seconds

    def _sample(self, setting: S, seconds: float) -> None:
        if setting != self.best or not seconds > 0:
            return
        self._recent.append(seconds)
        self.seconds = statistics.median_low(self._recent)
        if self.state is State.RUN and len(self._recent) == _SAMPLES and self._changed():
            self.resume(Progress(self.best, self.gain, balance=self._budget.balance))

    def _changed(self) -> bool:
        factor = 1 + self._limits.change
        slower = min(self._recent) > max(self._settled_seconds * factor, self._limits.launch_bound)
        return slower or max(self._recent) * factor < self._settled_seconds
