"""A kernel's tuner, which hands each launch to the workload that it belongs to.

The search is loaded only when there is work for it: a short script should not pay for the import.
"""

import importlib
import threading
from collections.abc import Callable, Iterator, MutableSet
from functools import partial
from typing import TYPE_CHECKING

from focl import background
from focl.compiler.interface import RefusalError
from focl.errors import ArgumentError, CompileError
from focl.ndrange import Layout, Shape
from focl.profiling.records import Tuning
from focl.tuning.budget import Budget
from focl.tuning.first_plans import FirstPlans
from focl.tuning.freedom import Freedom, freedom_of
from focl.tuning.protocol import Launch, Subject
from focl.tuning.setting import Setting
from focl.tuning.store import TuningCache, name_of
from focl.tuning.tiling import SizeClass
from focl.tuning.watch import Watch

if TYPE_CHECKING:
    from focl.tuning.batching import Member
    from focl.tuning.space import Space
    from focl.tuning.workload import Workload

_WORKLOADS_KEPT = 64
_BEFORE_BATCHING = 200
_WHILE_LOADING = 16
_TOO_SHORT = "it has not run for long enough"

_Key = tuple[SizeClass, Layout, Shape | None]
"""The last is the work-group that the launch was written with."""

_loaded, _loader = threading.Event(), background.Turnstile()


class Tuner:
    def __init__(self, subject: Subject, budgets: MutableSet[Budget], obstacle: str = "") -> None:
        """With an `obstacle`, the kernel is never tuned. `budgets` are those of its program."""
        self._subject = subject
        self._budgets = budgets
        self._obstacle = obstacle or ("" if subject.config.tune else "tuning is turned off")
        self._first_plans = FirstPlans(subject)
        self._watch: Watch | None = Watch(
            subject.timings, subject.config.thresholds.notable_seconds
        )
        self._earlier_launches = 0
        facts = subject.facts
        fits_the_device = not (facts.observes and subject.target.is_cpu)
        self._may_batch = (
            subject.can_batch and fits_the_device and not (self._obstacle or facts.incomparable)
        )
        self._member: Member | None = None
        self._space: Space | None = None
        self._workloads: dict[_Key, Workload] = {}
        self._reports: dict[tuple[_Key, str], Callable[[], Tuning]] = {}
        self._unstored: set[_Key] = set()
        self._starting = threading.Lock()

    def launch(self, launch: Launch) -> None:
        key, subject = _key_of(launch), self._subject
        if (
            self._may_batch
            and subject.launches >= _BEFORE_BATCHING
            and not self._space
            and launch.can_batch
            and _search_is_loaded()
        ):
            from focl.tuning.batching import Member

            self._member = self._member or Member(subject)
            self._member.launch(launch, key, subject.launches, partial(self._launch, launch, key))
        else:
            self._launch(launch, key)

    def _launch(self, launch: Launch, key: _Key) -> None:
        if reason := self._reason(launch):
            self._publish(key, reason)
            launch.enqueue_as_written(*self.untuned_geometry(launch))
            return
        watch = self._watch if self._watch and not self._is_stored(key) else None
        if watch and watch.launch(launch, self._first_plans.plan(launch)):
            self._publish(key)
        elif watch and self._subject.config.thresholds.warm_up_seconds and not _search_is_loaded():
            launch.enqueue(self._first_plans.plan(launch), _WHILE_LOADING)
        else:
            self._workload(launch, key).launch(launch)

    def skip_watch(self, launches: int) -> None:
        """For a kernel that has proved itself elsewhere, in this many launches."""
        self._watch, self._earlier_launches = None, launches

    def untuned_geometry(self, launch: Launch) -> tuple[Shape | None, Shape | None]:
        """Launches without `local=` get a space's first setting even so, as they rely on it."""
        if not self._space or launch.has_local:
            return None, None
        first = self._space.first()
        return self._space.launch_size(launch.size, first), first.local

    def tune(self, launch: Launch) -> Tuning:
        from focl.tuning.search import search

        if not all(launch.size):
            return Tuning(self._subject.name, "0", str(Setting()), None, (), "the launch is empty")
        key = _key_of(launch)
        if reason := self._reason(launch) or self._unrehearsable:
            self._publish(key, reason)
            return self._untuned(key, reason)
        if not launch.can_wait:
            raise ArgumentError(
                f"{self._subject.name}: tune has to wait. Complete all user events first."
            )
        workload = self._workload(launch, key)
        search(workload, launch)
        background.writes.run_all()
        with self._subject.lock:
            return workload.tuning()

    def tune_over(self, space: "Space") -> None:
        if self._unrehearsable:
            raise ArgumentError(
                f"{self._subject.name} cannot run on scratch copies, as {self._unrehearsable}."
            )
        with self._subject.lock:
            self._subject.timings.revoke()
            self._space, self._watch = space, None
            self._workloads.clear()

    def tunings(self) -> list[Tuning]:
        with self._subject.lock:
            self._subject.timings.deliver()
            return [report() for report in self._reports.values()]

    @property
    def _unrehearsable(self) -> str:
        facts = self._subject.facts
        may_print = not facts.understood and "printf" in self._subject.text
        escapes = ("calls printf",) if may_print else facts.escapes
        return f"it {', '.join(escapes)}" if escapes else ""

    def _reason(self, launch: Launch) -> str:
        """Why this launch is not tuned, if it is not."""
        subject = self._subject
        if self._obstacle:
            return self._obstacle
        freedom, why = freedom_of(subject.facts, subject.target)
        if self._stays_in_place(launch):
            obstacles = subject.facts.incomparable
            if obstacles or self._space or not launch.local:
                return why or "it is launched with local="
        elif freedom is Freedom.NONE and not self._space:
            return why
        try:
            subject.as_written(launch.layout)
        except (RefusalError, CompileError) as error:
            return f"it cannot be given a view at an odd offset: {error}"
        return ""

    def _stays_in_place(self, launch: Launch) -> bool:
        return launch.has_local or (bool(self._subject.facts.observes) and not self._space)

    def _untuned(self, key: _Key, reason: str) -> Tuning:
        return Tuning(self._subject.name, str(key[0]), str(Setting()), None, (), reason)

    def _report(self, key: _Key, reason: str) -> Tuning:
        workload = None if reason else self._workloads.get(key)
        tuning = workload.tuning() if workload else self._untuned(key, reason or _TOO_SHORT)
        if gain := self._member and self._member.gain(key):
            return tuning._replace(variant="in batches", gain=gain, reason="")
        return tuning

    def _winners_near(self, key: _Key) -> Iterator[Setting]:
        """Of this run's classes of sizes, and of the stored ones twice or half as large."""
        bits = key[0].bits
        others = [each for each in self._workloads if each[1:] == key[1:] and each != key]
        for other in sorted(others, key=lambda each: abs(sum(each[0].bits) - sum(bits)))[:2]:
            yield self._workloads[other].best
        cache = TuningCache(self._subject.config.cache_dir)
        for step in (1, -1):
            near = key[0]._replace(bits=tuple(each + step for each in bits))
            if entry := cache.get(self._name((near, *key[1:]))):
                yield entry.winner.choice.setting

    def _publish(self, key: _Key, reason: str = "") -> None:
        if (report := self._reports.get((key, reason))) is None:
            with self._subject.lock:
                if len(self._reports) >= _WORKLOADS_KEPT:
                    del self._reports[oldest := next(iter(self._reports))]
                    self._workloads.pop(oldest[0], None)
                report = self._reports[key, reason] = partial(self._report, key, reason)
        self._subject.publish(report)

    def _name(self, key: _Key) -> str:
        subject, space = self._subject, self._space
        size_class, layout, hint = key
        parts: list[object] = [size_class, space and (space.settings, space.tolerance)]
        parts += [layout] * (layout != Layout()) + [hint] * bool(hint and not space)
        return name_of(subject.text, subject.options, subject.info, subject.name, *parts)

    def _is_stored(self, key: _Key) -> bool:
        if key in self._unstored:
            return False
        self._unstored.add(key)
        return TuningCache(self._subject.config.cache_dir).has(self._name(key))

    def _workload(self, launch: Launch, key: _Key) -> "Workload":
        if watch := self._watch:
            self.skip_watch(watch.launches)
        self._publish(key)
        if (workload := self._workloads.get(key)) is not None:
            return workload
        from focl.tuning.search_spaces import Automatic, Declared, InPlace, SearchSpace
        from focl.tuning.workload import Workload

        subject = self._subject
        with self._starting:
            if (workload := self._workloads.get(key)) is None:
                space: SearchSpace = (
                    Declared(subject, launch.layout, self._space)
                    if self._space
                    else InPlace(subject, launch)
                    if self._stays_in_place(launch)
                    else Automatic(subject, launch, self._first_plans)
                )
                near = partial(self._winners_near, key)
                workload = Workload(subject, launch, space, self._name(key), self._budgets, near)
                with subject.lock:
                    workload.count(self._earlier_launches)
                    self._earlier_launches = 0
                    self._workloads[key] = workload
            return workload


def _search_is_loaded() -> bool:
    """It takes 20 ms, which no launch should wait for."""
    if not _loaded.is_set():
        _loader.offer(_load_search)
    return _loaded.is_set()


def _load_search() -> None:
    for module in ("workload", "batching"):
        importlib.import_module(f"focl.tuning.{module}")
    _loaded.set()


def _key_of(launch: Launch) -> _Key:
    return SizeClass.of(launch.offset, launch.size), launch.layout, launch.local
