"""The page of published figures, in Markdown, from saved results."""

import operator
from collections import Counter

from benchmarks.harness.rows import FEWEST_PAIRS
from focl.units import format_bytes, format_seconds

_INTRODUCTION = """\
# Figures

`python -m benchmarks` writes this page from the results in `benchmarks/results/`;
[Benchmarks](benchmarks.md) explains the method. A speed-up is the peer's time over focl's, so more
is better, and its 95% interval follows in brackets. "Within noise" marks a target that lies inside
that interval."""

_COLUMNS = ["", "focl", "peer", "peer's figure", "speed-up", "target", "verdict", "note"]
_HOLDS = {"≥": operator.ge, "≤": operator.le}
_FORMATS = {"s": format_seconds, "B": format_bytes, "%": "{:.1%}".format}


def page(results):
    """`results` is {topic: {device: run}}, with the topics in the order of the page."""
    parts = [_INTRODUCTION, _summary(results)]
    for topic, runs in results.items():
        heading, method = _heading_and_method(runs)
        parts += [f"## {heading}", method, f"Command: `python -m benchmarks {topic}`"]
        parts += [_section(device, runs[device]) for device in sorted(runs)]
    return "\n\n".join(filter(None, parts)) + "\n"


def verdict(row):
    if not row["target"]:
        return ""
    if (row.get("pairs") or FEWEST_PAIRS) < FEWEST_PAIRS:
        return "too few pairs"
    holds, limit = _HOLDS[row["target"]["sign"]], row["target"]["limit"]
    value = row["figure"] if row["speedup"] is None else row["speedup"]
    word = "met" if holds(value, limit) else "missed"
    if row["interval"] and row["interval"][0] < limit < row["interval"][1]:
        return f"{word}, within noise"
    return word


def cells(row):
    return [
        row["what"],
        _figure(row["figure"], row["unit"]),
        row["peer"],
        _figure(row["peer_figure"], row["unit"]),
        _speedup(row),
        _target(row),
        verdict(row),
        "; ".join(filter(None, [*_more(row), row["note"]])),
    ]


def _more(row):
    return [f"{heading} {_number(each)}×" for heading, each in row.get("more", {}).items()]


def _heading_and_method(runs):
    newest = max(runs.values(), key=lambda run: run["environment"]["date"])
    heading, _, method = newest["description"].partition("\n")
    return heading.rstrip("."), method.strip()


def _summary(results):
    devices = sorted({device for runs in results.values() for device in runs})
    lines = [
        [_heading_and_method(runs)[0], *(_score(runs.get(device)) for device in devices)]
        for runs in results.values()
    ]
    return _table(["targets met", *devices], lines)


def _score(run):
    if run is None:
        return "not run"
    counts = Counter(verdict(row) for row in run["rows"] if row["target"])
    met = counts["met"] + counts["met, within noise"]
    score = f"{met} of {counts.total()}" if counts else "no targets"
    if close := counts["missed, within noise"]:
        score += f", and {close} more within noise"
    return f"{score} (unfinished)" if run["error"] else score


def _section(device, run):
    facts = "; ".join(f"{k}: {v}" for k, v in run["environment"].items() if k != "device")
    table = _table(_COLUMNS, [cells(row) for row in run["rows"]])
    failure = run["error"] and f"**This run stopped early:** {_text(run['error'])}"
    return "\n\n".join(filter(None, [f"### {_text(device)}", _text(facts), table, failure]))


def _table(header, lines):
    """Columns that are empty in every line are left out."""
    used = [index for index in range(len(header)) if any(line[index] for line in lines)]
    if not used:
        return ""
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(_text(line[i]) for i in used)} |" for line in lines)


def _text(text):
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def _figure(value, unit):
    if value is None:
        return ""
    if unit in _FORMATS:
        return _FORMATS[unit](value)
    return f"{_number(value)} {unit}".strip()


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _speedup(row):
    if row["speedup"] is None:
        return ""
    bounds = " to ".join(map(_number, row["interval"] or ()))
    return f"{_number(row['speedup'])}×" + (bounds and f" ({bounds})")


def _target(row):
    if not row["target"]:
        return ""
    sign, limit = row["target"]["sign"], row["target"]["limit"]
    shown = _figure(limit, row["unit"]) if row["speedup"] is None else f"{_number(limit)}×"
    return f"{sign} {shown}"
