"""The tuner's timed launches as a table."""

import csv
from collections.abc import Iterable

from focl.files import StrPath, replacing, spreadsheet_text
from focl.profiling.records import Trial, Tuning


def save(tunings: Iterable[Tuning], path: StrPath) -> None:
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(["kernel", "sizes", *Trial._fields])
        for tuning in tunings:
            subject = [spreadsheet_text(tuning.kernel), tuning.sizes]
            writer.writerows([*subject, *trial] for trial in tuning.history)
