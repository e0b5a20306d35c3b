"""Everything that `focl bench` finds out about a device, and how it is shown."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from focl.api.device import Device
from focl.bench import latency, throughput
from focl.bench.comparison import check_limits
from focl.bench.measurement import Measurement
from focl.bench.results import Results, environment
from focl.driver.bare import BareQueue, Code, EmptyKernel
from focl.errors import ArgumentError
from focl.files import StrPath
from focl.profiling.page import Figure, Plot, Section, colours, save_page
from focl.profiling.tables import Format, Table
from focl.units import format_bytes, format_seconds

LATENCY = "Launch latency"
CLOCKS = "Clocks"
BANDWIDTH = "Bandwidth"
ARITHMETIC = "Peak arithmetic"

_TERMS = {
    LATENCY: [
        ("one by one, in bulk", "Each launch is waited for, or only every hundredth."),
        ("event", "The driver is asked for an object that stands for the launch."),
        ("profiling", "The queue is able to give timestamps."),
        ("round trip", "The host's time for an empty kernel, with its share of a wait."),
        ("queued, submit, start, end", "The driver's timestamps: when it was given the launch, "
         "when it passed that to the device, and when the kernel began and ended."),
        ("p90, p99", "Nine in ten samples were quicker than this, or 99 in 100."),
    ],
    BANDWIDTH: [
        ("up, down", "From the host to the device, and back."),
        ("plain", "The driver's own copy of ordinary host memory."),
        ("staged", "focl's copy of ordinary memory, through pinned chunks where that pays."),
        ("pinned", "A copy of page-locked host memory, which the device can reach directly."),
        ("on device", "From one array to another. Its bytes count once."),
    ],
    ARITHMETIC: [("wide", "The lanes of each vector. A multiply-add counts as two operations.")],
}  # fmt: skip
_PERCENTILES = {"Min": 0, "Median": 50, "p90": 90, "p99": 99, "Max": 100}
_RATE = "{:,.2f}".format

Sections = dict[str, Iterator[Measurement]]


def plan(dev: Device, code: Code, *, warm_up: int, launches: int, budget: float) -> Sections:
    """The measurements of each section, which are taken as they are asked for.

    With a prebuilt kernel nothing is compiled, so build times and arithmetic are left out.
    """
    check_limits(budget=budget)
    if isinstance(code.program, str) and not dev.info.compiler:
        raise ArgumentError(f"{dev.name} has no compiler. Pass --binary and --kernel.")
    bare = BareQueue(dev.context.driver)
    plain = EmptyKernel(bare, code)
    profiled = EmptyKernel(BareQueue(bare.context, profiling=True), code)
    sections = {
        LATENCY: latency.latencies(
            plain, profiled, warm_up=warm_up, launches=launches, budget=0.6 * budget
        ),
        CLOCKS: latency.clocks(profiled),
        BANDWIDTH: throughput.bandwidths(dev, bare, budget=0.2 * budget),
        "Allocation": throughput.allocations(dev, bare, budget=0.05 * budget),
    }
    if isinstance(code.program, str):
        sections["Building"] = throughput.builds(dev, budget=0.1 * budget)
        sections[ARITHMETIC] = throughput.arithmetic(dev, budget=0.05 * budget)
    return sections


@dataclass
class Survey:
    device: Device
    sections: dict[str, list[Measurement]] = field(default_factory=dict)

    def tables(self) -> list[Table]:
        special = {CLOCKS: _clock_table, BANDWIDTH: _bandwidth_table, ARITHMETIC: _arithmetic_table}
        return [special.get(title, _time_table)(title, row) for title, row in self.sections.items()]

    def notes(self) -> list[str]:
        return [
            "; ".join(f"{name}: {value}" for name, value in environment([self.device.info]).items())
        ]

    def save_samples(self, path: StrPath) -> None:
        seconds = {
            f"{title}: {measurement.name}": measurement.seconds
            for title, section in self.sections.items()
            for measurement in section
        }
        Results.taken_here(seconds, [self.device.info]).save(path)

    def save_page(self, path: StrPath) -> None:
        plots = {LATENCY: _latency_plot, BANDWIDTH: _bandwidth_plot}
        sections = [
            Section(
                table.title,
                plots=[plots[title](measured)] if title in plots else (),
                tables=[table],
                terms=_TERMS.get(title, ()),
            )
            for (title, measured), table in zip(self.sections.items(), self.tables(), strict=True)
        ]
        sections.append(Section("Machine", self.notes()))
        save_page(path, f"focl bench: {self.device.name}", sections)


def _time_table(title: str, section: list[Measurement]) -> Table:
    columns: dict[str, Format] = {"What": str, "Samples": "{:,}".format}
    columns |= dict.fromkeys(_PERCENTILES, format_seconds)
    rows = [
        [name, seconds.size, *np.percentile(seconds, list(_PERCENTILES.values())).tolist()]
        for name, seconds, _ in section
    ]
    return Table(title, columns, rows)


def _clock_table(title: str, section: list[Measurement]) -> Table:
    rows = [[name, float(np.median(seconds))] for name, seconds, _ in section]
    return Table(title, {"What": str, "Time": format_seconds}, rows)


def _bandwidth_table(title: str, section: list[Measurement]) -> Table:
    columns: dict[str, Format] = {"Size": format_bytes}
    columns |= dict.fromkeys(throughput.ROUTES, _RATE)
    sizes = sorted({each.work for each in section})
    rows = [[size, *(each.rate for each in section if each.work == size)] for size in sizes]
    return Table(f"{title}, GB/s", columns, rows)


def _arithmetic_table(title: str, section: list[Measurement]) -> Table:
    columns: dict[str, Format] = {"Type": str, "Billion operations a second": _RATE}
    return Table(title, columns, [[each.name, each.rate] for each in section])


def _latency_plot(section: list[Measurement]) -> Plot:
    shares = np.linspace(0, 100, 401)
    curves = [
        {"name": name, "x": np.percentile(seconds * 1e6, shares).tolist(), "y": shares.tolist()}
        for name, seconds, _ in section
    ]
    return _plot(
        "How the times are spread.",
        curves,
        "µs",
        "% of launches that were quicker",
        y_scale="linear",
    )


def _bandwidth_plot(section: list[Measurement]) -> Plot:
    sizes, *rates = map(list, zip(*_bandwidth_table(BANDWIDTH, section).rows, strict=True))
    curves = [
        {"name": route, "x": sizes, "y": rate}
        for route, rate in zip(throughput.ROUTES, rates, strict=True)
    ]
    return _plot(
        "The rate of each route, by the size of the copy.", curves, "bytes", "GB/s", y_scale="log"
    )


def _plot(caption: str, curves: list[Figure], x: str, y: str, *, y_scale: str) -> Plot:
    layout = {
        "height": 380 + 20 * len(curves),
        "xaxis": {"title": {"text": x}, "type": "log"},
        "yaxis": {"title": {"text": y}, "type": y_scale},
    }
    lines = ({"mode": "lines", "line": {"color": each}} for each in colours(len(curves)))
    return Plot(caption, {"data": [*map(operator.or_, curves, lines)], "layout": layout})
