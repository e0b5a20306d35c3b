"""Which short launches are gathered into batches.

A kernel's launches join a batch once three things are measured: that they are short, that the batch
gives their bits, and that batches with them take less time than the launches would one by one.
"""

import logging
import math
import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from time import perf_counter
from typing import Any

from focl.compiler.interface import RefusalError
from focl.errors import Error
from focl.ndrange import Layout
from focl.profiling.records import Timing
from focl.tuning.protocol import Batch, Launch, Subject
from focl.tuning.validator import Outcome, Validator

_log = logging.getLogger("focl.tuning")

_MOST_MEMBERS = 12
_TIMINGS = 4
# An event makes a launch take the host about twice as long.
_TIMED_LAUNCH = 2
# A batch costs about as much as this many launches before its first step, so runs must be longer.
_OVERHEAD = 3
_SHORTEST_RUN = 4
# Timing a launch makes it look longer than it is, so a batch has to win by more than that.
_CLEAR_WIN = 0.9
_SAMPLES = 3
# On a CPU, the tuner's own builds slow several batches in a row.
_SAMPLES_AFTER_A_WIN = 12
_SAMPLE_EVERY = 32
_SOON = 16
# Kernels belong together if each is launched within this many seconds.
_ROLL_CALL = 0.02
_FIRST_PAUSE = 0.5
_LONGEST_WAIT = 1.0


class Batching:
    """Forms the batches of one device. The subjects' lock guards it, and all that it refers to."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[Member] = weakref.WeakSet()
        self._credit = 0.0
        """The time spent on short launches that no batch could take."""
        self._price = 1.0
        self.enqueue_seconds = math.inf
        """The least that a launch has taken the host."""
        self._called_at: float | None = None
        self._is_building = False
        self._has_looked: set[tuple[str, ...]] = set()

    def consider(self, member: "Member", seconds: float) -> None:
        """Note that a kernel which is in no batch has spent this long on short launches."""
        self._credit += seconds
        limits, now = member.subject.config.thresholds, perf_counter()
        if self._is_building or self._credit < limits.notable_seconds / 4:
            return
        if self._called_at is None or now - self._called_at > 20 * _ROLL_CALL:
            self._called_at = now
            member.subject.timings.revoke()  # Each kernel that is in use now shows itself.
            return
        roll = [
            each
            for each in self.members
            if each.seen_at >= self._called_at and each.goes_with(member)
        ]
        roll = sorted(roll, key=lambda each: (each.subject.name, each.subject.build_key))
        if now - self._called_at < _ROLL_CALL * bool(limits.warm_up_seconds) or member not in roll:
            return
        roll, subjects = roll[:_MOST_MEMBERS], [each.subject for each in roll[:_MOST_MEMBERS]]
        names = tuple(each.name + each.build_key for each in subjects)
        is_new, is_paid = (
            names not in self._has_looked,
            self._credit >= self._price * limits.warm_up_seconds,
        )
        self._has_looked.add(names)
        if is_paid or (is_new and member.subject.has_batch(subjects)):
            self._is_building = member.subject.builds.offer(partial(self._build, roll))

    def _build(self, roll: list["Member"]) -> None:
        subject, batch = roll[0].subject, None
        try:
            ready = [each for each in roll if each.prepare()]
            if ready:
                batch = subject.build_batch([each.subject for each in ready])
        except (RefusalError, Error) as error:
            _log.debug("no batch of %s: %s", [each.subject.name for each in roll], error)
        finally:
            with subject.lock:
                self._is_building, self._credit, self._called_at = False, 0.0, None
                self._price = 1.0 if batch else 4 * self._price
                if batch:
                    troupe = _Troupe(batch, len(ready))
                    for place, each in enumerate(ready):
                        each.offer(troupe, place)
                    subject.timings.revoke()


class _Troupe:
    """A batch kernel, which its members take up together: half a loop would gain nothing."""

    def __init__(self, batch: Batch, members: int) -> None:
        self.batch = batch
        self.unexamined = members
        self._deadline = perf_counter() + 25 * _ROLL_CALL

    @property
    def is_ready(self) -> bool:
        return not self.unexamined or perf_counter() > self._deadline


class Member:
    """One kernel's part in batches."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.seen_at = 0.0
        self.is_refused = False
        self._batching: Batching = subject.shared(Batching)
        self._batching.members.add(self)
        limits = subject.config.thresholds
        self._bound = (limits.for_cpu() if subject.target.is_cpu else limits).launch_bound
        self._validator = Validator(subject, 0.0, needs_evidence=True)
        self._classes: dict[Hashable, _Class] = {}
        self._queue: object = None
        self._offered: tuple[_Troupe, int] | None = None
        self._is_examined = False
        self._place: tuple[Batch, int] | None = None
        self._counts = 0, 0

    def goes_with(self, other: "Member") -> bool:
        alike = self._queue == other._queue and self.subject.options == other.subject.options
        return alike and not self.is_refused

    def prepare(self) -> bool:
        try:
            self._validator.prepare(Layout())
        except (RefusalError, Error):
            self.is_refused = True
        return not self.is_refused

    def offer(self, troupe: _Troupe, place: int) -> None:
        self._offered, self._is_examined = (troupe, place), False

    def gain(self, key: Hashable) -> float | None:
        """That of a class of launches, if it runs in batches."""
        known = self._classes.get(key)
        return known.gain if known and self._place and not self.is_refused else None

    def launch(
        self, launch: Launch, key: Hashable, launches: int, enqueue: Callable[[], None]
    ) -> None:
        """`enqueue` makes this launch as usual. The kernel has had `launches` so far."""
        if self._offered and not self._is_examined and launch.can_wait:
            launch.for_comparison(partial(self._examine, *self._offered))
        with self.subject.lock:
            known = self._classes.get(key) or self._new_class(launch, key)
            if is_unknown := known.wants_plain_time:
                launch.also_read(known.read)
                self.subject.timings.deliver()
        enqueue()
        with self.subject.lock:
            (before, cuts_before), self._counts = self._counts, (launches, launch.interruptions)
            is_a_run = launches - before >= _SHORTEST_RUN * (launch.interruptions - cuts_before)
            if self._offered and self._is_examined and self._offered[0].is_ready:
                self._place, self._offered = (self._offered[0].batch, self._offered[1]), None
            if is_unknown or self._offered:
                launch.repeat_at_most(_SOON)
            if known.on_device > self._bound or self.is_refused:
                return
            self.seen_at, self._queue = perf_counter(), launch.queue_key
            if self._place and perf_counter() >= known.paused_until:
                launch.gather(*self._place, known)
                if known.gain is None:
                    launch.repeat_at_most(8 * _SOON)
            elif not (self._place or self._offered) and is_a_run:
                self._batching.consider(self, (launches - before) * known.plain)

    def _new_class(self, launch: Launch, key: Hashable) -> "_Class":
        """A smaller launch is no longer than a larger one, so it need not be timed."""
        items = launch.items
        larger = [each.on_device for each in self._classes.values() if each.items >= items]
        known = self._classes[key] = _Class(items, self._batching, self.subject.timings.revoke)
        if (least := min(larger, default=math.inf)) <= self._bound:
            known.on_device, known.plain_timings = least, _TIMINGS
        return known

    def _examine(self, troupe: _Troupe, place: int, launch: Launch) -> None:
        try:
            if (step := launch.as_step(troupe.batch, place)) is None:
                return
            launch.wait(_LONGEST_WAIT)
            outcome = self._validator.check(launch, launch.written_plan(), [step])
        except Error as error:
            _log.debug("%s joins no batch: %s", self.subject.name, error)
            outcome = Outcome.UNSURE
        _log.debug("%s as a step: %s %s", self.subject.name, outcome.name, self._validator.doubt)
        with self.subject.lock:
            troupe.unexamined -= 1
            self._is_examined = True
            if outcome is not Outcome.MATCHED:
                self.is_refused, self._offered, self._place = True, None, None
            self.subject.timings.revoke()


class _Class:
    """A kernel's launches of one class of sizes: what one costs alone, and in a batch."""

    def __init__(self, items: int, batching: Batching, revoke: Callable[[], None]) -> None:
        self.items = items
        self._revoke = revoke
        self.on_device = math.inf
        self._batching = batching
        self.plain_timings = 0
        self.gain: float | None = None
        self.paused_until = 0.0
        self._pause = _FIRST_PAUSE
        self._ratios: list[float] = []
        self._batches = 0

    @property
    def plain(self) -> float:
        """What one launch adds to a run of them."""
        return max(self.on_device, self._batching.enqueue_seconds)

    @property
    def wants_plain_time(self) -> bool:
        return self.plain_timings < _TIMINGS

    def read(self, timing: Timing) -> None:
        self.plain_timings += 1
        if 0 < timing.start < timing.end:
            self.on_device = min((timing.end - timing.start) * 1e-9, self.on_device)
            on_host = (timing.returned - timing.called) * 1e-9 / _TIMED_LAUNCH
            self._batching.enqueue_seconds = min(on_host, self._batching.enqueue_seconds)

    @property
    def wants_time(self) -> bool:
        self._batches += 1
        return self.gain is None or bool(self._ratios) or not self._batches % _SAMPLE_EVERY

    def timed(self, seconds: float, steps: "Counter[Any]") -> None:
        one_by_one = sum(each.plain * count for each, count in steps.items())
        ratio = (seconds + _OVERHEAD * min(each.plain for each in steps)) / one_by_one
        # The last batch of a run may be short by chance, so only several losses in a row count.
        if ratio < _CLEAR_WIN:
            self.gain, self._ratios = 1 / ratio, []
            self._pause = max(self._pause / 2, _FIRST_PAUSE)
        elif perf_counter() >= self.paused_until:
            self._ratios.append(ratio)
            if len(self._ratios) >= (_SAMPLES_AFTER_A_WIN if self.gain else _SAMPLES):
                self.gain, self._ratios = None, []
                self.paused_until = perf_counter() + self._pause
                self._pause *= 8
                self._revoke()
