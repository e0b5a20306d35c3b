"""Saved rows as text: their figures, their verdicts, and tables in Markdown."""

import operator

from benchmarks.harness.rows import FEWEST_PAIRS
from focl.units import format_bytes, format_seconds

_COLUMNS = ["", "focl", "peer", "peer's figure", "speed-up", "target", "verdict", "note"]
_HOLDS = {"≥": operator.ge, "≤": operator.le}
_FORMATS = {"s": format_seconds, "B": format_bytes, "%": "{:.1%}".format}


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
        figure(row["figure"], row["unit"]),
        row["peer"],
        figure(row["peer_figure"], row["unit"]),
        _speedup(row),
        _target(row),
        verdict(row),
        "; ".join(filter(None, [*_more(row), row["note"]])),
    ]


def _more(row):
    return [f"{heading} {number(each)}×" for heading, each in row.get("more", {}).items()]


def whole(run):
    """A run's method, machine and rows."""
    facts = "; ".join(f"{name}: {value}" for name, value in run["environment"].items())
    failure = run["error"] and f"This run stopped early: {run['error']}"
    rows = table(_COLUMNS, [cells(row) for row in run["rows"]])
    return "\n\n".join(filter(None, [run["description"].strip(), facts, rows, failure]))


def table(header, lines):
    """Columns that are empty in every line are left out."""
    used = [index for index in range(len(header)) if any(line[index] for line in lines)]
    if not used:
        return ""
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(_text(line[i]) for i in used)} |" for line in lines)


def _text(text):
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def figure(value, unit):
    if value is None:
        return ""
    if unit in _FORMATS:
        return _FORMATS[unit](value)
    return f"{number(value)} {unit}".strip()


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _speedup(row):
    if row["speedup"] is None:
        return ""
    bounds = " to ".join(map(number, row["interval"] or ()))
    return f"{number(row['speedup'])}×" + (bounds and f" ({bounds})")


def _target(row):
    if not row["target"]:
        return ""
    sign, limit = row["target"]["sign"], row["target"]["limit"]
    shown = figure(limit, row["unit"]) if row["speedup"] is None else f"{number(limit)}×"
    return f"{sign} {shown}"
