"""Turns one device's stream of timings into a `Capture`, in bounded memory."""

import math
import random
from array import array
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import replace
from time import perf_counter_ns
from typing import Any

import numpy as np

from focl.profiling.capture import MAX_ROWS, OTHERS, Capture
from focl.profiling.intervals import Coverage
from focl.profiling.records import EVERY, Command, Timing, Tuning
from focl.profiling.stats import NANOSECOND, Integers, Stats, measured, merged
from focl.profiling.timeline import CALLED, END, START, Origin, Recent, Timeline, members, numbered

# Past this limit, a kernel's new launch sizes share one row.
MAX_SIZES_PER_KERNEL = 64

# Each keeps its kernel alive, so that the history outlasts the program's own reference.
MAX_TUNINGS = 256

MEMORY_POINTS = 20_000
NEVER = 1 << 30

# Sampling times the first launches of every kernel and size, so that rare ones are not missed.
ALWAYS_TIMED = 8

_FIELDS = len(Timing._fields)
_BATCH = 4096 * _FIELDS


class Recorder:
    """An `Observer`. Its caller holds the device's lock around every method.

    It times the fraction `sample` of launches, ignores kernels and arrays not named in `only`,
    and keeps the latest `timeline` commands.
    """

    def __init__(self, only: Collection[str] | None, sample: float, timeline: int) -> None:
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
        tally.nbytes += times * command.nbytes
        if self._sample < 1 and command.kind == "kernel":
            self._advance_sampling(tally, times)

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
        )

    def _advance_sampling(self, tally: "_Tally", times: int) -> None:
        if tally.untimed_ahead:
            tally.untimed_ahead = max(0, tally.untimed_ahead - times)
        elif tally.count >= ALWAYS_TIMED:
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
        for tally, indices in members(tally_of[batch.origin]):
            good = indices[possible[indices]]
            tallies[tally].add(durations[good], nbytes[good], len(indices) - len(good))
        self._busy.add(starts[possible], ends[possible])
        self._recent.add(batch.select(possible))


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
        self.count = self.nbytes = self.untimed_ahead = 0
        self.seen = Stats(command)
        self._name, self._size = name, size
        self._impossible = 0
        self._opening_total = 0.0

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
