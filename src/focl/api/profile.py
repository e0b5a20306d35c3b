"""A profile while it records."""

import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from time import perf_counter, perf_counter_ns
from typing import Any, Protocol, Self, TypedDict

from focl.api import mpi
from focl.api.foreign_commands import Destination, ForeignCommands
from focl.config.settings import settings
from focl.driver.context import Context
from focl.driver.discovery import DeviceInfo
from focl.driver.hooks import watching
from focl.errors import ArgumentError
from focl.files import StrPath, checked_destination
from focl.profiling.capture import Capture, HostTotals, Process, Span, told_apart
from focl.profiling.habits import Habit, Habits
from focl.profiling.limits import with_work
from focl.profiling.recorder import Recorder
from focl.profiling.records import Tuning
from focl.profiling.report import SUFFIXES, Report
from focl.profiling.stats import NANOSECOND
from focl.runtime.context import DeviceContext
from focl.runtime.memory.pool import Memory
from focl.runtime.memory.view import UNNAMED, TypedRegion
from focl.runtime.peaks import peaks_of

TIMELINE = 100_000


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Profiled(Protocol):
    """A `focl.Device`."""

    context: DeviceContext


class Options(TypedDict, total=False):
    """The keywords of `Profile`, for those who pass them on."""

    only: Iterable[str | Named] | None
    sample: float
    timeline: int


class Profile(Report):
    """Records what the devices do inside a `with` block. It can be read at any time.

    `only` limits it to some kernels and arrays, or their names. `sample` is the fraction of
    launches to time. `timeline` is how many of the latest commands and spans to keep.
    """

    def __init__(
        self,
        devices: Iterable[Profiled],
        *,
        only: Iterable[str | Named] | None = None,
        sample: float = 1.0,
        timeline: int = TIMELINE,
    ) -> None:
        self._options = (_names(only), _fraction(sample), _length(timeline))
        self._habits = Habits()
        self._recorders = {device: self._new_recorder() for device in _devices(devices)}
        self._foreign = ForeignCommands(_weakly(self._destination_of), self._habits)
        self._name = Path(sys.argv[0]).name or "python"
        self._clock_offset = mpi.wall_clock_offset()
        self._lock = threading.RLock()
        self._spans: deque[Span] = deque(maxlen=int(timeline))
        self._span_totals = HostTotals()
        self._tunings_at_pause: list[Tuning] = []
        self._elapsed = 0.0
        self._resumed: float | None = None

    def __enter__(self) -> Self:
        self.resume()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:  # An exception or Ctrl-C is not kept waiting.
                self._sync()
        finally:
            self.pause()

    def pause(self) -> None:
        """Leave out the commands submitted from now on."""
        with self._lock:
            if self._resumed is not None:
                self._tunings_at_pause = self._tunings()
                self._elapsed, self._resumed = self._seconds(), None
                for device, recorder in self._recorders.items():
                    device.timings.remove(recorder)
                watching.forget(self._foreign)
                self._habits.stop_sampling()

    def resume(self) -> None:
        with self._lock:
            if self._resumed is None:
                self._resumed, self._habits.active_at = perf_counter(), perf_counter_ns()
                self._habits.start_sampling()
                for device in self._recorders:
                    self._attach(device)

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        """Mark a region of host code. It does not wait for the device."""
        recording, start = self._resumed is not None, perf_counter_ns()
        try:
            yield
        finally:
            span = Span(str(name), threading.get_ident(), start, perf_counter_ns())
            if recording:
                with self._lock:
                    self._spans.append(span)
                    self._span_totals.add(span.name, (span.end - span.start) * NANOSECOND)

    def align(self, comm: Any) -> None:
        """Measure this rank's clock against rank 0's. Every rank of `comm` must call it."""
        self._clock_offset = mpi.shared_clock_offset(comm)

    @property
    def processes(self) -> Sequence[Process]:
        """What has been recorded so far. It does not wait for unfinished commands."""
        return [self._process(measures=False)]

    def _judged(self) -> Sequence[Process]:
        return [self._process(measures=self._resumed is None and mpi.rank() is None)]

    def _process(self, *, measures: bool) -> Process:
        """If it `measures`, that is a device's peaks, the first time that they are needed."""
        self._foreign.collect()
        with self._lock:
            captures = list(told_apart(self._captures(measures)))
            spans, totals = list(self._spans), list(self._span_totals.rows.values())
            tuned = self._tunings()
        name = self._name if mpi.rank() is None else f"rank {mpi.rank()}"
        habits = self._habits.totals()
        builds, retrievals = (habits.pop(each, []) for each in (Habit.BUILD, Habit.RETRIEVAL))
        records = captures, spans, totals, builds, retrievals, tuned, habits
        return Process(name, self._clock_offset, *records)

    def save(self, path: StrPath, *, by_size: bool = False) -> Path:
        """As `Report.save`. Under MPI, rank 2 saves "run.json" as "run.rank2.json"."""
        path = checked_destination(path, SUFFIXES)
        if mpi.rank() is not None:
            path = path.with_stem(f"{path.stem}.rank{mpi.rank()}")
        return super().save(path, by_size=by_size)

    def _sync(self) -> None:
        for device in list(self._recorders):
            # Work behind a user event cannot finish until the program goes on and completes it.
            if not device.gated:
                device.sync()

    def _new_recorder(self) -> Recorder:
        return Recorder(*self._options, self._habits)

    def _attach(self, device: DeviceContext) -> None:
        with device.lock:
            recorder = self._recorders[device]
            recorder.shared = partial(watching.listen, self._foreign)
            device.timings.add(recorder, is_witness=True)
            recorder.memory(Memory(device.pool).in_use)
            if any(each.shared for each in device.queues.all()):
                recorder.shared()

    def _destination_of(self, lane: watching.Lane) -> Destination | None:
        for device, recorder in list(self._recorders.items()):
            if (device.driver.cl.int_ptr, device.info.cl) == (lane.context, lane.device):
                return Destination(recorder, device.lock)
        return None

    def _captures(self, measures: bool) -> Iterator[Capture]:
        for device, recorder in self._recorders.items():
            device.timings.collect()
            context = (
                (lambda driver=device.driver: driver) if measures and not device.gated else None
            )
            yield self._capture(Destination(recorder, device.lock), device.info, context)

    def _capture(
        self, source: Destination, info: DeviceInfo, context: Callable[[], Context] | None
    ) -> Capture:
        with source.lock:
            capture = source.recorder.capture(info.name, self._seconds())
            inputs = source.recorder.inputs()
        rows = [*map(with_work, capture.rows, inputs)]
        is_idle = not any(row.unfinished for row in rows)
        has_kernels = any(row.work for row in rows)
        peaks = peaks_of(info, settings().cache_dir, context if is_idle and has_kernels else None)
        return capture._replace(rows=rows, peaks=peaks)

    def _tunings(self) -> list[Tuning]:
        if self._resumed is None:
            return self._tunings_at_pause
        found = []
        for device, recorder in self._recorders.items():
            with device.lock:
                device.timings.collect()
                found += recorder.tunings()
        return found

    def _seconds(self) -> float:
        return self._elapsed + (0 if self._resumed is None else perf_counter() - self._resumed)


def _weakly(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    reference = weakref.WeakMethod(method)
    return lambda argument: (bound := reference()) and bound(argument)


def _devices(devices: object) -> list[DeviceContext]:
    chosen: list[Any] = list(devices) if isinstance(devices, Iterable) else [None]
    contexts: list[Any] = [getattr(each, "context", None) for each in chosen]
    if not all(isinstance(each, DeviceContext) for each in contexts):
        raise ArgumentError(f"A profile takes a list of devices, got {devices!r}.")
    return contexts


def _names(only: object) -> frozenset[str] | None:
    if only is None:
        return None
    # A lone string or array can be iterated too, but is a mistake.
    chosen = (
        only if isinstance(only, Iterable) and not isinstance(only, str | TypedRegion) else [None]
    )
    names = [getattr(item, "name", item) for item in chosen]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"only takes a list of kernels, arrays or names, got {only!r}.")
    if UNNAMED in names:
        raise ArgumentError('only knows arrays by name. Give each one: dev.array(data, name="x").')
    return frozenset(map(str, names))


def _fraction(sample: object) -> float:
    if not isinstance(sample, Real) or not 0 < float(sample) <= 1:
        raise ArgumentError(f"sample is a fraction above 0 and up to 1, got {sample!r}.")
    return float(sample)


def _length(timeline: object) -> int:
    if not isinstance(timeline, Integral) or not 0 <= int(timeline) <= sys.maxsize:
        raise ArgumentError(f"timeline is a whole number of commands, got {timeline!r}.")
    return int(timeline)
