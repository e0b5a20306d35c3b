"""What the host does again and again around its commands, and at which of the user's lines."""

import _thread
import contextlib
import gc
import linecache
import sys
import threading
import time
import weakref
import zlib
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from enum import StrEnum
from typing import Any

import numpy as np

from focl import call_sites
from focl.call_sites import Site
from focl.profiling.capture import MAX_ROWS, HostWork
from focl.profiling.records import Command
from focl.units import KiB, MiB

SHORTEST_GAP = 200_000
"""In nanoseconds. A shorter pause between two commands is what calling costs."""

_SMALL_READ = KiB
_LARGE_TRANSFER = MiB
_WORTH_COMPARING = 16 * KiB
_GLIMPSES = 256
_FINGERPRINTS_KEPT = 256
# Reading all of an array takes about as long as uploading it, so only a few repeats are proved.
_PROOFS = 2
_SAMPLE_EVERY = 0.005
_SAMPLES_PER_GAP = 50
_LONGEST_SLEEP = 0.5
_SAMPLES_KEPT = 50_000
_NAMED_KERNELS = 3


class Habit(StrEnum):
    SMALL_READS = "small reads"
    SAME_UPLOAD = "same upload"
    ROUND_TRIP = "round trip"
    UNPINNED = "unpinned"
    ALLOCATION = "allocation"
    IDLE = "idle"
    BUILD = "build"
    SAME_BUILD = "same build"
    RETRIEVAL = "retrieval"


class Habits:
    """Those of one process. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._totals: dict[tuple[Habit, Hashable], HostWork] = {}
        self._seen: dict[Hashable, tuple[Habit, int | None]] = {}
        """For each glimpse of data: what uploading it would be, and perhaps its checksum."""
        self._proofs: Counter[tuple[Habit, Site]] = Counter()
        self._checksums_wanted = 0
        """Of downloads, once one has looked like a later upload."""
        self._disproved: set[tuple[Habit, Site]] = set()
        self._samples: deque[tuple[int, Site | None]] = deque(maxlen=_SAMPLES_KEPT)
        self._fillers: dict[Site, Counter[Site | None]] = {}
        """Where the program was seen in the gaps before each line. None is inside a call."""
        self._sampling: object = None
        self.caller: int | None = None
        """The thread that last gave a command."""
        self.active_at = 0

    def add(
        self, habit: Habit, name: str, seconds: float = 0, nbytes: int = 0, key: Hashable = None
    ) -> None:
        """At the line that is running now."""
        site = here()
        self._add(habit, site if key is None else key, name, site, seconds, nbytes)
        self.active_at = time.perf_counter_ns()  # That time is now accounted for.

    def _add(
        self, habit: Habit, key: Hashable, name: str, site: Site, seconds: float, nbytes: int
    ) -> None:
        with self._lock:
            if known := self._totals.get((habit, key)):
                sums = known.times + 1, known.total + seconds
                self._totals[habit, key] = HostWork(name, *sums, known.site, known.nbytes + nbytes)
            elif len(self._totals) < MAX_ROWS:
                self._totals[habit, key] = HostWork(
                    name, 1, seconds, call_sites.spelled(site), nbytes
                )

    def built(self, recipe: object, kernels: Sequence[str], seconds: float) -> None:
        name = ", ".join(kernels[:_NAMED_KERNELS]) + ", ..." * bool(kernels[_NAMED_KERNELS:])
        self.add(Habit.SAME_BUILD, name, seconds, key=recipe)
        self.add(Habit.BUILD, name, seconds, key=(here(), name))

    def transferred(
        self, command: Command, host: Any, blocks: bool, is_pinned: bool, seconds: float = 0
    ) -> None:
        if command.kind == "read" and blocks and command.nbytes <= _SMALL_READ:
            self.add(Habit.SMALL_READS, command.name, nbytes=command.nbytes)
        if command.nbytes >= _LARGE_TRANSFER and not is_pinned:
            self.add(Habit.UNPINNED, command.kind, seconds, command.nbytes, (here(), command.kind))
        is_there = isinstance(host, np.ndarray) and (blocks or command.kind == "write")
        if command.nbytes >= _WORTH_COMPARING and is_there and host.flags.forc:
            self._compare(command, host.ravel("K").view(np.uint8), seconds)

    def _compare(self, command: Command, data: Any, seconds: float) -> None:
        key = data.size, data[:: data.size // _GLIMPSES | 1].tobytes()
        with self._lock:
            habit, checksum = self._seen.pop(key, (None, None))
            if len(self._seen) >= _FINGERPRINTS_KEPT:
                del self._seen[next(iter(self._seen))]
            own = Habit.ROUND_TRIP if command.kind == "read" else Habit.SAME_UPLOAD
            self._seen[key] = own, None
            if command.kind == "read":
                if self._checksums_wanted:
                    self._checksums_wanted -= 1
                    self._seen[key] = own, zlib.crc32(data)
                return
            if habit is None or (case := (habit, here())) in self._disproved:
                return
            if self._proofs[case] < _PROOFS:
                self._checksums_wanted = _PROOFS * (habit is Habit.ROUND_TRIP)
                self._seen[key] = own, (whole := zlib.crc32(data))
                self._proofs[case] += whole == checksum
                self._disproved |= {case} if checksum not in (None, whole) else set()
            self.add(habit, command.name, seconds, command.nbytes)

    def idled(self, site: Site, start: int, end: int) -> None:
        """The device had nothing to do between these moments, until the command at `site`."""
        with self._lock:
            self._add(Habit.IDLE, site, "", site, (end - start) * 1e-9, 0)
            samples = self._samples
            while samples and samples[0][0] < end:
                moment, where = samples.popleft()
                if moment >= start and (Habit.IDLE, site) in self._totals:
                    self._fillers.setdefault(site, Counter())[where] += 1

    def totals(self) -> dict[str, list[HostWork]]:
        found: dict[str, list[HostWork]] = {}
        with self._lock:
            for (habit, key), total in self._totals.items():
                is_claim = habit in (Habit.SAME_UPLOAD, Habit.ROUND_TRIP)
                case: Any = habit, key
                if is_claim and (case in self._disproved or not self._proofs[case]):
                    continue
                if habit is Habit.IDLE and key in self._fillers:
                    total = _with_filler(total, self._fillers[case[1]])
                found.setdefault(habit.value, []).append(total)
        return found

    def start_sampling(self) -> None:
        """The thread is none of `threading`'s, so that the program cannot come to wait for it."""
        self._sampling = token = object()
        _thread.start_new_thread(_sample, (weakref.ref(self), token))

    def stop_sampling(self) -> None:
        self._sampling = None


def _with_filler(gaps: HostWork, seen: Counter[Site | None]) -> HostWork:
    """What focl and the driver took of the gaps is not the user's to mend."""
    gaps = gaps._replace(total=gaps.total * (1 - seen[None] / seen.total()))
    if not (site := next((each for each, _ in seen.most_common() if each), None)):
        return gaps
    code = linecache.getline(*site).strip()[:80] or "this line"
    return gaps._replace(name=code, site=call_sites.spelled(site))


def here() -> Site:
    return call_sites.site_of(sys._getframe(1))


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Python 3.11 crashes if it collects garbage while it makes another thread's frame object.

    A finaliser can then let that thread run on, and leave the frame.
    """
    if must_pause := sys.version_info < (3, 12) and gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if must_pause:
            gc.enable()


def _sample(reference: "weakref.ref[Habits]", token: object) -> None:
    """Note where the program is, whenever it has not given a command for a while."""
    while (habits := reference()) and habits._sampling is token:
        now = time.perf_counter_ns()
        gap = now - habits.active_at if habits.caller else 0
        if habits.caller and gap > SHORTEST_GAP:
            with _no_collection():
                if frame := sys._current_frames().get(habits.caller):
                    site = None if call_sites.is_in_a_call(frame) else call_sites.site_of(frame)
                    habits._samples.append((now, site))
                del frame
        del habits
        # A long gap needs no more samples than a short one.
        time.sleep(min(max(_SAMPLE_EVERY, gap * 1e-9 / _SAMPLES_PER_GAP), _LONGEST_SLEEP))
