"""The plots on a profile's page."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from focl.profiling.capture import OTHERS, Process
from focl.profiling.page import Figure, plot_text
from focl.profiling.records import Command, Tuning
from focl.profiling.tables import format_shape
from focl.profiling.timeline import END, START
from focl.profiling.tracks import first_moment, label, lay_out
from focl.units import format_bytes, format_seconds

# A browser draws this many bars in about a second.
MAX_BARS = 5000
MAX_HISTORIES = 24

_COLOURS = ["#2f6fdf", "#e8710a", "#1e9e62", "#d6336c", "#7c4dcc", "#0c9bb3", "#b8860b", "#6b7785"]
_SECONDS = {"exponentformat": "SI", "minexponent": 0, "ticksuffix": "s"}


class _Bar(NamedTuple):
    start: int
    end: int
    lane: str
    name: str
    detail: str


def figures(processes: Sequence[Process]) -> Iterator[Figure]:
    if timeline := _timeline(processes):
        yield timeline
    tunings = [tuning for process in processes for tuning in process.tunings if tuning.history]
    states = dict.fromkeys(trial.state for tuning in tunings for trial in tuning.history)
    colours = dict(zip(states, cycle(_COLOURS)))
    yield from (_history(tuning, colours) for tuning in tunings[:MAX_HISTORIES])


def _timeline(processes: Sequence[Process]) -> Figure | None:
    zero = first_moment(processes)
    bars = []
    for process in processes:
        shift = process.clock_offset - zero
        prefix = f"{process.name}: " if len(processes) > 1 else ""
        for bar in _bars(process):
            start, end = bar.start + shift, bar.end + shift
            bars.append(bar._replace(start=start, end=end, lane=plot_text(prefix + bar.lane)))
    if not bars:
        return None
    shown = sorted(bars, key=lambda bar: bar.end)[-MAX_BARS:]
    lanes = list(dict.fromkeys(bar.lane for bar in bars))
    part = f" of the last {MAX_BARS:,} commands and spans" if len(bars) > MAX_BARS else ""
    return {
        "data": [_series(name, group, colour) for name, group, colour in _coloured(shown)],
        "layout": {
            "title": {"text": f"Timeline{part} (drag to zoom)", "x": 0},
            "barmode": "overlay",
            "height": 220 + 36 * len(lanes),
            "xaxis": {"zeroline": False, **_SECONDS},
            "yaxis": {
                "type": "category",
                "categoryarray": lanes[::-1],
                "fixedrange": True,
                "automargin": True,
            },
        },
    }


def _bars(process: Process) -> Iterator[_Bar]:
    layout = lay_out(process)
    # One more than can be shown tells the caller that some were left out.
    latest = slice(-MAX_BARS - 1, None)
    for track in layout.spans:
        for index in track.indices[latest].tolist():
            span = process.spans[index]
            yield _Bar(span.start, span.end, track.name, span.name, "host span")
    for track in layout.queues:
        origins, origin, times = layout.timeline.select(track.indices[latest])
        for index, (start, end) in zip(origin, times[:, [START, END]].tolist(), strict=True):
            command = origins[index].command
            yield _Bar(start, end, track.name, label(command), _detail(command))


def _detail(command: Command) -> str:
    if command.kind != "kernel":
        return format_bytes(command.nbytes)
    return ", ".join(filter(None, [f"size {format_shape(command.size)}", command.variant]))


def _coloured(bars: Sequence[_Bar]) -> Iterator[tuple[str, list[_Bar], str]]:
    """Give the costliest names a colour each. The rest share the last one."""
    groups: dict[str, list[_Bar]] = {}
    for bar in bars:
        groups.setdefault(bar.name, []).append(bar)
    ranked = sorted(groups.items(), key=lambda item: sum(bar.start - bar.end for bar in item[1]))
    if len(ranked) > len(_COLOURS):
        rest = [bar for _, group in ranked[len(_COLOURS) - 1 :] for bar in group]
        ranked[len(_COLOURS) - 1 :] = [(OTHERS, rest)]
    for (name, group), colour in zip(ranked, _COLOURS, strict=False):
        yield name, group, colour


def _series(name: str, bars: Sequence[_Bar], colour: str) -> dict[str, Any]:
    return {
        "type": "bar",
        "orientation": "h",
        "name": plot_text(name),
        "y": [bar.lane for bar in bars],
        "base": [bar.start / 1e9 for bar in bars],
        "x": [(bar.end - bar.start) / 1e9 for bar in bars],
        "hovertext": [_hover(bar) for bar in bars],
        "hoverinfo": "text",
        "width": 0.6,
        # The outline keeps a command visible when it is narrower than a pixel.
        "marker": {"color": colour, "line": {"color": colour, "width": 0.5}},
    }


def _hover(bar: _Bar) -> str:
    lines = [bar.name, format_seconds((bar.end - bar.start) / 1e9), bar.detail]
    return "<br>".join(map(plot_text, lines))


def _history(tuning: Tuning, colours: Mapping[str, str]) -> Figure:
    series = []
    for state in dict.fromkeys(trial.state for trial in tuning.history):
        trials = [trial for trial in tuning.history if trial.state == state]
        series.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": plot_text(state),
                "x": [trial.at for trial in trials],
                "y": [trial.seconds for trial in trials],
                "hovertext": [plot_text(trial.setting) for trial in trials],
                "marker": {"size": 5, "color": colours[state]},
            }
        )
    title = plot_text(f"Tuning of {tuning.kernel} at {tuning.sizes}: {tuning.variant}")
    return {
        "data": series,
        "layout": {
            "title": {"text": title, "x": 0},
            "height": 320,
            "showlegend": True,
            "xaxis": {"title": {"text": "time into tuning"}, "zeroline": False, **_SECONDS},
            "yaxis": {"title": {"text": "seconds per launch"}, "type": "log", "tickformat": "~s"},
        },
    }
