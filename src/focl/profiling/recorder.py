"""Turns one device's stream of timings into a `Capture`, in bounded memory."""

import math
import random
import threading
from array import array
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from time import perf_counter_ns
from typing import Any

import numpy as np

from focl import call_sites
from focl.call_sites import Site
from focl.profiling.capture import MAX_ROWS, OTHERS, Capture
from focl.profiling.habits import SHORTEST_GAP, Habits, here
from focl.profiling.intervals import Coverage
from focl.profiling.overview import Bins
from focl.profiling.records import EVERY, Command, Countable, Inputs, Timing, Tuning
from focl.profiling.stats import NANOSECOND, Integers, Stats, measured, merged
from focl.profiling.timeline import (
    CALLED,
    END,
    START,
    Origin,
    Recent,
    Timeline,
    members,
    numbered,
    on_host_clock,
)

# Past this limit, a kernel's new launch sizes share one row.
MAX_SIZES_PER_KERNEL = 64

# Each keeps its kernel alive, so that the history outlasts the program's own reference.
MAX_TUNINGS = 256

# Of one kernel and size. Later ones count as the mean of these.
MAX_INPUTS = 4096

MEMORY_POINTS = 20_000
NEVER = 1 << 30

# Sampling times the first launches of every kernel and size, so that rare ones are not missed.
ALWAYS_TIMED = 8

_FIELDS = len(Timing._fields)
_BATCH = 4096 * _FIELDS


class Recorder:
    """An `Observer` and a `Witness`. Its caller holds the device's lock around every method.

    It times the fraction `sample` of launches, ignores kernels and arrays not named in `only`,
    and keeps the latest `timeline` commands.
    """

    def __init__(
        self,
        only: Collection[str] | None,
        sample: float,
        timeline: int,
        habits: Habits | None = None,
    ) -> None:
        self.habits = habits or Habits()
        self.shared: Callable[[], None] = lambda: None
        self.sees_all = only is None and sample == 1
        self._pauses: deque[tuple[int, int, Site]] = deque(maxlen=_BATCH)
        """When the host came back with a command, how long it had been away, and at which line."""
        self._busy_until = 0
        self._bins = Bins()
        self._only = only
        self._sample = sample
        self._random = random.Random()  # The program's own seeded numbers must not change.
        self._tallies: dict[tuple[str, str, tuple[int, ...]], _Tally] = {}
        self._sizes: Counter[str] = Counter()
        self._unfolded: list[Any] = []
        self._busy = Coverage()
        self._recent = Recent(timeline)
        self._memory: deque[tuple[int, int]] = deque(maxlen=min(timeline, MEMORY_POINTS))
        self._peak_memory: int | None = None
        self._tunings: set[Callable[[], Tuning]] = set()

    def due(self, command: Command) -> int:
        if self._only is not None and command.name not in self._only:
            return NEVER
        return EVERY if self._sample == 1 else self._tally(command).untimed_ahead

    def count(self, command: Command, times: int) -> None:
        if self._only is not None and command.name not in self._only:
            return
        tally = self._tally(command)
        tally.command = command
        tally.count += times
        if not tally.site:
            tally.site = call_sites.spelled(here())
            call_sites.note_callers()
        if command.kind != "kernel":
            self._note_call()
        tally.nbytes += times * command.nbytes
        if self._sample < 1 and command.kind == "kernel":
            self._advance_sampling(tally, times)

    def launched(self, command: Command, kernel: Countable, inputs: Inputs) -> None:
        if self._only is None or command.name in self._only:
            tally = self._tally(command)
            if len(tally.inputs) < MAX_INPUTS or (kernel, inputs) in tally.inputs:
                tally.inputs[kernel, inputs] += 1
            self._note_call()

    def transferred(self, command: Command, host: Any, blocks: bool, is_pinned: bool) -> None:
        if self._only is None or command.name in self._only:
            self._note_call()
            self.habits.transferred(command, host, blocks, is_pinned)

    def built(self, recipe: object, kernels: Sequence[str], seconds: float) -> None:
        self.habits.built(recipe, kernels, seconds)

    def woke(self) -> None:
        self.habits.active_at = perf_counter_ns()

    def _note_call(self) -> None:
        habits, now = self.habits, perf_counter_ns()
        away, habits.active_at = now - habits.active_at, now
        if away > SHORTEST_GAP and self.sees_all:
            habits.caller = threading.get_ident()
            self._pauses.append((now, away, here()))

    def inputs(self) -> list[dict[tuple[Countable, Inputs], int]]:
        """For each row of a capture, the launches that were described, and how often each was."""
        return [dict(tally.inputs) for tally in self._tallies.values() if tally.count]

    def record(self, timing: Timing) -> None:
        # A flat list gives the garbage collector nothing to walk, and slices into columns.
        self._unfolded += timing
        if len(self._unfolded) >= _BATCH:
            self._fold()

    def memory(self, in_use: int) -> None:
        self._memory.append((perf_counter_ns(), in_use))
        self._peak_memory = max(in_use, self._peak_memory or 0)

    def tuned(self, progress: Callable[[], Tuning]) -> None:
        """Note that the tuner has a hand in a launch. `progress` says where it stands."""
        if len(self._tunings) < MAX_TUNINGS:
            self._tunings.add(progress)

    def tunings(self) -> list[Tuning]:
        """Where the tuner stands now with each kernel."""
        found = [progress() for progress in self._tunings]
        chosen = [each for each in found if self._only is None or each.kernel in self._only]
        return sorted(chosen, key=lambda each: (each.kernel, each.sizes))

    def capture(self, device: str, elapsed: float) -> Capture:
        self._fold()
        tallies = [tally for tally in self._tallies.values() if tally.count]
        rows = [tally.stats(sampled=self._sample < 1) for tally in tallies]
        inferred = sum(row.total for row in rows) - sum(tally.seen.total for tally in tallies)
        busy = self._busy.seconds()
        return Capture(
            device,
            rows,
            elapsed,
            busy=max(busy, min(busy + inferred, elapsed)),
            peak_memory=self._peak_memory,
            memory=list(self._memory),
            timeline=list(self._recent.parts),
            dropped=self._recent.dropped,
            overview=self._bins.overview(),
        )

    def _advance_sampling(self, tally: "_Tally", times: int) -> None:
        if tally.untimed_ahead:
            tally.untimed_ahead = max(0, tally.untimed_ahead - times)
            return
        tally.timed_at.append(tally.count)
        if tally.count >= ALWAYS_TIMED:
            # Geometric gaps give every launch the same chance, so no period can hide between them.
            gap = self._random.expovariate(-math.log1p(-self._sample))
            tally.untimed_ahead = int(min(gap, NEVER))

    def _tally(self, command: Command) -> "_Tally":
        key = command.kind, command.name, command.size
        return self._tallies.get(key) or self._new_tally(command)

    def _new_tally(self, command: Command) -> "_Tally":
        kind, name, size = command.kind, command.name, command.size
        if len(self._tallies) >= MAX_ROWS:
            name, size = (name if (kind, name, ()) in self._tallies else OTHERS), ()
        elif self._sizes[name] >= MAX_SIZES_PER_KERNEL:
            size = ()
        elif size:
            self._sizes[name] += 1
        # The spare row keeps a known kernel's launches under its name once the rows have run out.
        for row_size in ((), size):
            if (kind, name, row_size) not in self._tallies:
                self._tallies[kind, name, row_size] = _Tally(command, name, row_size)
        return self._tallies[kind, name, size]

    def _fold(self) -> None:
        if not self._unfolded:
            return
        batch = _as_timeline(self._unfolded)
        self._unfolded = []
        starts, ends = batch.times[:, START], batch.times[:, END]
        durations = ends - starts
        # Nothing has run for longer than it has existed. The factor forgives a coarse clock.
        longest = 2 * (perf_counter_ns() - batch.times[:, CALLED])
        possible = (starts > 0) & (ends >= starts) & (durations <= longest)
        nbytes = np.array([origin.command.nbytes for origin in batch.origins])[batch.origin]
        tallies, tally_of = numbered(self._tally(origin.command) for origin in batch.origins)
        kept = batch.select(possible)
        on_host = np.zeros_like(batch.times)
        on_host[possible] = on_host_clock(kept).times
        if possible.any():
            self._bins.cover(int(on_host[possible, START].min()), int(on_host[:, END].max()))
            self._find_gaps(on_host[possible])
        for number, indices in members(tally_of[batch.origin]):
            tally, good = tallies[number], indices[possible[indices]]
            weights = tally.weights(len(indices))[possible[indices]]
            if good.size:
                times = on_host[good]
                self._bins.add(tally.command, times[:, START], times[:, END], weights, tally.ended)
                tally.ended = int(times[-1, END])
            tally.add(durations[good], nbytes[good], len(indices) - len(good))
        self._busy.add(starts[possible], ends[possible])
        self._recent.add(kept)

    def _find_gaps(self, times: Integers) -> None:
        """Those in which the device was idle because the host was away."""
        times = times[np.argsort(times[:, START])]
        ends = np.maximum.accumulate(np.append(self._busy_until or times[0, START], times[:, END]))
        self._busy_until, pauses = int(ends[-1]), self._pauses
        for index in np.flatnonzero(times[:, CALLED] - ends[:-1] > SHORTEST_GAP).tolist():
            idle_from, called = int(ends[index]), int(times[index, CALLED])
            while pauses and pauses[0][0] - pauses[0][1] < called:
                back, away, site = pauses.popleft()
                start, end = max(idle_from, back - away), min(back, called)
                if end - start > SHORTEST_GAP:
                    self.habits.idled(site, start, end)


def _as_timeline(flat: list[Any]) -> Timeline:
    commands, queues, threads, *clocks = (flat[field::_FIELDS] for field in range(_FIELDS))
    origins, origin = numbered(zip(commands, queues, threads, strict=True))
    # Timestamps are unsigned. One that fills all 64 bits turns negative, and so impossible.
    times = np.column_stack([np.frombuffer(array("Q", clock), np.int64) for clock in clocks])
    return Timeline([Origin(*fields) for fields in origins], origin, times)


class _Tally:
    """The running totals of one row."""

    def __init__(self, command: Command, name: str, size: tuple[int, ...]) -> None:
        self.command = command
        self.count = self.nbytes = self.untimed_ahead = self.ended = 0
        self.site = ""
        self.timed_at = [0]
        """With sampling, the count at the last launch that was folded, and at each timed since."""
        self.inputs: Counter[tuple[Countable, Inputs]] = Counter()
        self.seen = Stats(command)
        self._name, self._size = name, size
        self._impossible = 0
        self._opening_total = 0.0

    def weights(self, count: int) -> Integers:
        """How many launches each of the next timed ones stands for."""
        known = np.diff(self.timed_at[: count + 1])
        del self.timed_at[: len(known)]
        return np.append(known, np.ones(count - len(known))).astype(np.int64)

    def add(self, durations: Integers, nbytes: Integers, impossible: int) -> None:
        self._impossible += impossible
        if durations.size:
            opening = durations[: max(0, ALWAYS_TIMED - self.seen.timed)]
            self._opening_total += int(opening.sum()) * NANOSECOND
            self.seen = merged([self.seen, measured(self.command, durations, nbytes)])

    def stats(self, sampled: bool) -> Stats:
        stats = replace(
            self.seen,
            command=self.command._replace(name=self._name, size=self._size),
            count=self.count,
            nbytes=self.nbytes,
            impossible=self._impossible,
            site=self.site,
        )
        if not (sampled and stats.timed and self.command.kind == "kernel"):
            return stats
        untimed = stats.unfinished
        return replace(stats, inferred=untimed, total=stats.total + untimed * self._typical())

    def _typical(self) -> float:
        """The opening launches are cold and no random sample, so they stand only for themselves."""
        drawn = self.seen.timed - ALWAYS_TIMED
        if drawn > 0:
            return (self.seen.total - self._opening_total) / drawn
        return self.seen.median or 0.0
