"""Gathering short launches on the host, and sending them to the device as one.

While a queue has a batch open it has no `handle`, and asking for that sends the batch. So nothing
can overtake a launch that was gathered. A thread sends any batch that has stood for a millisecond.
"""

import functools
import math
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from time import perf_counter_ns
from typing import Any, Protocol

from focl.compiler import batch_layout as layout
from focl.compiler.batch_layout import BatchLayout
from focl.compiler.interface import Interface
from focl.driver import native, steps
from focl.driver.build import BuiltKernel
from focl.driver.context import Buffer
from focl.driver.native import NULL
from focl.driver.status import failure
from focl.errors import Error
from focl.ndrange import divides, round_up
from focl.profiling.records import Command, Timing
from focl.runtime.context import DeviceContext
from focl.runtime.launch.bound import Call
from focl.runtime.memory.region import Region
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.faults import Fault
from focl.runtime.queues.host_work import spawn
from focl.runtime.queues.timings import submitted

_MOST_STEPS = 192
_GATHERERS_KEPT = 256
_TICK = 0.0006
_IDLE_TICKS = 200
_WIDEST_GROUP = 1024
# One group needs no meeting between steps, which is worth this many items for each work-item.
_ITEMS_ALONE = 8
_HEAD = bytes(4 * layout.HEAD)
_FIRST_BUFFER = 3
_NO_BUFFER = native.handle_bytes(0)

_GATHER = """
def make(batch, entry, own_queue, pack, number):
    records, entries, places, most = batch.records, batch.entries, batch.places, batch.most
    def gather(queue, offset, size, {values}):
        {sizes} = size
        if queue is not own_queue or queue.shared{refusals}:
            return False
        if entry not in entries:
            batch.admit(entry)
        try:
            records.append(pack({fields}))
        except KeyError:
            batch.place(entry, ({arrays}))
            return gather(queue, offset, size, {values})
        if len(records) >= most:
            batch.send()
        return True
    return gather
"""


class Judge(Protocol):
    """Wants to know how batches with some class of launches fare."""

    @property
    def wants_time(self) -> bool: ...

    def timed(self, seconds: float, steps: "Counter[Any]") -> None:
        """`steps` counts the launches in the batch, by their judges."""


class Entry:
    """What all the launches of one kernel, size class and work-group ask of a batch."""

    __slots__ = ("group", "items", "judge", "local_bytes", "name", "number")

    def __init__(
        self, name: str, group: int, items: int, local_bytes: int, judge: Judge | None
    ) -> None:
        self.name = name
        self.group = group
        """The work-items that a group must have, or 0 for any number."""
        self.items = items
        self.local_bytes = local_bytes
        self.judge = judge
        self.number = 0


class BatchKernel:
    """The built kernel that can run some kernels as steps. They are known by their places."""

    def __init__(self, context: DeviceContext, kernel: BuiltKernel, form: BatchLayout) -> None:
        self.context = context
        self.form = form
        self._kernel = kernel
        self._local_room = context.info.local_memory - kernel.local_memory
        # The build's limit on registers has made room for the widest group, whatever it reports.
        widest = context.info.max_group if context.info.is_nvidia else kernel.largest_group
        self._widest = 1 if context.target.is_cpu else min(widest, _WIDEST_GROUP)
        self._batches: dict[CommandQueue, Batch] = {}
        self._gatherers: dict[tuple[Any, ...], Callable[..., bool]] = {}
        self._pointers: list[bytes | None] = [None] * layout.BUFFERS
        self._entries = 0

    def gatherer(self, call: Call, place: int, judge: Judge) -> Callable[..., bool] | None:
        """The function that gathers launches like this one, on its queue."""
        lengths = [call.values[index] for index in call.bound.kernel.local_pointers]
        if (key := (judge, call.queue, call.local, *lengths)) not in self._gatherers:
            if not (entry := self._entry(call, place, judge)):
                return None
            if (batch := self._batches.get(call.queue)) is None:
                batch = self._batches[call.queue] = Batch(self, call.queue)
            if len(self._gatherers) >= _GATHERERS_KEPT:
                self._gatherers.clear()
            self._gatherers[key] = self._gatherer(call, place, entry, batch)
        return self._gatherers[key]

    def single_step(self, call: Call, place: int) -> "SingleStep | None":
        """A plan that runs this launch as a batch of one, for a comparison."""
        entry = self._entry(call, place, None)
        return SingleStep(self, call, place, entry) if entry else None

    def _entry(self, call: Call, place: int, judge: Judge | None) -> Entry | None:
        step, kernel, size = self.form.steps[place], call.bound.kernel, call.bound.size
        group = math.prod(call.local or [0]) * step.uses_groups
        lengths = (call.values[index] for index in kernel.local_pointers)
        local_bytes = step.local_bytes + sum(round_up(each, layout.ALIGNMENT) for each in lengths)
        is_whole = not step.uses_groups or (call.local and divides(call.local, size))
        if not is_whole or group > self._widest or local_bytes > self._local_room:
            return None
        entry = Entry(kernel.name, group, math.prod(size), local_bytes, judge)
        self._entries = entry.number = (self._entries + 1) % (1 << 16)
        return entry

    def _gatherer(
        self, call: Call, place: int, entry: Entry, batch: "StepList"
    ) -> Callable[..., bool]:
        kernel, step, size = call.bound.kernel, self.form.steps[place], call.bound.size
        rank, padding = len(size), ["1"] * (3 - len(size))
        offsets = [f"offset[{axis}]" if any(call.bound.offset) else "0" for axis in range(rank)]
        groups = [str(each) for each in call.local] if entry.group and call.local else ["1"] * rank
        fields = [str(place), "number", *(f"size{axis}" for axis in range(rank)), *padding]
        fields += [*offsets, *["0"] * len(padding), *groups, *padding]
        refusals = [f"size{axis} % {each}" for axis, each in enumerate(groups) if each != "1"]
        start = step.local_bytes
        for index in range(len(kernel.parameters)):
            if index in kernel.local_pointers:
                refusals.append(f"value{index} != {call.values[index]:d}")
                fields.append(str(start))
                start += round_up(call.values[index], layout.ALIGNMENT)
            else:
                is_array = index in kernel.memory_parameters
                fields.append(f"places[value{index}.pointer]" if is_array else f"value{index}")
        text = _GATHER.format(
            values="".join(f"value{index}, " for index in range(len(kernel.parameters))),
            sizes="".join(f"size{axis}, " for axis in range(rank)),
            refusals="".join(f" or {each}" for each in refusals),
            fields=", ".join(fields),
            arrays="".join(f"value{index}, " for index in kernel.memory_parameters),
        )
        format = f"<{layout.FIRST_ARGUMENT}I{step.formats}"
        pack = struct.Struct(f"{format}{4 * self.form.words - struct.calcsize(format)}x").pack
        # The device reads only the rank's own bits, which leaves the others to tell entries apart.
        gather: Callable[..., bool] = _compiled(text)(
            batch, entry, batch.queue, pack, entry.number << 16 | rank
        )
        return gather

    def launch_of(
        self, buffer: Buffer, count: int, entries: Collection[Entry], pointers: Sequence[bytes]
    ) -> steps.Launch:
        """Set the arguments for a list of `count` steps. Needs the lock."""
        kernel, info = self._kernel, self.context.info
        kernel.set_checked(0, native.handle_bytes(buffer.int_ptr))
        kernel.set_checked(1, struct.pack("I", count * self.form.words))
        kernel.set_local_size(2, max(layout.ALIGNMENT, *(each.local_bytes for each in entries)))
        for place, last in enumerate(self._pointers):
            if (pointer := pointers[place] if place < len(pointers) else _NO_BUFFER) is not last:
                self._pointers[place] = None
                kernel.set_checked(_FIRST_BUFFER + place, pointer)
                self._pointers[place] = pointer
        required, items = max(each.group for each in entries), max(each.items for each in entries)
        group = required or self._widest
        is_alone = not info.quirks.device_fence or items <= group * (
            1 if required else _ITEMS_ALONE
        )
        most = info.compute_units * min(self._widest // group, _ITEMS_ALONE)
        groups = 1 if is_alone else min(-(-items // group), most)
        return steps.Launch(kernel.handle, (groups * group, 1, 1), (group, 1, 1))


class StepList:
    """Launches as the batch kernel reads them. Use it under the device's lock."""

    def __init__(self, kernel: BatchKernel, queue: CommandQueue) -> None:
        self.queue = queue
        self.records: list[bytes] = []
        self.entries: set[Entry] = set()
        self.places: dict[bytes | None, int] = {}
        """Each array's pointer, as the list has it."""
        self.most = min(_MOST_STEPS, layout.MOST_WORDS // kernel.form.words)
        self._kernel = kernel
        self._buffers: dict[bytes, int] = {}
        self._kept: list[object] = []
        """An array may be freed while its launch waits here."""
        self._list = kernel.context.driver.allocate(4 * (layout.HEAD + layout.MOST_WORDS))

    def admit(self, entry: Entry) -> None:
        self.entries.add(entry)

    def place(self, entry: Entry, regions: Sequence[Region]) -> None:
        for region in regions:
            is_null = region.pointer == _NO_BUFFER
            pointer, start = (_NO_BUFFER, 0) if is_null else (region.block.pointer, region.start)
            self._kept.append((region.block.buffer, region.view))
            place = self._buffers.setdefault(pointer, len(self._buffers))
            self.places[region.pointer] = start * layout.BUFFERS + place

    def steps(self) -> tuple[steps.Write, steps.Launch]:
        content, count = _HEAD + b"".join(self.records), len(self.records)
        launch = self._kernel.launch_of(self._list, count, self.entries, list(self._buffers))
        self.queue.keep(content)
        return steps.Write(self._list.int_ptr, 0, content), launch


class Batch(StepList):
    """The launches that one queue has gathered."""

    def __init__(self, kernel: BatchKernel, queue: CommandQueue) -> None:
        super().__init__(kernel, queue)
        self.sent = 0
        self._launched: Any = None

    def admit(self, entry: Entry) -> None:
        if entry.group and any(each.group not in (0, entry.group) for each in self.entries):
            self.send()
        if self.queue.gathered is not self:
            _sender.watch(self)
            self.queue.gather_in(self)
        self.entries.add(entry)

    def place(self, entry: Entry, regions: Sequence[Region]) -> None:
        if len(self._buffers) + len(regions) > layout.BUFFERS:
            self.send()
        self.admit(entry)
        super().place(entry, regions)

    def send(self) -> None:
        """After Ctrl-C it can be repeated, as the event shows whether the launch was made."""
        queue = self.queue
        with queue.scheduler.lock:
            if self.records and not (self._launched and self._launched[0]):
                try:
                    self._launch()
                except Error as error:
                    self._fail(error)
            launched, self._launched, self.records[:] = self._launched, None, ()
            for each in (self.entries, self.places, self._buffers, self._kept):
                each.clear()
            self.sent += 1
            if queue.gathered is self:
                queue.stop_gathering()
            if launched and launched[0]:
                native.lib.clReleaseEvent(launched[0])

    def _launch(self) -> None:
        queue, entries, called = self.queue, list(self.entries), perf_counter_ns()
        judges = [each.judge for each in entries if each.judge]
        is_timed = queue.timed and any([each.wants_time for each in judges])  # noqa: C419 (all count)
        if is_timed:
            queue.use_timed_queue()
        handle = queue.current_handle
        write, launch = self.steps()
        steps.run(write, handle, "The upload of a batch")
        self._launched = native.ffi.new("event[1]")
        if status := launch.enqueue(handle, 0, NULL, self._launched):
            raise failure(status, f"The launch of {', '.join({each.name for each in entries})}")
        if is_timed:
            event = native.to_pyopencl(self._launched[0])
            judge_of = {each.number: each.judge for each in entries}
            counts = Counter(judge_of[each[6] | each[7] << 8] for each in self.records)
            times = submitted(Command("kernel", ""), queue.name, called)
            queue.scheduler.timings.watch([functools.partial(_tell, counts)], times, event, event)
        if queue.scheduler.info.quirks.holds_commands:
            native.flush(handle)

    def _fail(self, error: Error) -> None:
        """The launches have long returned, so it is for the next wait to raise."""
        fault = Fault()
        fault.involve_caller()
        self.queue.fence.faults |= {fault}
        self.queue.scheduler.faults.watch(fault)
        self.queue.scheduler.faults.decide(fault, error)


def _tell(counts: "Counter[Any]", timing: Timing) -> None:
    if 0 < timing.start < timing.end:
        for judge in counts:
            judge.timed((timing.end - timing.start) * 1e-9, counts)


class SingleStep:
    """Has what a rehearsal needs of a plan, and is its own step."""

    interface = Interface()

    def __init__(self, kernel: BatchKernel, call: Call, place: int, entry: Entry) -> None:
        self.command = Command("kernel", call.bound.kernel.name)
        self.steps, self.instance = [self], self
        self._make = functools.partial(kernel._gatherer, call, place, entry)
        self._kernel, self._call = kernel, call

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *values: Any) -> int:
        bound = self._call.bound
        alone = StepList(self._kernel, self._call.queue)
        self._make(alone)(alone.queue, bound.offset, bound.size, *values)
        write, launch = alone.steps()
        return write.enqueue(queue, count, waits, NULL) or launch.enqueue(queue, 0, NULL, event)


class _Sender:
    """Sends each batch that is still open a tick after it was first seen."""

    def __init__(self) -> None:
        self._watched: dict[Batch, int] = {}
        self._is_running = threading.Lock()

    def watch(self, batch: Batch) -> None:
        self._watched.setdefault(batch, -1)
        if self._is_running.acquire(blocking=False):
            try:
                spawn(_Sender._run, self)
            except RuntimeError:  # At exit, the last wait sends it.
                self._is_running.release()

    def _run(self) -> None:
        idle = 0
        while True:
            time.sleep(_TICK)
            idle = 0 if self._watched else idle + 1
            for batch, sent in list(self._watched.items()):
                self._look_at(batch, sent)
            if idle > _IDLE_TICKS:
                self._is_running.release()
                if not (self._watched and self._is_running.acquire(blocking=False)):
                    return

    def _look_at(self, batch: Batch, sent: int) -> None:
        if batch.sent != sent and batch.entries:
            self._watched[batch] = batch.sent
            return
        with batch.queue.scheduler.lock:
            del self._watched[batch]
            if batch.queue.gathered is batch:
                batch.send()
                native.lib.clFlush(batch.queue.handle)


_sender = _Sender()


@functools.lru_cache(256)
def _compiled(text: str) -> Any:
    exec(text, names := {})  # type: ignore[var-annotated]
    return names["make"]
