"""Launches on scratch copies of all of a call's arrays, which no observer sees."""

import functools
import random
import struct
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from typing import NamedTuple

import numpy as np

from focl.driver import native, steps
from focl.driver.build import Build, BuiltKernel
from focl.errors import OutOfMemoryError
from focl.ndrange import round_up
from focl.profiling.records import Command
from focl.runtime.context import DeviceContext
from focl.runtime.launch.bound import Call
from focl.runtime.launch.copies import Cluster, clusters
from focl.runtime.launch.parameters import Number, Value
from focl.runtime.launch.plan import Plan
from focl.runtime.launch.record import FailureRecord
from focl.runtime.memory import on_device
from focl.runtime.memory.datatypes import uniform_scalar
from focl.runtime.memory.region import Region
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.timings import Reader
from focl.units import format_bytes

_ITEM_BYTES = 16
_GROUP = 128
_FLOATS = {"f": "float", "d": "double"}

_tools: weakref.WeakKeyDictionary[DeviceContext, "_Tools"] = weakref.WeakKeyDictionary()


class _Tools:
    def __init__(self, context: DeviceContext) -> None:
        text = resources.files(__package__).joinpath("rehearsal.cl").read_text("utf-8")
        self.kernel = functools.cache(Build(context.driver, text, ["-w"]).kernel)


def prepare(context: DeviceContext) -> None:
    """Build the kernels that rehearsals use."""
    if context not in _tools:
        _tools[context] = _Tools(context)


class _ToolLaunch(NamedTuple):
    kernel: BuiltKernel
    size: int
    group: int
    arguments: Sequence[bytes]

    def enqueue(self, queue: int, count: int, waits: object, event: object, /, *_: object) -> int:
        for index, argument in enumerate(self.arguments):
            self.kernel.set_checked(index, argument)
        size, local = (native.sizes((each, 1, 1)) for each in (self.size, self.group))
        return steps.Launch(self.kernel.handle, size, local).enqueue(queue, count, waits, event)


class _Copy(NamedTuple):
    cluster: Cluster
    memory: Region
    """The whole scratch block. The data starts as far into it as it did past an aligned address."""
    floats: str | None
    is_written: bool


class Rehearsal:
    """A call's values, with copies in place of its arrays. Make one with `copy_of`."""

    def __init__(self, call: Call, values: list[Value], blocks: list[Region]) -> None:
        self._call = call
        self._context = call.bound.kernel.context
        self._values = values
        self._blocks = blocks
        self._copies: list[_Copy] = []
        self._origins: list[Region] = []

    def fork(self) -> "Rehearsal":
        """Another with the same contents, which shares the arrays that are only read."""
        twin = Rehearsal(self._call, self._values.copy(), self._blocks)
        for copy in self._copies:
            if copy.is_written:
                twin._add(copy._replace(memory=self._spare(copy.memory.nbytes)))
                twin._origins.append(copy.memory)
        twin.restore()
        return twin

    def restore(self) -> None:
        """Give a fork the contents that it started with."""
        for origin, copy in zip(self._origins, self._copies, strict=True):
            on_device.copy(self._call.queue, origin, copy.memory, "")

    def run(self, plan: Plan, reader: Reader | None = None) -> None:
        values, is_checked = (
            self._values,
            any(h.kind == "record" for h in plan.instance.interface.hidden),
        )
        arguments = (*values, self._record.ticket()) if is_checked else values
        accesses = [(values[place], writes) for place, writes in self._call.bound.kernel.accesses]
        self._call.queue.submit(
            plan.command._replace(name=""), accesses, plan.steps, arguments, reader
        )

    def report(self) -> list[int] | None:
        """Wait. Returns what a probe has counted at each site, or None if a check has failed."""
        if "_record" not in vars(self):
            return []
        self._call.queue.drain()
        record = self._record.read()
        self._record.clear()
        counts: list[int] = record["rich"].tolist()
        return None if record["claimed"] else counts

    def differences(self, other: "Rehearsal", tolerance: float = 0.0) -> int:
        """Wait, and count the words that differ from those of another fork."""
        queue, total = self._call.queue, self._total
        on_device.fill(queue, total, b"\0", "")
        for own, theirs in zip(self._copies, other._copies, strict=True):
            name = f"compare_{own.floats if tolerance and own.floats else 'bits'}"
            numbers = (
                struct.pack("Q", own.memory.nbytes // _ITEM_BYTES),
                struct.pack("f", tolerance),
            )
            self._use_tool(name, [own.memory, theirs.memory], numbers, total)
        host = np.empty(1, np.uint32)
        # Unlike the user's reads, this one raises no failure of another kernel.
        self._context.transfers.start(queue, Command("read", ""), total, host).wait()
        return int(host[0])

    def scramble(self, lowest: int, span: int, signed: bool) -> None:
        """Put random floats in place of all, with `span` exponents from `lowest`.

        With a span of 0, each keeps its leading digits. So do scalars, except for a zero.
        """
        chance = random.Random(span)
        for copy in self._copies:
            if copy.floats:
                count = copy.memory.nbytes // _ITEM_BYTES
                parts = zip(
                    "QQiII", (count, chance.getrandbits(60), lowest, span, signed), strict=True
                )
                self._use_tool(
                    f"scramble_{copy.floats}", [copy.memory], [struct.pack(*each) for each in parts]
                )
        for place, parameter in enumerate(self._call.bound.kernel.parameters):
            if isinstance(parameter, Number) and parameter.slot.ctype.dtype.kind == "f":
                self._values[place] = (self._values[place] or float(span > 0)) * (
                    1 - chance.random() / 64
                )

    def _use_tool(
        self, name: str, arrays: Sequence[Region], numbers: Sequence[bytes], *more: Region
    ) -> None:
        prepare(self._context)
        kernel = _tools[self._context].kernel(name)
        group = min(_GROUP, kernel.largest_group)
        arguments = [
            *(each.block.pointer for each in arrays),
            *numbers,
            *(each.block.pointer for each in more),
        ]
        step = _ToolLaunch(
            kernel, round_up(arrays[0].nbytes // _ITEM_BYTES, group), group, arguments
        )
        self._call.queue.submit(
            Command("kernel", ""), [(each, True) for each in (*arrays, *more)], [step]
        )

    def _copy_arrays(self) -> None:
        kernel, alignment = self._call.bound.kernel, self._context.info.alignment
        written = dict(kernel.accesses)
        for cluster in clusters(self._call, ("global", "constant")):
            scalars = {
                uniform_scalar(kernel.parameters[i].slot.ctype.dtype).char for i in cluster.places
            }
            floats = _FLOATS.get(scalars.pop()) if len(scalars) == 1 else None
            nbytes = round_up(cluster.hull.start % alignment + cluster.hull.nbytes, _ITEM_BYTES)
            copy = _Copy(
                cluster, self._spare(nbytes), floats, any(map(written.get, cluster.places))
            )
            on_device.copy(self._call.queue, cluster.hull, self._add(copy), "")

    def _add(self, copy: _Copy) -> Region:
        hull = copy.cluster.hull
        data = copy.memory.part(hull.start % self._context.info.alignment, hull.nbytes)
        self._copies.append(copy)
        for place, view in copy.cluster.views(self._call, data):
            self._values[place] = view
            if view.pointer is None and place not in self._call.layout.shifted:
                raise OutOfMemoryError("These views of one array cannot be copied for tuning.")
        return data

    @functools.cached_property
    def _record(self) -> FailureRecord:
        return FailureRecord(self._context.driver)

    @functools.cached_property
    def _total(self) -> Region:
        return self._spare(4)

    def _spare(self, nbytes: int) -> Region:
        if not (region := self._context.pool.try_scratch(nbytes)):
            raise OutOfMemoryError(
                f"Tuning needs a scratch copy of {format_bytes(nbytes)}, and "
                f"{self._context.info.name} has too little to spare. Tune with smaller arrays, or "
                "free some."
            )
        self._blocks.append(region)
        return region


@contextmanager
def snapshot_of(call: Call) -> Iterator[Call]:
    """The call with copies of its arrays, on a queue that none of the user's waits covers."""
    context = call.bound.kernel.context
    with copy_of(call) as copy:
        queue = CommandQueue(context, context.driver.queue(timed=False), "comparisons")
        with context.lock:
            queue.follow([call.queue.mark()])
        try:
            yield call._replace(queue=queue, values=tuple(copy._values))
        finally:
            queue.drain()


@contextmanager
def copy_of(call: Call) -> Iterator[Rehearsal]:
    """Raises `OutOfMemoryError` unless the device has plenty to spare."""
    blocks: list[Region] = []
    try:
        rehearsal = Rehearsal(call, list(call.values), blocks)
        rehearsal._copy_arrays()
        yield rehearsal
    finally:  # The driver frees the memory once the commands that use it have run.
        for block in blocks:
            block.free()
        call.bound.kernel.context.pool.take_back()
