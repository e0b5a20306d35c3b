"""Chrome trace events, as Perfetto reads them. Times are microseconds with three decimals."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from focl.profiling.capture import Process
from focl.profiling.records import Command
from focl.profiling.stats import Integers
from focl.profiling.tables import format_shape
from focl.profiling.timeline import (
    CALLED,
    END,
    QUEUED,
    RETURNED,
    START,
    SUBMITTED,
    UNKNOWN,
    Timeline,
)
from focl.profiling.tracks import Track, first_moment, label, lay_out
from focl.terminal import printable

# A million commands are too many for `json.dumps`, so their events are filled into templates.
_CALL = '{"ph":"X",%s,"ts":%.3f,"dur":%.3f,"bind_id":%d,"flow_out":true,%s}'
_COMMAND = (
    '{"ph":"X",%s,"ts":%.3f,"dur":%.3f,"bind_id":%d,"flow_in":true,%s,'
    '"queued ns before":%s,"submitted ns before":%s}}'
)
_EVENTS_PER_PIECE = 1 << 14


def events(processes: Sequence[Process]) -> Iterator[str]:
    """Yield the items of the array "traceEvents" in pieces, to be joined with commas."""
    zero = first_moment(processes)
    arrows = 1
    for pid, process in enumerate(processes, 1):
        writer = _ProcessEvents(process, pid, zero - process.clock_offset, arrows)
        yield from writer.events()
        arrows += writer.commands


class _ProcessEvents:
    def __init__(self, process: Process, pid: int, zero: int, first_arrow: int) -> None:
        self._process, self._pid, self._zero = process, pid, zero
        self._first_arrow = first_arrow
        self._layout = lay_out(process)
        self.commands = len(self._layout.timeline.origin)
        commands = [origin.command for origin in self._layout.timeline.origins]
        self._call_texts = np.array([_call_text(command) for command in commands], object)
        self._command_texts = np.array([_command_text(command) for command in commands], object)

    def events(self) -> Iterator[str]:
        yield self._event("M", "process_name", args={"name": printable(self._process.name)})
        yield from self._memory()
        # Thread ids are global in Perfetto, and one that equals a process id is treated specially.
        tids = count(self._pid * 1_000_000)
        for tracks, slices in (
            (self._layout.spans, self._spans),
            (self._layout.calls, self._calls),
            (self._layout.queues, self._commands),
        ):
            for track, tid in zip(tracks, tids, strict=False):
                yield self._event("M", "thread_name", tid=tid, args={"name": printable(track.name)})
                yield self._event("M", "thread_sort_index", tid=tid, args={"sort_index": tid})
                yield from (",\n".join(slices(piece, tid)) for piece in _pieces(track))

    def _memory(self) -> Iterator[str]:
        for capture in self._process.captures:
            for moment, in_use in capture.memory:
                ts = (moment - self._zero) / 1e3
                yield self._event("C", f"memory of {capture.device}", ts=ts, args={"bytes": in_use})

    def _spans(self, indices: Integers, tid: int) -> Iterator[str]:
        for index in indices.tolist():
            name, _, start, end = self._process.spans[index]
            ts, dur = (start - self._zero) / 1e3, (end - start) / 1e3
            yield self._event("X", name, cat="span", tid=tid, ts=ts, dur=dur)

    def _calls(self, indices: Integers, tid: int) -> Iterator[str]:
        chosen = self._layout.timeline.select(indices)
        texts = self._call_texts[chosen.origin].tolist()
        fields = self._placement(chosen, indices, tid, CALLED, RETURNED)
        return map(_CALL.__mod__, zip(*fields, texts, strict=True))

    def _commands(self, indices: Integers, tid: int) -> Iterator[str]:
        chosen = self._layout.timeline.select(indices)
        texts = self._command_texts[chosen.origin].tolist()
        fields = self._placement(chosen, indices, tid, START, END)
        waits = _wait(chosen, QUEUED), _wait(chosen, SUBMITTED)
        return map(_COMMAND.__mod__, zip(*fields, texts, *waits, strict=True))

    def _placement(
        self, chosen: Timeline, indices: Integers, tid: int, start: int, end: int
    ) -> list[list[Any]]:
        """The columns for the lane, "ts", "dur" and "bind_id"."""
        times = chosen.times
        return [
            [f'"pid":{self._pid},"tid":{tid}'] * len(indices),
            ((times[:, start] - self._zero) / 1e3).tolist(),
            ((times[:, end] - times[:, start]) / 1e3).tolist(),
            (indices + self._first_arrow).tolist(),
        ]

    def _event(self, phase: str, name: str, **fields: object) -> str:
        return _compact({"ph": phase, "pid": self._pid, "name": printable(name), **fields})


def _pieces(track: Track) -> list[Integers]:
    return np.array_split(track.indices, len(track.indices) // _EVENTS_PER_PIECE + 1)


def _wait(timeline: Timeline, column: int) -> list[Any]:
    """How long before their start the commands reached a stage."""
    moments = timeline.times[:, column]
    waits = (timeline.times[:, START] - moments).astype(object)
    waits[moments == UNKNOWN] = '"unknown"'
    return list(waits)


def _call_text(command: Command) -> str:
    return _compact({"name": f"enqueue {label(command)}", "cat": "call"}).strip("{}")


def _command_text(command: Command) -> str:
    """The fields of a command's event, left open inside "args"."""
    args: dict[str, object] = {"bytes": command.nbytes}
    if command.kind == "kernel":
        local = format_shape(command.local or ())
        args = {"size": format_shape(command.size), "local": local, "variant": command.variant}
    fields = {"name": label(command), "cat": command.kind, "args": args}
    return _compact(fields).removeprefix("{").removesuffix("}}")


# Perfetto shows \u escapes as they are written.
_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
