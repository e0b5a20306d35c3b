"""The one point through which every command reaches a queue, in its turn."""

import contextlib
from collections.abc import Collection, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING

from focl.driver import context, native
from focl.driver.native import NULL, EventHandle, Step
from focl.driver.status import failure
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.queues.channel import Channel
from focl.runtime.queues.fence import Fence, Gates
from focl.runtime.queues.timings import Reader, submitted

if TYPE_CHECKING:
    from focl.runtime.engine import Engine
    from focl.runtime.memory.region import Region

Accesses = Sequence[tuple["Region", bool]]
"""The regions that a command touches, and whether it writes each."""


class Stream(Channel):
    """A channel whose commands wait for the conflicting ones of every other stream."""

    def __init__(
        self,
        engine: "Engine",
        raw: context.RawQueue,
        name: str = "",
        twin: context.RawQueue | None = None,
    ) -> None:
        super().__init__(engine, raw, twin)
        self.name = name
        self.out_of_order = context.is_out_of_order(raw)
        self.fence = Fence(self)
        """The open fence, which commands join unless they get one of their own."""

    def submit(
        self,
        command: Command,
        accesses: Accesses,
        steps: Sequence[Step],
        arguments: Sequence[object] = (),
        reader: Reader | None = None,
        *,
        needs_event: bool = False,
    ) -> Fence:
        """Run `steps` in turn, after each earlier command that conflicts with `accesses`.

        `reader` receives this command's times. Observers do not see a command without a name.
        """
        engine = self.engine
        timings = engine.timings
        with engine.lock:
            conflicts = self.conflicts(accesses)
            readers = timings.announce(command) if timings.observers else []
            if reader:
                readers.append(reader)
            if engine.precise_commands:
                engine.precise_commands -= 1
                needs_event = True
            try:
                if readers or conflicts or needs_event or self.out_of_order:
                    last = self._run_with_events(command, steps, arguments, conflicts, readers)
                    fence = self._fence_at(last) if needs_event or self.out_of_order else self.fence
                else:
                    self._run(command, steps, arguments)
                    fence = self.fence
                self.record(accesses, fence, conflicts)
            except BaseException:
                self._assume_submitted(accesses, conflicts)
                raise
            self.backlog += 1
            if timings.observers:
                timings.count(command)
            if readers:
                timings.deliver_in_batches()
            elif self._twin_is_idle:
                self._consider_twin()
            return fence

    def _run(self, command: Command, steps: Sequence[Step], arguments: Sequence[object]) -> None:
        self.busy = True
        for step in steps:
            if status := step(self.handle, 0, NULL, NULL, *arguments):
                raise failure(status, _operation(command))

    def _run_with_events(
        self,
        command: Command,
        steps: Sequence[Step],
        arguments: Sequence[object],
        conflicts: Collection[Fence],
        readers: Sequence[Reader],
    ) -> EventHandle:
        """Returns the event of the last step."""
        waits = self._depend_on(conflicts) if conflicts else ()
        if readers:
            self.use_timed_queue()
        self.busy = True
        operation, called = _operation(command), perf_counter_ns()
        first = last = native.enqueue(steps[0], self.handle, operation, waits, arguments)
        for step in steps[1:]:
            previous = [last] if self.out_of_order else []
            last = native.enqueue(step, self.handle, operation, previous, arguments)
        if readers and self.timed:
            events = map(native.to_pyopencl, (first, last))
            self.engine.timings.watch(readers, submitted(command, self.name, called), *events)
        return last

    def _fence_at(self, event: EventHandle) -> Fence:
        native.flush(self.handle)  # Other queues may only wait for flushed commands.
        if self.out_of_order:
            return Fence(self, event)
        fence, self.fence = self.fence, Fence(self)
        fence.event = event
        return fence

    def _assume_submitted(self, accesses: Accesses, conflicts: Collection[Fence]) -> None:
        """After an error or Ctrl-C, when some of a command's steps may be in the queue."""
        with contextlib.suppress(Error):
            self.follow(conflicts)
            self.record(accesses, self.mark(), ())

    def conflicts(self, accesses: Accesses) -> set[Fence]:
        """The fences that this stream does not already come after, and must."""
        found: set[Fence] = set()
        for region, writes in accesses:
            if (region.written_at if writes else region.read_at) is not self.fence:
                for fence in region.conflicts(writes):
                    if self.out_of_order or not (fence.stream is self or self in fence.awaited_by):
                        found.add(fence)
        return found

    def record(self, accesses: Accesses, fence: Fence, conflicts: Collection[Fence]) -> None:
        """Note that a command which waited for its `conflicts` ends at `fence`."""
        for conflict in conflicts:
            conflict.awaited_by.add(self)
        for region, writes in accesses:
            if (region.written_at if writes else region.read_at) is not fence:
                for guest in region.record(writes, fence):
                    if guest is not self or self.out_of_order:
                        guest.follow([fence])

    def follow(self, fences: Collection[Fence]) -> None:
        """Hold all later commands until `fences` are reached."""
        with self.engine.lock:
            if events := self._depend_on(fences):
                self.busy = True
                native.barrier(self.handle, events)

    def _depend_on(self, fences: Collection[Fence]) -> list[EventHandle]:
        """The events for the next command to wait for."""
        events = []
        for fence in fences:
            if fence.gated:
                self.inherit_gates([fence])
            elif fence.event is not None and native.is_complete(fence.event):
                continue
            self.waiter.expect_work_of(fence.stream.waiter)
            if (event := fence.close()) is not None:
                events.append(event)
        if events:
            self.engine.expect_handovers()
        return events

    def inherit_gates(self, fences: Collection[Fence]) -> None:
        if gates := Gates.ahead_of(fences) - self.gates:
            self.fence.close()  # Earlier commands must not seem to wait for the gate as well.
            self.gates.update(gates)
            self.gates.forget_passed()

    def mark(self) -> Fence:
        """A fence with an event, after everything submitted so far."""
        fence, self.busy = self.fence, True
        fence.close()
        return fence


def _operation(command: Command) -> str:
    verb = "launch" if command.kind == "kernel" else command.kind
    return f"The {verb} of {command.name}" if command.name else f"A {verb}"
