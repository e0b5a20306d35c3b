"""The tables and notes of a profile."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from focl.profiling.capture import (
    HostTotals,
    Process,
    all_captures,
    all_rows,
    by_array,
    by_kernel,
    by_kernel_and_size,
    kernel_rows,
    runs_of,
    transfer_rows,
)
from focl.profiling.limits import all_limits
from focl.profiling.records import STILL_SEARCHING, Tuning
from focl.profiling.stats import Stats, grouped
from focl.profiling.tables import Estimate, Format, Table, format_shape
from focl.units import format_bytes, format_count, format_seconds

LIMITS, AS_WRITTEN = "Distance from the limit", "as written"
COUNT, SHARE, RATIO = "{:,}".format, "{:.1%}".format, "{:.2f}×".format


def tables(processes: Sequence[Process], by_size: bool) -> list[Table]:
    """If there are several runs, each row names its own."""
    runs = {name: _tables(run, by_size) for name, run in runs_of(processes).items()}
    every = next(iter(runs.values()), [])
    if len(runs) > 1:
        every = [
            Table(
                first.title,
                {"Run": str, **first.columns},
                [[name, *row] for name, own in runs.items() for row in own[place].rows],
            )
            for place, first in enumerate(every)
        ]
    return [table for table in (*every, _totals(processes)) if table.rows]


def _tables(run: Sequence[Process], by_size: bool) -> list[Table]:
    kernels = _kernels(run, by_size), _limits(run, by_size), _resources(run), _tuning(run)
    return [*kernels, _transfers(run), _spans(run)]


def notes(processes: Sequence[Process]) -> Iterator[str]:
    """Say what the tables and the timeline leave out."""
    rows = all_rows(processes)
    if not rows:
        yield "No commands were recorded."
    if any(row.estimated for row in rows):
        kernels = kernel_rows(processes)
        timed, launched = sum(row.timed for row in kernels), sum(row.count for row in kernels)
        yield f"~ marks an estimate: {timed:,} of {launched:,} launches were timed."
    if impossible := sum(row.impossible for row in rows):
        yield f"Commands with impossible timestamps, counted but not timed: {impossible:,}."
    if unfinished := sum(row.unfinished for row in rows):
        yield f"Commands not finished yet, or on a queue without profiling: {unfinished:,}."
    if any((limit.share or 0) > 1 for limit in all_limits(processes)):
        yield "A kernel can pass the peak of the memory when its data stays in a cache."
    if dropped := sum(capture.dropped for capture in all_captures(processes)):
        yield f"Oldest commands that are in the tables, but are no longer kept singly: {dropped:,}."
    passes = sum(total.times for process in processes for total in process.span_totals)
    if dropped := passes - sum(len(process.spans) for process in processes):
        yield f"Oldest spans that are in the tables, but are no longer kept singly: {dropped:,}."


def comparison(before: Sequence[Process], after: Sequence[Process]) -> Table:
    """Set the mean times of two profiles side by side. What has lost most time comes first."""
    sides = [
        grouped(all_rows(side), lambda command: (command.name, command.kind))
        for side in (before, after)
    ]
    rows: list[list[Any]] = []
    for key in sides[0] | sides[1]:
        pair = [side.get(key) for side in sides]
        counts = [stats.count if stats else 0 for stats in pair]
        old, new = (_marked(stats.mean, stats.estimated) if stats else None for stats in pair)
        estimated = any(stats and stats.estimated for stats in pair)
        ratio = _marked(new / old, estimated) if old and new else None
        totals = [stats.total if stats else 0 for stats in pair]
        rows.append([*key, *counts, old, new, ratio, _marked(totals[1] - totals[0], estimated)])
    rows.sort(key=lambda row: ((row[-2] or 1) <= 1, -row[-1]))
    columns: dict[str, Format] = {
        "Name": str,
        "Kind": str,
        "Count before": COUNT,
        "Count after": COUNT,
        "Mean before": format_seconds,
        "Mean after": format_seconds,
        "After / before": RATIO,
        "Time added": format_seconds,
    }
    return Table("Comparison", columns, rows)


def _kernels(processes: Sequence[Process], by_size: bool) -> Table:
    groups = by_kernel_and_size(processes).values() if by_size else by_kernel(processes).values()
    whole = sum(stats.total for stats in groups)
    rows = []
    for stats in groups:
        share = stats.total / whole if stats.timed and whole else None
        figures = [_total(stats), share, stats.mean, stats.median, stats.p99, stats.min, stats.max]
        marked = [_marked(figure, stats.estimated) for figure in figures]
        size = [format_shape(stats.command.size) or "other"] if by_size else []
        rows.append([stats.command.name, *size, stats.count, *marked])
    columns: dict[str, Format] = {"Kernel": str, "Size": str} if by_size else {"Kernel": str}
    columns |= {"Count": COUNT, "Total": format_seconds, "Share": SHARE}
    columns |= dict.fromkeys(["Mean", "Median", "p99", "Min", "Max"], format_seconds)
    return Table("Kernels", columns, rows)


def _limits(processes: Sequence[Process], by_size: bool) -> Table:
    rows = []
    for limit in all_limits(processes, by_size):
        work, command, seconds = limit.work, limit.stats.command, limit.seconds
        figures: list[float | None] = []
        for count in (work.nbytes, limit.operations):
            figures += [count, count / seconds / 1e9 if count is not None and seconds else None]
        is_estimate = work.is_estimate or limit.stats.estimated
        marked = [_marked(each, is_estimate) for each in (*figures, limit.share)]
        size = [format_shape(command.size) or "other"] * by_size
        rows.append([command.name, *size, *marked, limit.bound, work.why or None])
    columns: dict[str, Format] = {"Kernel": str, "Size": str} if by_size else {"Kernel": str}
    columns |= {"Least bytes": format_bytes, "GB/s": _three_digits}
    columns |= {"Operations": format_count, "GFLOP/s": _three_digits, "Of the peak": SHARE}
    return Table(LIMITS, columns | {"Bound by": str, "Why no number": str}, rows)


def medians(tuning: Tuning) -> dict[str, float]:
    """The typical time of each setting that was measured. The first is how the search began."""
    times: dict[str, list[float]] = {}
    for trial in tuning.history:
        times.setdefault(trial.setting, []).append(trial.seconds)
    found = {setting: float(np.median(each)) for setting, each in times.items()}
    if AS_WRITTEN not in found and tuning.gain not in (None, 1) and tuning.variant in found:
        return {AS_WRITTEN: found[tuning.variant] * (tuning.gain or 1), **found}
    return dict(sorted(found.items(), key=lambda each: each[0] != AS_WRITTEN))


def _tuning_row(tuning: Tuning) -> list[object]:
    if tuning.reason != STILL_SEARCHING:
        return [tuning.kernel, tuning.sizes, tuning.variant, tuning.gain, tuning.reason or None]
    times = medians(tuning)
    if len(times) < 2:
        return [tuning.kernel, tuning.sizes, STILL_SEARCHING, None, "nothing else was timed yet"]
    best = min(times, key=times.__getitem__)
    gain = Estimate(next(iter(times.values())) / (times[best] or 1e-9))
    return [tuning.kernel, tuning.sizes, STILL_SEARCHING, gain, f"the best so far is {best}"]


def _resources(processes: Sequence[Process]) -> Table:
    rows = [
        [
            name,
            format_shape(stats.command.local or ()) or "driver's choice",
            needs.group_multiple,
            needs.local_memory,
            needs.private_memory,
            stats.command.variant or "as written",
        ]
        for name, stats in by_kernel(processes).items()
        if (needs := stats.command.resources)
    ]
    columns: dict[str, Format] = {
        "Kernel": str,
        "Work-group": str,
        "Preferred multiple": COUNT,
        "Local memory": format_bytes,
        "Private memory": format_bytes,
        "Last variant": str,
    }
    return Table("Resources", columns, rows)


def _tuning(processes: Sequence[Process]) -> Table:
    rows = [_tuning_row(tuning) for process in processes for tuning in process.tunings]
    columns: dict[str, Format] = {"Kernel": str, "Sizes": str, "Best variant": str}
    return Table("Tuning", columns | {"Gain": RATIO, "Why no more": str}, rows)


def _transfers(processes: Sequence[Process]) -> Table:
    arrays = by_array(processes)
    rows = [_transfer_row(name, stats) for (name, _), stats in arrays.items()]
    kinds = [kind for _, kind in arrays]
    for kind, stats in grouped(transfer_rows(processes), lambda command: command.kind).items():
        if kinds.count(kind) > 1:
            rows.append(_transfer_row("(all)", stats))
    columns: dict[str, Format] = {"Array": str, "Kind": str, "Count": COUNT}
    columns |= {"Bytes": format_bytes, "Total": format_seconds}
    columns |= dict.fromkeys(["Mean GB/s", "Min GB/s", "Max GB/s"], _three_digits)
    return Table("Transfers", columns, rows)


def _transfer_row(name: str, stats: Stats) -> list[object]:
    rates = [rate and rate / 1e9 for rate in (stats.rate, stats.min_rate, stats.max_rate)]
    return [name, stats.command.kind, stats.count, stats.nbytes, _total(stats), *rates]


def _spans(processes: Sequence[Process]) -> Table:
    totals = HostTotals()
    for process in processes:
        for name, times, total, *_ in process.span_totals:
            totals.add(name, total, times)
    rows = [[name, times, total, total / times] for name, times, total, *_ in totals.rows.values()]
    columns: dict[str, Format] = {"Span": str, "Count": COUNT}
    return Table("Spans", columns | {"Total": format_seconds, "Mean": format_seconds}, rows)


def _totals(processes: Sequence[Process]) -> Table:
    rows = []
    for process in processes:
        for capture in process.captures:
            estimated = any(row.estimated for row in capture.rows)
            launches = sum(row.count for row in capture.rows if row.command.kind == "kernel")
            is_blind = any(row.impossible and not row.timed for row in capture.rows)
            idle = None if is_blind else max(0.0, capture.elapsed - capture.busy)
            times = [_marked(seconds, estimated) for seconds in (capture.busy, idle)]
            rows.append([process.name, capture.device, launches, *times, capture.peak_memory])
    columns: dict[str, Format] = {"Process": str, "Device": str, "Kernels run": COUNT}
    columns |= {"Busy": format_seconds, "Idle": format_seconds, "Peak memory": format_bytes}
    return Table("Totals", columns, rows)


def _three_digits(figure: float) -> str:
    return np.format_float_positional(figure, precision=3, fractional=False, trim="-")


def _total(stats: Stats) -> float | None:
    return stats.total if stats.timed else None


def _marked(figure: float | None, estimated: bool) -> float | None:
    return Estimate(figure) if estimated and figure is not None else figure
