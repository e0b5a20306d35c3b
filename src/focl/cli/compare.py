"""`focl compare`"""

import math
import os
from typing import Annotated

import numpy as np
import typer

from focl.bench.commands import compare_commands
from focl.bench.comparison import Comparison
from focl.bench.results import Results, compare_results
from focl.cli.output import JsonOption, show
from focl.errors import ArgumentError
from focl.profiling.tables import Format, Table
from focl.units import format_seconds

# Errors exit with 1 and bad usage with 2.
_SLOWER = 3

_RATIO = "{:.4f}".format
_COLUMNS: dict[str, Format] = {
    "What": str,
    "a": format_seconds,
    "b": format_seconds,
    "b / a": _RATIO,
    "Low": _RATIO,
    "High": _RATIO,
    "Verdict": str,
}


def compare(
    a: Annotated[str, typer.Argument(help="The baseline: a shell command, or a saved .json file.")],
    b: Annotated[str, typer.Argument(help="The candidate, of the same kind.")],
    tolerance: Annotated[float, typer.Option(min=0, help="The slowdown to let pass.")] = 0,
    precision: Annotated[float, typer.Option(help="Stop at this relative half-width.")] = 0.01,
    budget: Annotated[float, typer.Option(help="Stop after this many seconds.")] = 60,
    json: JsonOption = False,
) -> None:
    """Tell whether b is slower than a, and exit with status 3 if so."""
    if _is_saved(a) != _is_saved(b):
        raise ArgumentError("Give two saved .json results or two commands, not one of each.")
    if _is_saved(a):
        before, after = Results.load(a), Results.load(b)
        comparisons = compare_results(before, after, precision=precision)
        notes = _differences(before, after)
    else:
        comparisons = {"wall time": compare_commands(a, b, precision=precision, budget=budget)}
        notes = [str(comparisons["wall time"])]
    rows = [_row(name, each, tolerance) for name, each in comparisons.items()]
    show([Table("Comparison", _COLUMNS, rows)], notes, json=json)
    if any(_verdict(each, tolerance) == "slower" for each in comparisons.values()):
        raise typer.Exit(_SLOWER)


def _is_saved(argument: str) -> bool:
    """A command may end in .json too, but then it has a space and is no file."""
    return argument.lower().endswith(".json") and (" " not in argument or os.path.lexists(argument))


def _differences(a: Results, b: Results) -> list[str]:
    notes = [
        f"{name}: {value} against {b.environment.get(name)}"
        for name, value in a.environment.items()
        if value != b.environment.get(name)
    ]
    return notes + [f"Only one has {name}." for name in sorted(a.seconds.keys() ^ b.seconds.keys())]


def _row(name: str, comparison: Comparison, tolerance: float) -> list[object]:
    medians = [float(np.median(samples)) for samples in (comparison.a, comparison.b)]
    bounds = comparison.interval if math.isfinite(comparison.resolution) else (None, None)
    return [name, *medians, comparison.ratio, *bounds, _verdict(comparison, tolerance)]


def _verdict(comparison: Comparison, tolerance: float) -> str:
    low, high = comparison.interval
    if low > 1:
        return "slower" if low > 1 + tolerance else "tolerated"
    return "faster" if high < 1 else "cannot tell"
