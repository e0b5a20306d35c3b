"""What topics are written with.

A topic is a module of `benchmarks` with a function `rows(dev)` that yields `Row`s. Its docstring
is published above its table: the first line is the heading, and the rest says what is timed.
"""

from benchmarks.harness.measuring import (
    Peer,
    leave_nothing_running,
    race,
    race_samplers,
    seconds_of,
)
from benchmarks.harness.rows import NO_SLOWER, AtLeast, AtMost, Row, geometric_mean

__all__ = [
    "NO_SLOWER",
    "AtLeast",
    "AtMost",
    "Peer",
    "Row",
    "geometric_mean",
    "leave_nothing_running",
    "race",
    "race_samplers",
    "seconds_of",
]
