"""The tables and notes of a profile."""

from collections.abc import Iterator, Sequence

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
    transfer_rows,
)
from focl.profiling.stats import Stats, grouped
from focl.profiling.tables import Estimate, Format, Table, format_shape
from focl.units import format_bytes, format_seconds

COUNT, SHARE, RATIO = "{:,}".format, "{:.1%}".format, "{:.2f}×".format


def tables(processes: Sequence[Process], by_size: bool) -> list[Table]:
    every = [
        _kernels(processes, by_size),
        _resources(processes),
        _tuning(processes),
        _transfers(processes),
        _spans(processes),
        _totals(processes),
    ]
    return [table for table in every if table.rows]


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
    if dropped := sum(capture.dropped for capture in all_captures(processes)):
        yield f"Oldest commands dropped from the timeline, but not from the tables: {dropped:,}."
    passes = sum(total.times for process in processes for total in process.span_totals)
    if dropped := passes - sum(len(process.spans) for process in processes):
        yield f"Oldest spans dropped from the timeline, but not from the tables: {dropped:,}."


def comparison(before: Sequence[Process], after: Sequence[Process]) -> Table:
    """Set the mean times of two profiles side by side."""
    sides = [
        grouped(all_rows(side), lambda command: (command.name, command.kind))
        for side in (before, after)
    ]
    rows = []
    for key in sides[0] | sides[1]:
        pair = [side.get(key) for side in sides]
        counts = [stats.count if stats else 0 for stats in pair]
        old, new = (_marked(stats.mean, stats.estimated) if stats else None for stats in pair)
        estimated = any(stats and stats.estimated for stats in pair)
        ratio = _marked(new / old, estimated) if old and new else None
        rows.append([*key, *counts, old, new, ratio])
    columns: dict[str, Format] = {
        "Name": str,
        "Kind": str,
        "Count before": COUNT,
        "Count after": COUNT,
        "Mean before": format_seconds,
        "Mean after": format_seconds,
        "After / before": RATIO,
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
    rows = [
        [tuning.kernel, tuning.sizes, tuning.variant, tuning.gain, tuning.reason or None]
        for process in processes
        for tuning in process.tunings
    ]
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
        for name, times, total in process.span_totals:
            totals.add(name, total, times)
    rows = [[name, times, total, total / times] for name, times, total in totals.rows.values()]
    columns: dict[str, Format] = {"Span": str, "Count": COUNT}
    return Table("Spans", columns | {"Total": format_seconds, "Mean": format_seconds}, rows)


def _totals(processes: Sequence[Process]) -> Table:
    rows = []
    for process in processes:
        for capture in process.captures:
            estimated = any(row.estimated for row in capture.rows)
            launches = sum(row.count for row in capture.rows if row.command.kind == "kernel")
            idle = max(0.0, capture.elapsed - capture.busy)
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
