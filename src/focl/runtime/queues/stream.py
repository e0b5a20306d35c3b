"""A driver's queue, and the one point through which every command reaches it."""

import contextlib
import weakref
from collections.abc import Collection, Sequence
from time import perf_counter, perf_counter_ns
from typing import TYPE_CHECKING

from focl.driver import context, native
from focl.driver.native import NULL, EventHandle, Step
from focl.errors import WaitTimeoutError
from focl.profiling.records import Command
from focl.runtime.queues.fence import Fence, Gate
from focl.runtime.queues.loans import Loans
from focl.runtime.queues.timings import Reader, submitted
from focl.runtime.queues.waiting import NEVER, Waiter, deadline_after
from focl.units import KiB

if TYPE_CHECKING:
    from focl.runtime.engine import Engine
    from focl.runtime.memory.region import Region

Accesses = Sequence[tuple["Region", bool]]
"""The regions that a command touches, and whether it writes each."""

# The host runs at most twice this many commands ahead: drivers would queue them without bound.
WINDOW = 1024
_LONGEST_THROTTLE = 1.0
_WORTH_A_SWITCH = 16


class Stream:
    def __init__(self, engine: "Engine", raw: context.RawQueue, name: str) -> None:
        self.engine = engine
        self.name = name
        self.raw = raw
        self.out_of_order = context.is_out_of_order(raw)
        self.timed = context.has_timestamps(raw)
        self.fence = Fence(self)
        self.busy: object = False
        """False only when every command is known to have finished."""
        self.shared = False
        """PyOpenCL may enqueue here unseen, so the stream always counts as busy."""
        self.gates: set[Gate] = set()
        """The user events that commands here may be waiting for."""
        self.waiter = Waiter(self.gates, on_cpu=engine.info.type == "cpu")
        self.backlog = 0
        self._checkpoint: EventHandle | None = None
        # On a GPU, a queue that can time commands adds microseconds to each transfer and event.
        # So while nobody wants times, commands go to a twin that cannot.
        twinned = engine.info.discrete and not self.out_of_order
        self._twin = engine.context.queue(timed=False) if twinned else raw
        self._timed_handle: int = raw.int_ptr
        self.handle: int = self._twin.int_ptr
        self._untimed_commands = 0
        self.loans = Loans({raw, self._twin})
        weakref.finalize(self, self.loans.wait_out).atexit = False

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
            waits = self._depend_on(conflicts) if conflicts else ()
            readers = timings.announce(command) if timings.observers else []
            if reader:
                readers.append(reader)
            if engine.precise_commands:
                engine.precise_commands -= 1
                needs_event = True
            needs_event = needs_event or self.out_of_order
            if readers:
                self.use_timed_queue()
            elif self.handle == self._timed_handle:
                self._untimed_commands += 1
                if self._untimed_commands > _WORTH_A_SWITCH:
                    self._use_twin()
            self.busy = True
            self.backlog += 1
            if readers or needs_event or waits:
                called = perf_counter_ns()
                first, last = self._run_with_events(command, steps, arguments, waits)
                fence = self._fence_at(last) if needs_event else self.fence
            else:
                for step in steps:
                    if status := step(self.handle, 0, NULL, NULL, *arguments):
                        native.check(status, _operation(command))
                fence = self.fence
            self.record(accesses, fence, conflicts)
            if timings.observers:
                timings.count(command)
            if readers and self.timed:
                events = map(native.to_pyopencl, (first, last))
                timings.watch(readers, submitted(command, self.name, called), *events)
                timings.deliver_in_batches()
            if needs_event:
                native.flush(self.handle)  # Other queues may only wait for flushed commands.
            return fence

    def _run_with_events(
        self,
        command: Command,
        steps: Sequence[Step],
        arguments: Sequence[object],
        waits: Sequence[EventHandle],
    ) -> tuple[EventHandle, EventHandle]:
        operation = _operation(command)
        first = last = native.enqueue(steps[0], self.handle, operation, waits, arguments)
        for step in steps[1:]:
            previous = [last] if self.out_of_order else []
            last = native.enqueue(step, self.handle, operation, previous, arguments)
        return first, last

    def use_timed_queue(self) -> None:
        self._untimed_commands = 0
        if self.handle != self._timed_handle:
            self._switch_to(self._timed_handle)

    def _use_twin(self) -> None:
        if self._twin is not self.raw and not (self.shared or self.engine.timings.observers):
            self._switch_to(self._twin.int_ptr)

    def _switch_to(self, handle: int) -> None:
        if self.busy:
            native.barrier(handle, [native.marker(self.handle)])
        self.handle = handle

    def _fence_at(self, event: EventHandle) -> Fence:
        if self.out_of_order:
            return Fence(self, event)
        fence, self.fence = self.fence, Fence(self)
        fence.event = event
        return fence

    def conflicts(self, accesses: Accesses) -> set[Fence]:
        """The fences that this stream does not already come after, and must."""
        found: set[Fence] = set()
        for region, writes in accesses:
            if (region.written_at if writes else region.read_at) is not self.fence:
                for fence in region.conflicts(writes):
                    if self.out_of_order or not (fence.stream is self or self in fence.awaited_by):
                        found.add(fence)
        return found

    def _depend_on(self, fences: Collection[Fence]) -> list[EventHandle]:
        """The events for the next command to wait for."""
        events = [event for fence in fences if (event := fence.close()) is not None]
        self.inherit_gates(fences)
        for fence in fences:
            self.waiter.expect_work_of(fence.stream.waiter)
        if events:
            self.engine.expect_handovers()
        return events

    def inherit_gates(self, fences: Collection[Fence]) -> None:
        gates = {gate for fence in fences for gate in fence.stream.gates}
        gates.update(fence for fence in fences if isinstance(fence, Gate))
        if gates - self.gates:
            self.fence.close()  # Earlier commands must not seem to wait for the gate as well.
            self.gates |= gates
            self.gates -= {gate for gate in self.gates if gate.is_open and not gate.failure}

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

    def share(self) -> None:
        with self.engine.lock:
            self.use_timed_queue()
            self.shared = self.busy = True
            self.waiter.expect_anything()

    def keep(self, snapshot: bytes) -> None:
        """Keep host memory alive for a command that has no event."""
        self.loans.undated.append(snapshot)
        self.backlog += len(snapshot) // KiB

    def mark(self) -> Fence:
        """A fence with an event, after everything submitted so far."""
        fence, self.busy = self.fence, True
        fence.close()
        return fence

    @property
    def gated(self) -> bool:
        return any(gate.by_user and not gate.is_open for gate in list(self.gates))

    def throttle(self) -> None:
        """Wait until the device is less than two windows behind. Call without the lock."""
        if self.backlog < WINDOW:
            return
        with self.engine.lock:
            previous, self._checkpoint = self._checkpoint, native.marker(self.handle)
            self.backlog = 0
            self.loans.date(self._checkpoint)
        if previous is not None and not self.gated:
            with contextlib.suppress(WaitTimeoutError):
                self.waiter.wait(previous, deadline_after(_LONGEST_THROTTLE))
            self.waiter.expect_anything()

    def drain(self, deadline: float = NEVER, last: Step | None = None) -> None:
        """Wait for every command submitted so far, and then run `last`, a step that blocks."""
        with self.engine.lock:
            token = self.busy = self.busy and object()
            started = perf_counter()
            polls = token and (deadline < NEVER or not self.waiter.expects_short_wait(started))
            marker = native.marker(self.handle) if polls else None
        if marker is not None:
            self.waiter.wait(marker, deadline)
        elif token and last is None:
            native.finish(self.handle)
        if last is not None and (status := last(self.handle, 0, NULL, NULL)):
            native.check(status, "A transfer")
        if token:
            if marker is None:
                self.waiter.note(started)
            with self.engine.lock:
                if self.busy is token:  # Otherwise another thread has submitted since.
                    self.busy = self.shared
                    self.backlog = 0
                    self.loans.undated.clear()
                    self._use_twin()

    def conclude(self) -> None:
        """What follows every wait and read, before the user sees the result."""
        engine = self.engine
        if self.loans.dated:
            with engine.lock:
                self.loans.end_finished()
        if engine.timings.unread:
            engine.timings.deliver()
        if self.gates:
            self.report_failures()
        for check in engine.checks:
            check()

    def report_failures(self) -> None:
        with self.engine.lock:
            for gate in [gate for gate in self.gates if gate.is_open]:
                self.gates.remove(gate)
                gate.raise_failure()


def _operation(command: Command) -> str:
    verb = "launch" if command.kind == "kernel" else command.kind
    return f"The {verb} of {command.name}" if command.name else f"A {verb}"
