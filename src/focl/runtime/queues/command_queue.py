"""The one point through which every command reaches a queue, in its turn."""

import contextlib
import functools
import weakref
from collections.abc import Collection, Iterable, Sequence
from time import perf_counter_ns
from typing import Any

from focl.driver import context, native
from focl.driver.native import NULL, EventHandle
from focl.driver.status import failure
from focl.driver.steps import Step
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.queues.driver_queue import DriverQueue
from focl.runtime.queues.faults import Fault
from focl.runtime.queues.fence import NO_FAULTS, Fence, Gate
from focl.runtime.queues.held import HeldCommands
from focl.runtime.queues.host_work import HostWork, Relay
from focl.runtime.queues.scheduler import Scheduler
from focl.runtime.queues.submission import Accesses, Submission, operation, run_with_events
from focl.runtime.queues.timings import Reader, submitted


class CommandQueue(DriverQueue):
    """A queue whose commands wait for the conflicting ones of every other queue."""

    def __init__(
        self,
        scheduler: Scheduler,
        raw: context.RawQueue,
        name: str = "",
        twin: context.RawQueue | None = None,
    ) -> None:
        super().__init__(scheduler, raw, twin)
        self.name = name
        self.takes_parts = True
        """A launch may run as several ranges, as nobody is given the event of one of them."""
        self.doubtful_reads: set[Fault] = set()
        """What the downloads since the last wait rely on."""
        self.dormant: weakref.WeakSet[Any] = weakref.WeakSet()
        """Memory that PyOpenCL was given on this queue, and that has stopped watching for it."""
        self._held: HeldCommands | None = None
        self._needs_flush = scheduler.info.quirks.holds_commands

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
        scheduler = self.scheduler
        timings = scheduler.timings
        with scheduler.lock:
            is_held = bool(scheduler.faults.watched) and self._inherit_from(command, accesses)
            conflicts = self.conflicts(accesses)
            readers = timings.announce(command) if timings.observers else []
            if reader:
                readers.append(reader)
            if scheduler.precise_commands:
                scheduler.precise_commands -= 1
                needs_event = True
            try:
                if is_held:
                    blocks = [memory.block for memory, _ in accesses]
                    submission = Submission(command, steps, arguments, blocks)
                    fence: Fence = self._hold(submission, conflicts, readers)
                elif readers or conflicts or needs_event or self.out_of_order:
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
            self.interruptions += 1
            if self._needs_flush:
                native.flush(self.handle)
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
            if status := step.enqueue(self.handle, 0, NULL, NULL, *arguments):
                raise failure(status, operation(command))

    def _run_with_events(
        self,
        command: Command,
        steps: Sequence[Step],
        arguments: Sequence[object],
        conflicts: Collection[Fence],
        readers: Sequence[Reader],
    ) -> EventHandle:
        """Returns the event of the last step."""
        waits = self._events_of(conflicts) if conflicts else ()
        if readers:
            self.use_timed_queue()
        self.busy = True
        called = perf_counter_ns()
        events = run_with_events(command, steps, arguments, self.handle, waits, self.out_of_order)
        if readers and self.timed:
            times = submitted(command, self.name, called)
            self.scheduler.timings.watch(readers, times, *map(native.to_pyopencl, events))
        return events[-1]

    def _fence_at(self, event: EventHandle) -> Fence:
        native.flush(self.handle)  # Other queues may only wait for flushed commands.
        fence = self.fence
        if self.out_of_order:
            return Fence(self, event, fence.faults)
        self.fence = Fence(self, None, fence.faults)
        fence.event = event
        return fence

    def _hold(
        self, submission: Submission, conflicts: Collection[Fence], readers: Sequence[Reader]
    ) -> Gate:
        held = self._held
        if not (held and held.is_open) or conflicts or self.shared:
            after = [self.mark().event, *self._events_of(conflicts)]
            held = HeldCommands(self.gate(), after, self.scheduler, self._side_queue)
            self.run_on_host(held)
            self._held = held
        held.add(submission, readers, self.name)
        return held.gate

    @functools.cached_property
    def _side_queue(self) -> context.RawQueue:
        return self.scheduler.driver.queue()

    def gate(self, *, by_user: bool = False, behind: Iterable[Fence] = ()) -> Gate:
        handle = native.user_event(self.scheduler.driver.cl.int_ptr)
        faults = frozenset(fault for fault in faults_at([self.fence, *behind]) if fault.is_live)
        return Gate(self, handle, Fault(by_user=by_user), faults)

    def run_on_host(self, work: HostWork, accesses: Accesses = ()) -> None:
        """Start work whose gate is this queue's, and hold later commands until it has ended."""

        def commit() -> None:
            self.scheduler.host_workers.start(work, self)
            self.follow([work.gate])
            self.record(accesses, work.gate, ())

        try:
            commit()
        except KeyboardInterrupt:  # Half a start would never end, or would run out of its turn.
            commit()
            raise

    def _assume_submitted(self, accesses: Accesses, conflicts: Collection[Fence]) -> None:
        """After an error or Ctrl-C, when some of a command's steps may be in the queue."""
        with contextlib.suppress(Error):
            self.follow(conflicts)
            self.record(accesses, self.mark(), ())

    def conflicts(self, accesses: Accesses) -> set[Fence]:
        """The fences that this queue does not already come after, and must."""
        found: set[Fence] = set()
        for memory, writes in accesses:
            if (memory.written_at if writes else memory.read_at) is not self.fence:
                for fence in memory.conflicts(writes):
                    if self.out_of_order or not (fence.queue is self or self in fence.awaited_by):
                        found.add(fence)
        return found

    def record(self, accesses: Accesses, fence: Fence, conflicts: Collection[Fence]) -> None:
        """Note that a command which waited for its `conflicts` ends at `fence`."""
        for conflict in conflicts:
            conflict.awaited_by.add(self)
        for memory, writes in accesses:
            if (memory.written_at if writes else memory.read_at) is not fence:
                for guest in memory.record(writes, fence):
                    if guest is not self or self.out_of_order:
                        guest.follow([fence])

    def follow(self, fences: Collection[Fence]) -> None:
        """Hold all later commands until `fences` are reached."""
        with self.scheduler.lock:
            self._held = None
            self.inherit(faults_at(fences))
            if events := self._events_of(fences):
                self.busy = True
                native.barrier(self.handle, events)

    def _events_of(self, fences: Collection[Fence]) -> list[EventHandle]:
        """The events for the next command to wait for."""
        events = []
        for fence in fences:
            is_done = fence.event is not None and native.is_complete(fence.event)
            if not is_done and (event := fence.close()) is not None:
                events.append(event)
        if events:
            self.scheduler.expect_handovers()
        return events

    def _inherit_from(self, command: Command, accesses: Accesses) -> bool:
        """Rely on what earlier users of this memory did. Returns whether that is a user event."""
        inputs = [access for access in accesses if command.kind == "kernel" or not access[1]]
        for fault in faults_of(inputs):
            fault.involve_caller()  # It may have spoilt an input, and been raised elsewhere.
        self.inherit(faults_of(accesses))
        return any(fault.by_user for fault in self.fence.faults)

    def inherit(self, faults: frozenset[Fault]) -> None:
        """Have the commands from now on rely on `faults` too. Call with the lock."""
        before = self.fence.faults
        if not (faults or before):
            return
        live = frozenset(fault for fault in faults | before if fault.is_live)
        for fault in live:
            self.scheduler.faults.watch(fault)
            fault.involve_caller()
        if not live <= before or any(fault.error for fault in before - live):
            self._held = None
            self.close_fence()  # Earlier commands must keep the faults that they had.
        self.fence.faults = live

    @property
    def live_faults(self) -> list[Fault]:
        return [fault for fault in self.fence.faults if fault.is_live]

    def take_doubtful_reads(self) -> set[Fault]:
        reads, self.doubtful_reads = self.doubtful_reads, set()
        return reads

    def conclude(self, waited_for: frozenset[Fault] = NO_FAULTS) -> None:
        """What follows a wait for the whole queue."""
        if self.fence.faults or self.doubtful_reads:
            self.scheduler.conclude({*waited_for, *self.live_faults}, self.take_doubtful_reads())
        else:
            self.scheduler.conclude(waited_for)


class HostQueue(CommandQueue):
    """Where user events and blocking staged transfers belong. They complete in any order."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler, scheduler.driver.errands, "host")
        self.out_of_order = self.busy = True

    def follow(self, fences: Collection[Fence]) -> None:
        """It has no later commands to hold."""

    def user_event(self) -> Gate:
        gate = self.gate(by_user=True)
        self.scheduler.user_events[gate.fault] = gate.handle
        return gate

    def relay(self, event: EventHandle) -> Gate:
        """A gate for a user event of PyOpenCL's, whose failure a driver would not pass on."""
        gate = self.gate(by_user=True)
        self.scheduler.user_events[gate.fault] = event
        self.scheduler.host_workers.start(Relay(gate, [event], self.scheduler.faults), gate)
        return gate


def faults_at(fences: Iterable[Fence]) -> frozenset[Fault]:
    return NO_FAULTS.union(*[fence.faults for fence in fences])


def faults_of(accesses: Accesses) -> frozenset[Fault]:
    """What the commands that conflict with these accesses relied on."""
    return faults_at(fence for memory, writes in accesses for fence in memory.conflicts(writes))
