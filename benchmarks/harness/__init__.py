"""What topics are written with.

A topic is a module of `benchmarks` with a function `rows(dev)` that yields `Row`s. Its docstring
is published above its table: the first line is the heading, and the rest says what is timed.
"""

from benchmarks.harness.measuring import (
    Peer,
    leave_nothing_running,
    pairs_of,
    race,
    race_samplers,
    seconds_of,
    selected,
)
from benchmarks.harness.rows import (
    NO_SLOWER,
    TUNING_OFF,
    AtLeast,
    AtMost,
    Row,
    geometric_mean,
    summaries,
)

__all__ = [
    "NO_SLOWER", "TUNING_OFF", "AtLeast", "AtMost", "Peer", "Row", "geometric_mean",
    "leave_nothing_running", "pairs_of", "race", "race_samplers", "seconds_of", "selected",
    "summaries",
]  # fmt: skip
