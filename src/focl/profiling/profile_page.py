"""The page of a profile. It opens with the answer, and the evidence follows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from focl.files import StrPath
from focl.profiling import summary, timeline_plots
from focl.profiling.advice import advice_by_run
from focl.profiling.capture import OTHERS, Process, all_captures, all_rows, by_kernel, runs_of
from focl.profiling.limits import Limit, all_limits
from focl.profiling.page import (
    GREY,
    SECONDS,
    Figure,
    Plot,
    Section,
    colours,
    plot_text,
    save_page,
    short_text,
)
from focl.profiling.records import STILL_SEARCHING, Peaks, Tuning
from focl.profiling.stats import grouped
from focl.profiling.tables import Table
from focl.profiling.timeline_plots import Palette
from focl.profiling.tracks import label
from focl.units import format_seconds

MAX_TUNINGS = 24
_COLOURED = 8
_MOST_BARS = 8
_MOST_CHANGES = 20
_ROOFLINE = (
    "The line is the most that the device was measured to do: its memory sets the slope, and its "
    "arithmetic the flat part. The farther a kernel lies below it, the more there is to gain."
)
_TERMS = [
    ("Least bytes", "The launches' traffic if each element is read once and written once."),
    ("Operations", "Floating-point additions, products, quotients and calls of functions."),
    ("Of the peak", "The share of the nearer limit: the memory's bandwidth, or the arithmetic."),
]  # fmt: skip


def save(path: StrPath, processes: Sequence[Process], by_size: bool) -> None:
    runs, palette = runs_of(processes), _palette(processes)
    tables = {each.title: each for each in summary.tables(processes, by_size)}

    def of_each_run(plots: Any) -> list[Plot]:
        return [
            plot._replace(caption=f"{name}: " * (len(runs) > 1) + plot.caption)
            for name, run in runs.items()
            for plot in plots(run, palette)
        ]

    rooflines = of_each_run(lambda run, palette: _rooflines(all_limits(run, by_size), palette))
    tunings = [(each, name) for name, run in runs.items() for each in _ranked_tunings(run)]
    tuned = [_tuning(each, f"{name}: " * (len(runs) > 1)) for each, name in tunings[:MAX_TUNINGS]]
    left_out = f"{len(tunings) - MAX_TUNINGS:,} kernels that took less time have no plot."
    advice = advice_by_run(processes)
    sections = [
        Section("Where the time went", plots=of_each_run(_shares)),
        Section("Advice", ["Nothing stands out."] * (not advice), advice),
        Section("Roofline", [_ROOFLINE] * bool(rooflines), plots=rooflines),
        Section("Timeline", plots=of_each_run(timeline_plots.plots)),
        Section("Notes", [*summary.notes(processes)]),
    ]
    for title, table in tables.items():
        section = Section(title, tables=[table], terms=_TERMS * (title == summary.LIMITS))
        if title == "Tuning":
            section = section._replace(text=[left_out] * bool(tunings[MAX_TUNINGS:]), plots=tuned)
        sections.append(section)
    save_page(path, "Profile of " + ", ".join(runs), sections)


def save_comparison(path: StrPath, table: Table, before: str, after: str) -> None:
    rows = table.records()
    slower = [row for row in rows if (row["After / before"] or 0) > 1]
    verdict = "Nothing took longer on average."
    if slower:
        worst = slower[0]
        verdict = (
            f"{worst['Name']} lost the most time: it went from "
            f"{format_seconds(worst['Mean before'])} to {format_seconds(worst['Mean after'])}."
        )
    rows = rows[:_MOST_CHANGES]
    names = [
        row["Name"] if row["Kind"] == "kernel" else f"{row['Kind']} {row['Name']}" for row in rows
    ]
    series = []
    for side, run, colour in (("before", before, GREY), ("after", after, colours(1)[0])):
        totals = [(row[f"Mean {side}"] or 0) * row[f"Count {side}"] for row in rows]
        texts = [*map(format_seconds, totals)]
        series.append(_bars(totals, texts, colour) | {"name": short_text(f"{side}: {run}", 60)})
    plot = Plot("The total time of each. What got slower comes first.", _ranking(names, series))
    text = [f"Before is {before}, and after is {after}. One run of each does not show the noise."]
    sections = [
        Section("What changed", text, [verdict], [plot]),
        Section(table.title, tables=[table]),
    ]
    save_page(path, f"{before} against {after}", sections)


def _palette(processes: Sequence[Process]) -> Palette:
    """Kernels are served first, and the costliest of them."""
    totals = grouped(all_rows(processes), label)
    ranked = sorted(totals, key=lambda name: totals[name].command.kind != "kernel")
    return dict(zip(ranked, colours(_COLOURED), strict=False))


def _shares(run: Sequence[Process], palette: Palette) -> Iterator[Plot]:
    totals = [(name, each.total) for name, each in grouped(all_rows(run), label).items()]
    if totals[_MOST_BARS:]:
        totals[_MOST_BARS - 1 :] = [(OTHERS, sum(total for _, total in totals[_MOST_BARS - 1 :]))]
    used = [each for each in all_captures(run) if each.rows]
    whole, busy = sum(each.elapsed for each in used), sum(each.busy for each in used)
    if not (totals and whole):
        return
    caption = f"Commands ran for {format_seconds(busy)} of {format_seconds(whole)}."
    names, seconds = zip(*totals, ("no command", max(whole - busy, 0)), strict=True)
    texts = [f"{format_seconds(each)}, {each / whole:.0%}" for each in seconds]
    yield Plot(
        caption, _ranking(names, [_bars(seconds, texts, [palette.get(x, GREY) for x in names])])
    )


def _rooflines(limits: Sequence[Limit], palette: Palette) -> Iterator[Plot]:
    placed = [each for each in limits if each.operations and each.work.nbytes and each.seconds]
    for peaks in dict.fromkeys(each.peaks for each in placed if each.peaks):
        own = [each for each in placed if each.peaks == peaks]
        caption = f"The device's memory moves {peaks.memory / 1e9:,.0f} GB/s."
        if missing := len(limits) - len(placed):
            caption += f" Kernels without arithmetic or without a count are not shown: {missing}."
        yield Plot(caption, _roofline(peaks, own, palette))


def _roofline(peaks: Peaks, limits: Sequence[Limit], palette: Palette) -> Figure:
    points, intensities = [], []
    for limit in limits:
        name, operations = label(limit.stats.command), limit.operations or 0
        intensities.append(intensity := operations / (limit.work.nbytes or 1))
        hover = f"{plot_text(name)}<br>{limit.share or 0:.0%} of the peak<br>bound by {limit.bound}"
        points.append(
            {"x": [intensity], "y": [operations / limit.seconds / 1e9], "name": short_text(name)}
            | {"mode": "markers", "marker": {"size": 11, "color": palette.get(name, GREY)}}
            | {"hovertext": hover, "hoverinfo": "text", "showlegend": name in palette}
        )
    ridge = peaks.singles / peaks.memory
    low, high = min(*intensities, ridge) / 4, max(*intensities, ridge) * 4
    roofs = {"single precision": peaks.singles}
    if peaks.doubles and any(each.work.doubles for each in limits):
        roofs["double precision"] = peaks.doubles
    lines = []
    for (name, peak), dash in zip(roofs.items(), ("solid", "dash"), strict=False):
        corners = [low, max(peak / peaks.memory, low), high]
        heights = [min(each * peaks.memory, peak) / 1e9 for each in corners]
        style = {"mode": "lines", "line": {"color": GREY, "dash": dash}, "hoverinfo": "skip"}
        lines.append({"x": corners, "y": heights, "name": name, **style})
    axes = {
        axis: {"title": {"text": title}, "type": "log", "dtick": 1}
        for axis, title in (("xaxis", "operations for each byte"), ("yaxis", "GFLOP/s"))
    }
    return {"data": [*points, *lines], "layout": {"height": 330, "showlegend": True, **axes}}


def _ranked_tunings(run: Sequence[Process]) -> list[Tuning]:
    """Those that have something to compare, of the costliest kernels first."""
    order = {name: place for place, name in enumerate(by_kernel(run))}
    tunings = [x for process in run for x in process.tunings if len(summary.medians(x)) > 1]
    return sorted(tunings, key=lambda each: order.get(each.kernel, math.inf))


def _tuning(tuning: Tuning, prefix: str) -> Plot:
    times = summary.medians(tuning)
    [(first, plain), *others] = times.items()
    others.sort(key=lambda each: (each[0] != tuning.variant, each[1]))
    names, seconds = zip((first, plain), *others[: _MOST_BARS - 1], strict=True)
    texts = [f"{format_seconds(each)}, {plain / (each or 1e-9):.2f}×" for each in seconds]
    is_open = tuning.reason == STILL_SEARCHING
    tints = [colours(3)[2] if each == tuning.variant else GREY for each in names]
    state = (
        "The search goes on. Green is in use." if is_open else f"The winner is {tuning.variant}."
    )
    caption = f"{prefix}{tuning.kernel} at {tuning.sizes}, the time of one launch. {state}"
    return Plot(caption, _ranking(names, [_bars(seconds, texts, tints)]))


def _bars(seconds: Sequence[float], texts: Sequence[str], colour: object) -> dict[str, Any]:
    labels = {"text": texts, "textposition": "auto", "cliponaxis": False, "hoverinfo": "text"}
    places = {"x": seconds, "y": [*range(len(seconds))], "orientation": "h"}
    return {"type": "bar", "marker": {"color": colour}, **places, **labels}


def _ranking(names: Sequence[str], series: Sequence[dict[str, Any]]) -> Figure:
    """Horizontal bars, from the top down."""
    ticks = {"tickvals": [*range(len(names))], "ticktext": [short_text(x, 32) for x in names]}
    yaxis = {**ticks, "range": [len(names) - 0.5, -0.5], "fixedrange": True, "zeroline": False}
    data = [each | {"hovertext": [*map(plot_text, names)]} for each in series]
    height = 30 + (30 + 24 * len(names)) * len(series)
    layout = {"height": height, "showlegend": len(series) > 1, "xaxis": SECONDS, "yaxis": yaxis}
    return {"data": data, "layout": layout}
