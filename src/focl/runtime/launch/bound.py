"""A kernel at one launch size: where its launcher, its strategy and the queue meet."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

from focl.driver.native import NULL
from focl.driver.status import failure
from focl.driver.steps import Step
from focl.errors import ArgumentError, DeviceError, Error
from focl.ndrange import Layout, Shape
from focl.profiling.records import Command, Timing
from focl.runtime.launch import geometry
from focl.runtime.launch.instance import Dispatch, Part
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.parameters import Pointer, Value
from focl.runtime.launch.plan import Plan
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.driver_queue import WINDOW
from focl.runtime.queues.timings import Reader, submitted
from focl.units import format_bytes

MOST_REPEATS = WINDOW // 2
"""Even a kernel that nothing watches asks its strategy this often, so the host is held back."""
_MANY_LAUNCHES = 5000
_USUAL = Layout()

LaunchStrategy = Callable[["Call"], None]
"""Decides how a launch runs, and submits it once. It runs without the lock, on any thread."""


class Call(NamedTuple):
    """A checked launch that is not empty. `local` is what the caller or the kernel demands."""

    bound: "BoundLaunch"
    queue: CommandQueue
    values: tuple[Value, ...]
    local: Shape | None
    spelling: Any
    """`local=` as the caller wrote it."""
    layout: Layout
    reader: Reader | None = None
    """It gets this launch's times, whatever else does."""

    def submit(
        self, plan: Plan, repeats: int = 0, reader: Reader | None = None, *, lends: bool = True
    ) -> None:
        """Run the launch, and cache the plan for up to `repeats` more like it.

        If it `lends` the plan, those may be of other sizes in its family.
        """
        bound, queue = self.bound, self.queue
        timings = queue.scheduler.timings
        if self.reader:
            reader = partial(_both, reader, self.reader) if reader else self.reader
        with queue.scheduler.lock:
            bound.run(queue, plan, self.values, reader)
            bound.settle()
            bound.count(1)
            bound.plan, bound.queue, bound.layout = plan, queue, self.layout
            bound.local, bound.gather = self.spelling, None
            repeats, readers = timings.grant(bound, plan.command, min(repeats, MOST_REPEATS))
            bound.readers = readers if queue.timed else ()
            bound.repeats = bound.granted = repeats
            bound.lends = lends
            # A profile counts each size apart.
            if bound.family.is_open and not (timings.observers or bound.kernel.has_space):
                bound.family.lender = bound
            if bound.kernel.launches > _MANY_LAUNCHES:
                plan.instance.hurry()


class Family:
    """A kernel's launches of one size class. A size with no cached plan borrows the last one."""

    __slots__ = ("is_open", "kernel", "lender", "strategy")

    def __init__(self, kernel: CompiledKernel, strategy: LaunchStrategy, *, is_open: bool) -> None:
        self.kernel = kernel
        self.strategy = strategy
        self.is_open = is_open
        self.lender: BoundLaunch | type[Unbound] = Unbound


class Unbound:
    """Stands for the bound launch of a size that has not needed one yet."""

    repeats = 0


class BoundLaunch:
    __slots__ = (
        "__weakref__", "_taken", "family", "gather", "granted", "items", "kernel", "launches",
        "layout", "lends", "local", "offset", "plan", "queue", "readers", "repeats", "size",
        "written_plans",
    )  # fmt: skip

    plan: Plan
    """The cached plan. It served a launch with this `local` and `layout`, on this `queue`."""
    queue: CommandQueue
    layout: Layout

    def __init__(self, family: Family, offset: Shape, size: Shape) -> None:
        self.family = family
        self.kernel = kernel = family.kernel
        self.offset = offset
        self.size = size
        self.lends = False
        self.gather: Callable[..., bool] | None = None
        """Puts a repeat into a batch, if it can."""
        self.items = math.prod(size)
        self.repeats = self.granted = 0
        """How many more launches may use `plan`, and how many were allowed to."""
        self.launches = self._taken = 0
        self.readers: Sequence[Reader] = ()
        """Who wants the times of the repeats."""
        self.local: Any = None
        self.written_plans: dict[tuple[Shape | None, Layout], Plan] = {}
        """Those that run the kernel as it was written, by work-group and layout."""
        with kernel.context.lock:
            kernel.context.timings.repeaters.add(self)

    @classmethod
    def alone(
        cls, kernel: CompiledKernel, offset: Shape, size: Shape, strategy: LaunchStrategy
    ) -> "BoundLaunch":
        return cls(Family(kernel, strategy, is_open=False), offset, size)

    def has_local(self, local: Any) -> bool:
        return (
            type(local) in (int, tuple) and type(self.local) is type(local) and local == self.local
        )

    def repeat(self, queue: CommandQueue, parts: Sequence[Part], values: tuple[Value, ...]) -> bool:
        """Use the cached plan, if it suits arrays that are not on record. Needs the lock."""
        is_watched = queue.scheduler.timings.observers or queue.backlog >= WINDOW
        if is_watched or self._layout_of(queue, values) != self.layout:
            return False
        self.run(queue, self.plan, values, None, [Dispatch(self.plan.instance, p) for p in parts])
        # The queue has counted this one, so `settle` must not.
        self.repeats -= 1
        self.granted -= 1
        self.count(1)
        return True

    def launch(self, queue: CommandQueue, values: tuple[Value, ...], local: Any) -> None:
        """The launcher's slow path: finish the checks, and ask the strategy."""
        call = self.checked(queue, values, local)
        if self.items:
            queue.throttle()
            self.family.strategy(call)

    def checked(self, queue: CommandQueue, values: tuple[Value, ...], local: Any) -> Call:
        kernel = self.kernel
        with queue.scheduler.lock:
            self.settle()
            lender = self.family.lender
            if isinstance(lender, BoundLaunch) and lender is not self:
                if not lender.repeats:
                    lender.settle()
                self.launches += lender.take_count()  # Its size may never come again.
            layout = self._layout_of(queue, values)
        if kernel.local_pointers or kernel.local_room < 0:
            self._check_local_memory(values)
        required, target = kernel.plain.required_group, kernel.context.target
        group = geometry.group_shape(kernel.name, local, self.size, required, target)
        # A list could change before the launcher meets it again.
        spelling = local if local is None or isinstance(local, Hashable) else group
        return Call(self, queue, values, group, spelling, layout)

    def _layout_of(self, queue: CommandQueue, values: tuple[Value, ...]) -> Layout:
        """Finish the checks of the arrays. One that is on record at the open fence has passed."""
        kernel, is_usual = self.kernel, True
        for place, parameter in kernel.memory_parameters.items():
            region = values[place]
            if region.read_at is not queue.fence:
                parameter.verify(region)
            is_usual = is_usual and region.aligned and not region.allocation.sliced
        if is_usual:
            return _USUAL
        shifted = self.entangled(values)
        shifted.update(place for place in kernel.memory_parameters if values[place].pointer is None)
        for place in shifted:
            values[place].make_base(kernel.parameters[place].slot.declaration.space == "constant")
        pointers = (
            values[i] for i, each in kernel.memory_parameters.items() if isinstance(each, Pointer)
        )
        return Layout(tuple(sorted(shifted)), all(each.block.aligned for each in pointers))

    def entangled(self, values: Sequence[Value]) -> set[int]:
        """The places of different views that overlap, where the kernel may write either.

        OpenCL leaves that undefined for sub-buffers.
        """
        places: set[int] = set()
        for i, j in self.kernel.rivals():
            one, other = values[i], values[j]
            if one.overlaps(other) and (one.start, one.nbytes) != (other.start, other.nbytes):
                places |= {i, j}
        return places

    def run(
        self,
        queue: CommandQueue,
        plan: Plan,
        values: tuple[Value, ...],
        reader: Reader | None = None,
        steps: Sequence[Step] = (),
    ) -> None:
        """Call with the device's lock."""
        kernel = self.kernel
        accesses = [(values[place], writes) for place, writes in kernel.accesses]
        if queue.scheduler.timings.witnesses:
            self._describe(plan, values)
        if monitor := kernel.checks.monitor:
            values = (*values, monitor.admit(queue, plan.instance))
        try:
            queue.submit(plan.command, accesses, steps or plan.steps, values, reader)
        except DeviceError as error:
            raise _explained(error, plan.command) from None

    def repeat_timed(self, queue: CommandQueue, arguments: tuple[Value, ...]) -> None:
        """A repeat under a full profile. It is counted with the rest, at `settle`."""
        plan, timings = self.plan, queue.scheduler.timings
        if timings.witnesses:
            self._describe(plan, arguments)
        queue.use_timed_queue()
        called, events = perf_counter_ns(), []
        for part in plan.parts:
            if status := plan.enqueue(queue.handle, 0, NULL, timings.slot.out, part, *arguments):
                raise self.failure(status)
            events.append(timings.slot.take())
        times = submitted(plan.command, queue.name, called)
        timings.watch(self.readers, times, events[0], events[-1])
        timings.deliver_in_batches()

    def _describe(self, plan: Plan, values: tuple[Value, ...]) -> None:
        kernel, command = self.kernel, plan.command
        local = command.local if kernel.facts.observes else None
        inputs = kernel.inputs_of(values), self.offset, self.size, local
        for witness in kernel.context.timings.witnesses:
            witness.launched(command, kernel.countable, inputs)

    def settle(self) -> None:
        """Report the repeats that were made, and give up the rest."""
        if used := self.granted - self.repeats:
            self.count(used)
            self.queue.backlog += used
            self.kernel.context.timings.count(self.plan.command, used)
        self.granted = self.repeats = 0

    def repeat_at_most(self, repeats: int) -> None:
        spared = max(self.repeats - repeats, 0)
        self.repeats -= spared
        self.granted -= spared

    def count(self, launches: int) -> None:
        self.launches += launches
        self.kernel.launches += launches

    def take_count(self) -> int:
        """How many launches were submitted since this was last asked."""
        before, self._taken = self._taken, self.launches + self.granted - self.repeats
        return self._taken - before

    def failure(self, status: int) -> Error:
        """The error of a repeat, which then does not count."""
        self.repeats += 1
        self.settle()
        return _explained(failure(status, f"The launch of {self.kernel.name}"), self.plan.command)

    def _check_local_memory(self, values: tuple[Value, ...]) -> None:
        kernel = self.kernel
        if kernel.local_room < 0:
            raise ArgumentError(
                f"{kernel.name}: its own local arrays need {kernel.plain.resources.local_memory} "
                f"bytes, and the device has {kernel.context.info.local_memory}. Make them smaller."
            )
        asked = sum(values[index] for index in kernel.local_pointers)
        if asked > kernel.local_room:
            raise ArgumentError(
                f"{kernel.name}: the focl.Local arguments need {format_bytes(asked)} ({asked} "
                f"bytes) of local memory, and the device has {kernel.local_room} bytes left for "
                "them. Use smaller counts."
            )


def _both(first: Reader, second: Reader, timing: Timing) -> None:
    first(timing)
    second(timing)


def _explained(error: Error, command: Command) -> Error:
    # A kernel's reported limit can be too low, so it is only quoted once the driver has refused.
    refusals = ("INVALID_WORK_GROUP_SIZE", "OUT_OF_RESOURCES")
    if getattr(error, "code", None) in refusals and command.local and command.resources:
        most = command.resources.largest_group
        if math.prod(command.local) > most:
            return ArgumentError(
                f"{command.name}: local={geometry.show(command.local)} is too large for this "
                f"kernel, which may have {most} work-items in a group. Use a smaller one."
            )
    return error
