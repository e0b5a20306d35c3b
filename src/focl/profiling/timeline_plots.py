"""A run over time: each command singly where they are few, and the device's load where not."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from focl.profiling.capture import OTHERS, Process, all_captures, all_rows
from focl.profiling.overview import BINS, Overview
from focl.profiling.page import GREY, SECONDS, Figure, Plot, plot_text, short_text
from focl.profiling.records import Command
from focl.profiling.tables import format_shape
from focl.profiling.timeline import END, START
from focl.profiling.tracks import first_moment, label, lay_out
from focl.units import format_bytes, format_seconds

# A browser draws this many bars in about a second.
MAX_BARS = 5000
_MOST_LOADS = 8
_SPANS = "host spans"

Palette = Mapping[str, str]
"""The colours of the costliest commands, by their labels."""


class _Bar(NamedTuple):
    start: int
    end: int
    lane: str
    name: str
    series: str
    detail: str


def plots(run: Sequence[Process], palette: Palette) -> Iterator[Plot]:
    zero = first_moment(run)
    commands: list[_Bar] = []
    spans: list[_Bar] = []
    for process in run:
        shift, prefix = process.clock_offset - zero, f"{process.name}: " * (len(run) > 1)
        for bar in _bars(process, palette):
            bar = bar._replace(start=bar.start + shift, end=bar.end + shift, lane=prefix + bar.lane)
            (spans if bar.series == _SPANS else commands).append(bar)
    commands, spans = (
        sorted(each, key=lambda bar: bar.end)[-MAX_BARS:] for each in (commands, spans)
    )
    total, is_sampled = (
        sum(row.count for row in all_rows(run)),
        any(x.estimated for x in all_rows(run)),
    )
    caption = "Each command and span. Drag to zoom."
    if len(commands) < total:
        loads = [(x, x.overview, p) for p in run for x in all_captures([p]) if x.overview]
        for capture, overview, process in loads[:_MOST_LOADS]:
            whose = f"{process.name}, " * (len(run) > 1) + capture.device
            text = f"The whole run: how busy {whose} was" + ", estimated from samples" * is_sampled
            yield Plot(f"{text}.", _load(overview, process.clock_offset - zero, palette))
        caption = (
            f"Single commands: {len(commands):,} are drawn here and {total - len(commands):,} are "
            "not, so a gap need not be idle time. Drag to zoom."
        )
    if commands or spans:
        since = commands[0].start if commands and len(commands) < total else 0
        yield Plot(caption, _singly([*commands, *(x for x in spans if x.end >= since)], palette))


def _load(overview: Overview, shift: int, palette: Palette) -> Figure:
    series, width, load = [], overview.width * 1e-9, np.zeros(BINS)
    for command, busy, counts in sorted(overview.series, key=lambda each: -each.busy.sum()):
        used, name = np.flatnonzero(counts), label(command)
        starts = ((overview.start + shift) * 1e-9 + used * width).tolist()
        hovers = [
            _hover(f"{counts[at]:,} × {name}", start, busy[at] * 1e-9, _detail(command))
            for at, start in zip(used, starts, strict=True)
        ]
        shares = (busy[used] / overview.width).tolist()
        series.append(
            _bar_series(name, palette.get(name, GREY), hovers)
            | {"x": starts, "y": shares, "width": width, "offset": 0, "showlegend": name in palette}
        )
        load[used] += shares
    top = max(1.0, float(load.max()))
    axes = {"xaxis": SECONDS, "yaxis": {"tickformat": ".0%", "range": [0, top], "fixedrange": True}}
    return {
        "data": series,
        "layout": {"barmode": "stack", "height": 260, "showlegend": True, **axes},
    }


def _singly(bars: Sequence[_Bar], palette: Palette) -> Figure:
    groups: dict[str, list[_Bar]] = {name: [] for name in palette}
    for bar in bars:
        groups.setdefault(bar.series, []).append(bar)
    lanes = sorted({bar.lane for bar in bars})
    series = []
    for name, group in filter(lambda each: each[1], groups.items()):
        starts, lengths = [x.start / 1e9 for x in group], [(x.end - x.start) / 1e9 for x in group]
        hovers = [_hover(x.name, x.start / 1e9, (x.end - x.start) / 1e9, x.detail) for x in group]
        colour = palette.get(name, GREY)
        series.append(
            _bar_series(name, colour, hovers)
            | {"orientation": "h", "width": 0.6, "base": starts, "x": lengths}
            | {
                "y": [lanes.index(bar.lane) for bar in group],
                "opacity": 0.5 if name == _SPANS else 1,
            }
            # The outline keeps a command visible when it is narrower than a pixel.
            | {"marker": {"color": colour, "line": {"color": colour, "width": 0.5}}}
        )
    names = {"tickvals": [*range(len(lanes))], "ticktext": [*map(short_text, lanes)]}
    yaxis = {**names, "range": [len(lanes) - 0.5, -0.5], "fixedrange": True, "zeroline": False}
    layout = {"barmode": "overlay", "height": 170 + 30 * len(lanes), "showlegend": True}
    return {"data": series, "layout": layout | {"xaxis": SECONDS, "yaxis": yaxis}}


def _bars(process: Process, palette: Palette) -> Iterator[_Bar]:
    layout, latest = lay_out(process), slice(-MAX_BARS, None)
    for track in layout.spans:
        for index in track.indices[latest].tolist():
            span = process.spans[index]
            yield _Bar(span.start, span.end, track.name, span.name, _SPANS, "a span of host code")
    for track in layout.queues:
        origins, origin, times = layout.timeline.select(track.indices[latest])
        for index, (start, end) in zip(origin, times[:, [START, END]].tolist(), strict=True):
            name = label(command := origins[index].command)
            series = name if name in palette else OTHERS
            yield _Bar(start, end, track.name, name, series, _detail(command))


def _detail(command: Command) -> str:
    if command.kind != "kernel":
        return f"size {format_bytes(command.nbytes)}"
    return ", ".join(filter(None, [f"size {format_shape(command.size)}", command.variant]))


def _hover(name: str, start: float, seconds: float, detail: str) -> str:
    lines = [name, f"start {start:.6f} s", f"duration {format_seconds(seconds)}", detail]
    return "<br>".join(map(plot_text, lines))


def _bar_series(name: str, colour: str, hovers: list[str]) -> dict[str, Any]:
    hover = {"hovertext": hovers, "hoverinfo": "text"}
    return {"type": "bar", "name": short_text(name), "marker": {"color": colour}, **hover}
