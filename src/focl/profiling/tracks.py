"""A process's timeline as named lanes of slices that never overlap, for traces and pages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from focl.profiling.capture import Process
from focl.profiling.intervals import lanes
from focl.profiling.records import Command
from focl.profiling.stats import Integers
from focl.profiling.timeline import (
    CALLED,
    END,
    RETURNED,
    START,
    Timeline,
    joined,
    members,
    numbered,
    on_host_clock,
)
from focl.terminal import printable


class Track(NamedTuple):
    """A lane, and which of the commands or spans lie on it."""

    name: str
    indices: Integers


class Layout(NamedTuple):
    """Every device's commands together, on the host's clock."""

    timeline: Timeline
    spans: list[Track]
    calls: list[Track]
    queues: list[Track]


def commands_of(process: Process) -> Timeline:
    """Join the devices' timelines. With several, a queue's name says whose it is."""
    parts = []
    for capture in process.captures:
        part = on_host_clock(joined(capture.timeline))
        if len(process.captures) > 1:
            origins = [o._replace(queue=f"{o.queue} on {capture.device}") for o in part.origins]
            part = part._replace(origins=origins)
        parts.append(part)
    return joined(parts)


def lay_out(process: Process) -> Layout:
    timeline = commands_of(process)
    origins, origin, times = timeline
    threads, _ = numbered([span.thread for span in process.spans] + [o.thread for o in origins])
    thread_names = {thread: f"thread {number}" for number, thread in enumerate(threads, 1)}

    span_owners = [f"{thread_names[span.thread]} spans" for span in process.spans]
    span_times = np.array([(span.start, span.end) for span in process.spans]).reshape(-1, 2)
    callers = [f"{thread_names[item.thread]} calls" for item in origins]
    queues = [item.queue for item in origins]
    return Layout(
        timeline,
        spans=list(_tracks(span_owners, np.arange(len(span_owners)), span_times)),
        calls=list(_tracks(callers, origin, times[:, [CALLED, RETURNED]])),
        queues=list(_tracks(queues, origin, times[:, [START, END]])),
    )


def first_moment(processes: Sequence[Process]) -> int:
    """The earliest time on any timeline, on the clock that the processes share."""
    moments = []
    for process in processes:
        own = [span.start for span in process.spans]
        for capture in process.captures:
            own += [moment for moment, _ in capture.memory[:1]]
            own += [int(part.times[:, CALLED].min()) for part in capture.timeline]
        moments += [moment + process.clock_offset for moment in own]
    return min(moments, default=0)


def label(command: Command) -> str:
    return printable(command.name if command.kind == "kernel" else f"{command.kind} {command.name}")


def _tracks(owners: Sequence[str], owner_of: Integers, intervals: Integers) -> Iterator[Track]:
    names, name_of = numbered(owners)
    for name, indices in members(name_of[owner_of]):
        for lane, chosen in members(lanes(*intervals[indices].T)):
            yield Track(f"{names[name]} ({lane + 1})" if lane else names[name], indices[chosen])
