"""A profile's statistics as CSV."""

import csv
from collections.abc import Sequence

from focl.files import StrPath, replacing, spreadsheet_text
from focl.profiling.capture import Process, by_array, by_kernel
from focl.terminal import printable

VERSION = 1

# Each is an attribute of `Stats`.
_FIGURES = (
    *("count", "timed", "estimated", "total", "mean", "median", "p99", "min", "max"),
    *("nbytes", "rate", "min_rate", "max_rate"),
)


def save_csv(path: StrPath, processes: Sequence[Process]) -> None:
    with replacing(path) as file:
        file.write("\N{BYTE ORDER MARK}")  # Or Excel misreads accents.
        writer = csv.writer(file)
        writer.writerow(["name", "kind", *_FIGURES, "version"])
        for stats in [*by_kernel(processes).values(), *by_array(processes).values()]:
            name = spreadsheet_text(printable(stats.command.name))
            figures = [getattr(stats, figure) for figure in _FIGURES]
            writer.writerow([name, stats.command.kind, *figures, VERSION])
