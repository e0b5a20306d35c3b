"""What a profile suggests doing next, and how much time each suggestion could save."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from focl.profiling.capture import (
    HostWork,
    Process,
    all_captures,
    by_kernel,
    runs_of,
    transfer_rows,
)
from focl.profiling.habits import Habit
from focl.profiling.limits import LAUNCH_SECONDS, all_limits
from focl.profiling.records import Command
from focl.profiling.stats import Stats
from focl.profiling.tables import format_shape
from focl.units import format_bytes, format_seconds

NOTABLE_SECONDS = 1e-3
NOTABLE_SHARE = 0.1
NOTABLE_ITEMS = 4096
NOTABLE_LAUNCHES = 500
NOTABLE_READS = 100
NOTABLE_REPEATS = 3
NOTABLE_RETRIEVALS = 20
MOST_ADVICE = 10

# What PyOpenCL takes to make a kernel object and its invoker, and a wait to go there and back.
_RETRIEVAL_SECONDS = 150e-6
_WAIT_SECONDS = 40e-6
# Of what a change aims at, about this much goes away.
_LIKELY_SHARE = 0.75
# Below this share of its peak, a kernel is held up by something else than its least work.
_FAR_FROM_THE_LIMIT = 0.4
# Intel's CPU runtime names a larger multiple than any device runs together.
_WIDEST_LOCKSTEP = 64


class Advice(NamedTuple):
    seconds: float
    """An estimate of the time at stake."""
    site: str
    text: str

    def __str__(self) -> str:
        where = f"{self.site}: " * bool(self.site)
        return f"Advice, worth about {format_seconds(self.seconds)}: {where}{self.text}"


def advice(processes: Sequence[Process]) -> list[Advice]:
    """For one run, the most valuable first. Whatever is worth little of its time is left out."""
    checks = _kernels, _launches, _transfers, _repeats, _idleness, _acceleration
    found = {each[1:]: each for check in checks for each in sorted(check(processes))}
    spans = (
        each.overview.seconds if each.overview else each.elapsed for each in all_captures(processes)
    )
    least = max(NOTABLE_SHARE * sum(spans), NOTABLE_SECONDS)
    notable = [each for each in found.values() if each.seconds >= least]
    return sorted(notable, key=lambda each: -each.seconds)[:MOST_ADVICE]


def advice_by_run(processes: Sequence[Process]) -> list[str]:
    runs = runs_of(processes)
    found = [(each, name) for name, run in runs.items() for each in advice(run)]
    found.sort(key=lambda pair: -pair[0].seconds)
    return [f"{each}" + f" (In {name}.)" * (len(runs) > 1) for each, name in found]


def _kernels(processes: Sequence[Process]) -> Iterator[Advice]:
    for stats in by_kernel(processes).values():
        yield from _tiny_groups(stats)
    for limit in all_limits(processes):
        command, work = limit.stats.command, limit.work
        stake = _LIKELY_SHARE * limit.slack
        if work.stray_doubles:
            # Doubles that hide behind the memory's time cost nothing.
            wasted = limit._replace(work=work._replace(singles=None)).slack
            text = (
                f"{command.name} calculates in double precision, though its data is single, "
                "because a number on this line has no f. Write 0.5f for 0.5, and M_PI_F for M_PI."
            )
            yield Advice(_LIKELY_SHARE * wasted, work.stray_doubles, text)
        if (limit.share or 0) >= _FAR_FROM_THE_LIMIT:
            continue
        is_mended = "swapped" in command.variant or "rows by" in command.variant
        if work.scattering and not is_mended:
            site, array, stride = work.scattering
            text = (
                f"in {command.name}, neighbouring accesses of {array} are {format_bytes(stride)} "
                "apart, so most of each cache line is wasted. Exchange the ids or the loops, or "
                "transpose the array."
            )
            yield Advice(stake, site, text)
        if limit.bound == "too few items" and limit.peaks:
            text = (
                f"{command.name} has {limit.items:,} work-item(s), and the device needs "
                f"{limit.peaks.items:,} to be busy. Split each item's loop among several."
            )
            yield Advice(stake * (1 - limit.items / limit.peaks.items), limit.stats.site, text)


def _tiny_groups(stats: Stats) -> Iterator[Advice]:
    command, resources = stats.command, stats.command.resources
    # A variant's work-groups were chosen by the tuner, small or not.
    if math.prod(command.size) < NOTABLE_ITEMS or not resources or command.variant:
        return
    items, multiple = _group_items(command, resources.largest_group), resources.group_multiple
    if items >= min(multiple, _WIDEST_LOCKSTEP):
        return
    if command.local:
        text = (
            f"{command.name} runs in work-groups of {format_shape(command.local)}. This device "
            f"prefers a multiple of {multiple}."
        )
    else:
        text = (
            f"the size {format_shape(command.size)} of {command.name} forces work-groups of "
            f"at most {items}, because a group must divide it. Round the size up to a multiple of "
            f"{multiple} or more, and skip the extra items in the kernel."
        )
    yield Advice(_LIKELY_SHARE * stats.total * (1 - items / multiple), stats.site, text)


def _group_items(command: Command, limit: int) -> int:
    """The items in the work-group that was given, or else in the largest one possible."""
    if command.local:
        return math.prod(command.local)
    # Any divisor of the product can be spread over the dimensions.
    items = math.prod(command.size)
    groups = range(1, min(limit, NOTABLE_ITEMS) + 1)
    return max((group for group in groups if items % group == 0), default=1)


def _launches(processes: Sequence[Process]) -> Iterator[Advice]:
    for name, stats in by_kernel(processes).items():
        if (
            stats.count >= NOTABLE_LAUNCHES
            and (median := stats.median or math.inf) < LAUNCH_SECONDS
        ):
            text = (
                f"{name} was launched {stats.count:,} times for {format_seconds(median)} each, so "
                "the cost of launching dominates. Do more work in each launch."
            )
            yield Advice(stats.count * LAUNCH_SECONDS / 2, stats.site, text)


def _habits(processes: Sequence[Process], habit: Habit, least: int) -> Iterator[HostWork]:
    for process in processes:
        own = {Habit.BUILD: process.builds, Habit.RETRIEVAL: process.retrievals}
        yield from (x for x in own.get(habit, process.habits.get(habit, ())) if x.times >= least)


def _moving(processes: Sequence[Process], work: HostWork, *kinds: str) -> float:
    """The seconds that a habit's bytes took, at the run's own rates."""
    seconds = 0.0
    for kind in kinds:
        rows = [row for row in transfer_rows(processes) if row.command.kind == kind]
        moved = sum(row.timed_bytes for row in rows)
        own = work.total if kind == "write" else 0
        seconds += own or work.nbytes * sum(row.total for row in rows) / (moved or 1)
    return seconds


def _transfers(processes: Sequence[Process]) -> Iterator[Advice]:
    for each in _habits(processes, Habit.SMALL_READS, NOTABLE_READS):
        text = (
            f"{each.times:,} blocking reads of {format_bytes(each.nbytes / each.times)} each wait "
            "for the device. Collect the values in a device array and read that once, or read "
            "less often."
        )
        yield Advice(each.times * _WAIT_SECONDS, each.site, text)
    avoidable = set()
    for each in _habits(processes, Habit.SAME_UPLOAD, NOTABLE_REPEATS):
        avoidable.add(each.site)
        text = (
            f"the same data was uploaded again {each.times:,} times, {format_bytes(each.nbytes)} "
            "in all. Upload it once, and keep it on the device."
        )
        yield Advice(_moving(processes, each, "write"), each.site, text)
    for each in _habits(processes, Habit.ROUND_TRIP, NOTABLE_REPEATS):
        avoidable.add(each.site)
        text = (
            f"data that had just been downloaded was uploaded unchanged {each.times:,} times, "
            f"{format_bytes(each.nbytes)} in all. Keep it on the device between the kernels."
        )
        yield Advice(_moving(processes, each, "write", "read"), each.site, text)
    for each, seconds in _unpinned(processes):
        if each.site not in avoidable:
            text = (
                f"{each.times:,} {each.name}s of {format_bytes(each.nbytes)} in all used ordinary "
                "host memory. Reuse an array in pinned memory, such as dev.pinned gives."
            )
            yield Advice(_LIKELY_SHARE * seconds, each.site, text)


def _unpinned(processes: Sequence[Process]) -> Iterator[tuple[HostWork, float]]:
    """With the seconds that they took longer than pinned memory would."""
    if bus := max((each.peaks.bus for each in all_captures(processes) if each.peaks), default=0):
        for each in _habits(processes, Habit.UNPINNED, NOTABLE_REPEATS):
            yield each, max(_moving(processes, each, each.name) - each.nbytes / bus, 0)


def _repeats(processes: Sequence[Process]) -> Iterator[Advice]:
    for each in _habits(processes, Habit.BUILD, NOTABLE_REPEATS):
        text = (
            f"the program of {each.name} was built {each.times:,} times. Build it once, outside "
            "the loop, and pass what changes as arguments."
        )
        yield Advice(each.total * (1 - 1 / each.times), each.site, text)
    for each in _habits(processes, Habit.RETRIEVAL, NOTABLE_RETRIEVALS):
        text = (
            f"the kernel {each.name} was created {each.times:,} times. Each `program.{each.name}` "
            "makes a new one: keep it in a variable."
        )
        yield Advice(each.times * _RETRIEVAL_SECONDS, each.site, text)


def _idleness(processes: Sequence[Process]) -> Iterator[Advice]:
    for each in _habits(processes, Habit.IDLE, NOTABLE_REPEATS + 2):
        code = f"`{each.name}`" if each.name else "the code before this line"
        text = (
            f"the device stood idle {each.times:,} times while the host ran {code}. Give it work "
            "before that code, or move the code into a kernel."
        )
        yield Advice(_LIKELY_SHARE * each.total, each.site, text)


def _acceleration(processes: Sequence[Process]) -> Iterator[Advice]:
    """Only a program that enqueues through PyOpenCL creates kernels or buffers that are seen."""
    plain = [each for each in processes if each.retrievals and not each.is_accelerated]
    same = _habits(plain, Habit.SAME_BUILD, NOTABLE_REPEATS)
    retrievals = _habits(plain, Habit.RETRIEVAL, NOTABLE_RETRIEVALS)
    gains = {
        "reuse its builds": sum(each.total * (1 - 1 / each.times) for each in same),
        "reuse its kernels": sum(each.times * _RETRIEVAL_SECONDS for each in retrievals),
        "pool its buffers": sum(x.total for x in _habits(plain, Habit.ALLOCATION, NOTABLE_REPEATS)),
        "stage its transfers": sum(seconds for _, seconds in _unpinned(plain)) * _LIKELY_SHARE,
    }
    if total := sum(gains.values()):
        ways = " and ".join(way for way, gain in gains.items() if gain >= NOTABLE_SHARE * total)
        text = f"with no change to the program, `focl run` would {ways}. It also tunes the kernels."
        yield Advice(total * _LIKELY_SHARE**2, "", text)
