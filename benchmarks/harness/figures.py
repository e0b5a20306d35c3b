"""Fills the marked parts of the page of figures from saved results."""

import re
from collections import Counter
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.harness import tables

_MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_UNTUNED = "`FOCL_TUNE=0`"
_RATIOS = ["Geometric mean", "Median", "Worst", "First run", "Worst first run", _UNTUNED]
_SUMMARIES = ("geometric mean", "median", "worst")


class Suite(NamedTuple):
    label: str
    topic: str
    first: str = ""
    """The column of a program's first run. Without one, that is its row for a cold cache."""

    def speedups(self, run):
        """Each program's name, speed-up, and speed-up at first."""
        rows = {row["what"]: row for row in run["rows"] if not row["what"].startswith(_SUMMARIES)}
        for name, row in rows.items():
            if self.first in row.get("more", {}):
                yield name, row["speedup"], row["more"][self.first]
            elif name.endswith("large, warm"):
                yield name, row["speedup"], rows[name.replace("warm", "cold")]["speedup"]


SUITES = [
    Suite("Unchanged programs", "unported", "first pass"),
    Suite("Published programs", "published", "first five passes"),
    Suite("focl's six examples", "programs"),
]
# A label, a topic, how the row's name ends, and the peer.
_ROWS = [
    ("Published programs, first four seconds", "published", "four seconds", "PyOpenCL"),
    ("3,000 dependent short launches", "loops", "dependent launches", "PyOpenCL"),
    ("The same, each at a new size", "loops", "new sizes", "PyOpenCL"),
    ("A small upload, five launches and a download", "loops", "a round trip", "PyOpenCL"),
    ("The same on eight threads", "loops", "eight threads", "PyOpenCL"),
    ("One launch that joins no batch", "launches", "every call", "PyOpenCL at its best"),
    ("Uploading 16 MiB", "transfers", "(host)`, 16 MiB", "PyOpenCL"),
    ("Uploading 256 MiB", "transfers", "(host)`, 256 MiB", "PyOpenCL"),
    ("Downloading 256 MiB into a new array", "transfers", "()`, 256 MiB", "PyOpenCL"),
    ("Sum, add, cast and scan", "arrays", "cast, scan", "`pyopencl.array`"),
    ("The same", "arrays", "cast, scan", "CuPy"),
    ("Profiling each short launch", "profiling", "all timed", "PyOpenCL, events read by hand"),
    ("Profiling a sample of them", "profiling", "sampled", "no profile"),
    ("An assertion in a short kernel", "debugging", "(i < n) in saxpy, 20 launches", "NDEBUG"),
    ("Debug mode", "debugging", "Oclgrind: geometric mean", "Oclgrind"),
]  # fmt: skip


def by_machine(results):
    """{machine: {topic: run}}, from {topic: {device: run}}. Each PoCL names one CPU differently."""
    machines = {}
    for topic, runs in results.items():
        for device, run in runs.items():
            is_pocl = run["environment"]["driver"].startswith("Portable")
            machines.setdefault("PoCL" if is_pocl else device, {})[topic] = run
    return dict(sorted(machines.items()))


def filled(page, machines):
    parts = {"suites": _suites, "rows": _rows, "targets": _targets}
    return _MARKED.sub(lambda at: f"{at[1]}\n{parts[at[2]](machines)}\n\n{at[3]}", page)


def suites_of(machines):
    """Each suite that a machine has run, with its programs' speed-ups."""
    for suite in SUITES:
        for machine, runs in machines.items():
            if suite.topic in runs and (programs := [*suite.speedups(runs[suite.topic])]):
                yield suite, machine, programs


def _suites(machines):
    lines = []
    for suite, machine, programs in suites_of(machines):
        _, later, first = zip(*programs, strict=True)
        ratios = geometric_mean(later), median(later), min(later), geometric_mean(first), min(first)
        rows = machines[machine][suite.topic]["rows"]
        means = (row.get("more", {}) for row in rows if row["what"] == "geometric mean")
        ratios += (next(means, {}).get(_UNTUNED),)
        lines.append([suite.label, machine, *(f"{x:.2f}×" if x else "" for x in ratios)])
    return tables.table(["Programs", "Device", *_RATIOS], lines)


def _rows(machines):
    def speedup(run, ending, peer):
        for row in run["rows"] if run else ():
            if row["what"].endswith(ending) and row["peer"] == peer:
                return f"{row['speedup']:.2f}×"
        return ""

    lines = [
        [label, peer, *(speedup(runs.get(topic), ending, peer) for runs in machines.values())]
        for label, topic, ending, peer in _ROWS
    ]
    return tables.table(["Work", "Against", *machines], [each for each in lines if any(each[2:])])


def _targets(machines):
    titles = {
        topic: run["description"].partition("\n")[0].rstrip(".")
        for runs in machines.values()
        for topic, run in runs.items()
    }
    lines = [
        [f"`{topic}`", title, *(_score(runs.get(topic)) for runs in machines.values())]
        for topic, title in titles.items()
    ]
    return tables.table(["Topic", "What it measures", *machines], lines)


def _score(run):
    if run is None:
        return "not run"
    counts = Counter(tables.verdict(row) for row in run["rows"] if row["target"])
    met = counts["met"] + counts["met, within noise"]
    score = f"{met} of {counts.total()}" if counts else "no targets"
    return score + " (unfinished)" * bool(run["error"])
