"""A kernel at one launch size: where its launcher, its planner and the queue meet."""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from focl.driver.native import NULL
from focl.driver.status import failure
from focl.errors import ArgumentError, DeviceError, Error
from focl.profiling.records import Command
from focl.runtime.launch import geometry
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.launcher import bind
from focl.runtime.launch.parameters import Value
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.driver_queue import WINDOW
from focl.runtime.queues.timings import Reader, submitted
from focl.tuning.tiling import Box, Shape, divides
from focl.units import format_bytes

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

MOST_CREDIT = WINDOW // 2
"""Even a kernel that nothing watches comes back this often, so that the host is held back."""
_MANY_LAUNCHES = 5000


class Plan:
    """One way to run a launch: a kernel object and the boxes that cover the size.

    `guard(*values)` says whether a launch on credit may use the plan with these arguments.
    """

    __slots__ = ("command", "entry", "guard", "steps")

    def __init__(
        self,
        site: "Site",
        entry: Entry,
        boxes: Sequence[Box],
        hidden: tuple[Value, ...] = (),
        label: str = "",
        guard: Callable[..., bool] | None = None,
    ) -> None:
        if max(max(box.offset) for box in boxes) > (most := site.kernel.context.info.max_offset):
            raise ArgumentError(
                f"{site.kernel.name}: this driver allows a global offset of {most} at most. Pass "
                "a view that starts there, or a size that the work-group divides."
            )
        self.steps = [entry.step(box, hidden) for box in boxes]
        self.entry = entry
        self.guard = guard
        name, local = site.kernel.name, boxes[0].local
        self.command = Command("kernel", name, 0, site.size, local, label, entry.resources)


class Planner(Protocol):
    """Decides how launches run. Tuning and debugging are planners."""

    def launch(self, call: "Call") -> None:
        """Submit the call exactly once. Runs outside the device's lock, maybe on many threads."""


class Call(NamedTuple):
    """A checked launch that is not empty. `local` is what the caller or the kernel demands."""

    site: "Site"
    queue: CommandQueue
    values: tuple[Value, ...]
    local: Shape | None
    spelling: Any
    """`local=` as the caller wrote it."""
    aligned: bool
    """Every memory argument is focl's own, starts at the base alignment, and is not entangled."""

    def submit(self, plan: Plan, credit: int = 0, reader: Reader | None = None) -> None:
        """Run the launch, and let up to `credit` more repeat `plan` without asking the planner."""
        site = self.site
        context = self.queue.scheduler
        with context.lock:
            site.run(self.queue, plan.command, plan, self.values, reader)
            site.settle()
            site.launches += 1
            site.plan, site.local, site.queue = plan, self.spelling, self.queue
            credit, readers = context.timings.grant(site, plan.command, min(credit, MOST_CREDIT))
            site.readers = readers if self.queue.timed else ()
            site.credit = site.granted = credit
            if site.launches > _MANY_LAUNCHES:
                plan.entry.hurry()

    def rehearse(self, plan: Plan, values: tuple[Value, ...], reader: Reader | None = None) -> None:
        """Run a plan on other values, unseen by observers."""
        self.site.run(self.queue, plan.command._replace(name=""), plan, values, reader)


class Site:
    __slots__ = (
        "__weakref__", "credit", "granted", "items", "kernel", "launches", "local", "memo",
        "offset", "plan", "readers", "size", "queue",
    )  # fmt: skip

    plan: Plan
    queue: CommandQueue

    def __init__(self, kernel: "Kernel", offset: Shape, size: Shape) -> None:
        self.kernel = kernel
        self.offset = offset
        self.size = size
        self.items = math.prod(size)
        self.credit = self.granted = 0
        """How many more launches may repeat `plan`, and how many were allowed to."""
        self.launches = 0
        """How many have been submitted. Up to date whenever a planner is asked."""
        self.readers: Sequence[Reader] = ()
        """Who wants the times of the launches on credit."""
        self.local: Any = None
        """The `local=` for which the credit was given, as the caller wrote it."""
        self.memo: dict[Any, Any] = {}
        """For planners to keep their plans in, as long as the site lives."""
        with kernel.context.lock:
            kernel.context.timings.creditors.add(self)

    def dispatch(self, queue: CommandQueue, values: tuple[Value, ...], local: Any) -> None:
        """The launcher's slow path: finish the checks, and ask the planner."""
        kernel = self.kernel
        call = self._checked(queue, values, local)
        if not self.items:
            return
        queue.throttle()
        (kernel.planner if call.aligned else kernel.unaligned_planner).launch(call)

    def call_for(self, arguments: Sequence[Any], local: Any, named: dict[str, Any]) -> Call:
        """Check and convert arguments as the launcher does, without launching."""
        kernel = self.kernel
        pairs = zip(kernel.parameters, bind(kernel, arguments, (), named), strict=True)
        values = tuple(parameter.convert(argument) for parameter, argument in pairs)
        return self._checked(
            kernel.context.current.get() or kernel.module.device.default_queue, values, local
        )

    def _checked(self, queue: CommandQueue, values: tuple[Value, ...], local: Any) -> Call:
        kernel = self.kernel
        aligned, sliced = True, False
        with kernel.context.lock:
            self.settle()
            for index, parameter in kernel.memory_parameters.items():
                region = values[index]
                if region.read_at is not queue.fence:
                    parameter.verify(region)
                    aligned = aligned and region.aligned
                sliced = sliced or region.allocation.sliced
        if kernel.local_pointers or kernel.local_room < 0:
            self._check_local_memory(values)
        required, target = kernel.required_group, kernel.context.target
        group = geometry.group_shape(kernel.name, local, self.size, required, target)
        if sliced and (group is None or divides(group, self.size)) and self.entangled(values):
            aligned = False
        # A list could change before the launcher meets it again.
        spelling = local if local is None or isinstance(local, Hashable) else group
        return Call(self, queue, values, group, spelling, aligned)

    def entangled(self, values: Sequence[Value]) -> set[int]:
        """The places of different views that overlap, where the kernel may write either."""
        places: set[int] = set()
        for (i, writes_one), (j, writes_other) in combinations(self.kernel.accesses, 2):
            one, other = values[i], values[j]
            clash = (writes_one or writes_other) and one.overlaps(other)
            if clash and (one.start, one.nbytes) != (other.start, other.nbytes):
                places |= {i, j}
        return places

    def has_local(self, local: Any) -> bool:
        return (
            type(local) in (int, tuple) and type(self.local) is type(local) and local == self.local
        )

    def run(
        self,
        queue: CommandQueue,
        command: Command,
        plan: Plan,
        values: tuple[Value, ...],
        reader: Reader | None = None,
    ) -> None:
        accesses = [(values[index], writes) for index, writes in self.kernel.accesses]
        try:
            queue.submit(command, accesses, plan.steps, values, reader)
        except DeviceError as error:
            raise _explained(error, command) from None

    def repeat(self, queue: CommandQueue, values: tuple[Value, ...]) -> bool:
        """Launch on credit with arrays that need ordering, if they need nothing else."""
        context = self.kernel.context
        if context.timings.observers or queue.backlog >= WINDOW:
            return False
        for index in self.kernel.memory_parameters:
            region = values[index]
            allocation = region.allocation
            is_whole = region.aligned and not allocation.sliced
            if not (is_whole and allocation.block and allocation.scheduler is context):
                return False
        self.run(queue, self.plan.command, self.plan, values)
        # The queue has counted this one, so `settle` must not.
        self.credit -= 1
        self.granted -= 1
        self.launches += 1
        return True

    def repeat_timed(self, queue: CommandQueue, values: tuple[Value, ...]) -> None:
        """A launch on credit under a full profile. It is counted with the rest, at `settle`."""
        plan, timings = self.plan, queue.scheduler.timings
        queue.use_timed_queue()
        called, events = perf_counter_ns(), []
        for step in plan.steps:
            if status := step(queue.handle, 0, NULL, timings.slot.out, *values):
                raise self.failure(status)
            events.append(timings.slot.take())
        submission = submitted(plan.command, queue.name, called)
        timings.watch(self.readers, submission, events[0], events[-1])
        timings.deliver_in_batches()

    def settle(self) -> None:
        """Report the launches made on credit, and give up the rest."""
        if used := self.granted - self.credit:
            self.launches += used
            self.queue.backlog += used
            self.kernel.context.timings.count(self.plan.command, used)
        self.granted = self.credit = 0

    def failure(self, status: int) -> Error:
        """The error of a launch on credit, which then does not count."""
        self.credit += 1
        self.settle()
        error = failure(status, f"The launch of {self.kernel.name}")
        return _explained(error, self.plan.command)

    def _check_local_memory(self, values: tuple[Value, ...]) -> None:
        kernel = self.kernel
        if kernel.local_room < 0:
            raise ArgumentError(
                f"{kernel.name}: its own local arrays need {kernel.entry.resources.local_memory} "
                f"bytes, and the device has {kernel.context.info.local_memory}. Make them smaller."
            )
        asked = sum(values[index] for index in kernel.local_pointers)
        if asked > kernel.local_room:
            raise ArgumentError(
                f"{kernel.name}: the focl.Local arguments need {format_bytes(asked)} ({asked} "
                f"bytes) of local memory, and the device has {kernel.local_room} bytes left for "
                "them. Use smaller counts."
            )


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
