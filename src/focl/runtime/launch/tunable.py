"""Kernels and calls as `tuning.protocol` describes them."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from focl import background
from focl.compiler.interface import Conditions
from focl.compiler.passes.base import Pass
from focl.driver import elsewhere, native
from focl.errors import Error
from focl.ndrange import Cover, Layout, NDRange, Shape
from focl.profiling.records import Tuning
from focl.runtime.launch import as_written, geometry
from focl.runtime.launch.bound import BoundLaunch, Call
from focl.runtime.launch.instance import Fixed, KernelInstance
from focl.runtime.launch.kernel import Checks, CompiledKernel
from focl.runtime.launch.parameters import Number, Pointer
from focl.runtime.launch.plan import Plan, guard_for
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.scheduler import deadline_after
from focl.runtime.queues.timings import Reader

if TYPE_CHECKING:
    from focl.runtime.launch.batch import BatchKernel, Judge

State = TypeVar("State")


class TunableKernel:
    def __init__(self, kernel: CompiledKernel) -> None:
        program, context, info = kernel.program, kernel.context, kernel.context.info
        self.kernel = kernel
        self.name = kernel.name
        self.facts = kernel.facts
        self.target = context.target
        self.info = info
        self.config = program.config
        self.text = program.source.text
        self.options = program.options.options
        self.build_key = program.key
        self.timings = context.timings
        self.queues: weakref.WeakSet[CommandQueue] = weakref.WeakSet()
        self.integers = [
            place
            for place, each in enumerate(kernel.parameters)
            if isinstance(each, Number) and each.slot.ctype.dtype.kind in "iu"
        ]
        self.arrays = list(kernel.memory_parameters)
        self.guard_for = functools.lru_cache(16)(functools.partial(guard_for, kernel))

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self.kernel.context.lock

    def as_written(self, layout: Layout) -> KernelInstance:
        return self.kernel.as_written(layout)

    def build(
        self,
        layout: Layout,
        passes: Sequence[Pass],
        options: Sequence[str],
        sizes: Mapping[str, int],
    ) -> KernelInstance:
        program = self.kernel.program.resized(sizes) if sizes else None
        return self.kernel.instance(layout, passes, options, program=program)

    def build_probe(self, layout: Layout) -> KernelInstance:
        from focl.compiler.passes.bounds import CheckBounds
        from focl.compiler.passes.probe import Probe
        from focl.compiler.passes.reporting import Report

        kernel = self.kernel
        checks = Checks(
            [Probe(self.info.quirks.exact_arithmetic), CheckBounds(fuelled=True)],
            [*kernel.checks.last[:-1], Report(late=True, needs_fuel=True)],
        )
        return kernel.instance(layout, checks=checks)

    def prepare_rehearsals(self) -> None:
        from focl.runtime.launch import rehearsal

        rehearsal.prepare(self.kernel.context)

    @property
    def builds(self) -> background.Turnstile:
        return elsewhere.builds_for(self.info)

    def expect_builds(self) -> None:
        elsewhere.prepare(self.info)

    @property
    def launches(self) -> int:
        return self.kernel.launches

    @property
    def can_batch(self) -> bool:
        """A launch with checks has to be known by its own line of Python."""
        return self.facts.can_be_a_step and not self.kernel.checks.monitor

    def shared(self, kind: type[State]) -> State:
        states = self.kernel.context.shared_state
        state: State = states.get(kind) or states.setdefault(kind, kind())
        return state

    def has_batch(self, members: Sequence[Any]) -> bool:
        from focl.runtime.programs import batches

        return batches.is_stored([(each.kernel.program, each.name) for each in members])

    def build_batch(self, members: Sequence[Any]) -> "BatchKernel":
        from focl.runtime.launch.batch import BatchKernel
        from focl.runtime.programs import batches

        built = batches.build([(each.kernel.program, each.name) for each in members])
        return BatchKernel(self.kernel.context, *built)

    def publish(self, tuning: Callable[[], Tuning]) -> None:
        for observer in self.timings.observers:
            if tuned := getattr(observer, "tuned", None):
                tuned(tuning)


class TunableCall:
    __slots__ = ("_call", "_owner", "counter", "has_local", "layout", "local", "offset", "size")

    def __init__(self, owner: TunableKernel, call: Call) -> None:
        self._owner = owner
        self._call = call
        self.counter = bound = call.bound
        self.offset, self.size, self.layout = bound.offset, bound.size, call.layout
        self.local = call.local
        self.has_local = call.spelling is not None

    def integer(self, place: int) -> int:
        value: int = self._call.values[place]
        return value

    @property
    def local_bytes(self) -> int:
        return sum(self._call.values[place] for place in self._owner.kernel.local_pointers)

    @property
    def can_wait(self) -> bool:
        return not self._call.queue.scheduler.gated

    @property
    def is_timed(self) -> bool:
        return self._call.queue.timed and not background.comparisons.is_full

    @property
    def is_busy(self) -> bool:
        return bool(self._call.queue.busy)

    def meets(self, conditions: Conditions) -> bool:
        guard = self._owner.guard_for(conditions)
        return guard is None or guard(*self._call.values)

    def admits(self, plan: Plan) -> bool:
        fits_the_queue = len(plan.steps) == 1 or self._call.queue.takes_parts
        return fits_the_queue and (plan.guard is None or plan.guard(*self._call.values))

    def plan(
        self,
        instance: KernelInstance,
        ranges: Sequence[NDRange],
        fixed: Fixed | None = None,
        label: str = "",
        cover: Cover | None = None,
    ) -> Plan:
        return Plan(self._owner.kernel, self.size, instance, ranges, fixed, label, cover)

    def written_plan(self, size: Shape | None = None, local: Shape | None = None) -> Plan:
        return as_written.plan_for(self._resized(size, local))

    def enqueue_as_written(self, size: Shape | None = None, local: Shape | None = None) -> None:
        as_written.launch(self._resized(size, local))

    def _resized(self, size: Shape | None, local: Shape | None) -> Call:
        call, kernel = self._call, self._call.bound.kernel
        if size is None:
            return call
        if size != self.size:
            call = call._replace(
                bound=BoundLaunch.alone(kernel, self.offset, size, call.bound.family.strategy)
            )
        limits = kernel.plain.required_group, kernel.context.target
        return call._replace(local=geometry.group_shape(kernel.name, local, size, *limits))

    def enqueue(
        self, plan: Plan, repeats: int = 0, reader: Reader | None = None, *, alone: bool = False
    ) -> None:
        self._owner.queues.add(self._call.queue)
        with self._alone() if alone else contextlib.nullcontext():
            self._call.submit(plan, repeats, reader, lends=self._suits_other_sizes(plan))

    def _suits_other_sizes(self, plan: Plan) -> bool:
        """Left to the driver, another size may get tiny groups, or cost PoCL a compilation."""
        if not plan.cover or plan.cover.local or not self._owner.facts.splittable:
            return True
        largest = math.prod(self.size) << len(self.size)
        return largest < self._owner.target.tiny_groups and not self._owner.info.is_pocl

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """On a CPU, kernels of several queues share the cores, so each one's time says little.

        Only queues that run this kernel take turns, as any other may be busy for hours.
        """
        queue, context = self._call.queue, self._owner.kernel.context
        others = [each for each in self._owner.queues if each is not queue]
        # A user event, perhaps one of PyOpenCL's, could turn a needless wait into a hang.
        may_hang = context.gated or any(each.shared for each in (queue, *others))
        if may_hang or not context.target.is_cpu:
            others = []
        with context.lock:
            if others:
                queue.follow([other.fence for other in others])
            yield
            launched = queue.fence
            for other in others:
                other.follow([launched])

    @property
    def can_batch(self) -> bool:
        call = self._call
        is_private = not (call.queue.shared or call.queue.out_of_order)
        return is_private and call.bound.family.is_open and call.layout == Layout()

    @property
    def items(self) -> int:
        return self._call.bound.items

    @property
    def queue_key(self) -> object:
        return self._call.queue.key

    @property
    def interruptions(self) -> int:
        return self._call.queue.interruptions

    def also_read(self, reader: Reader) -> None:
        self._call = self._call._replace(reader=reader)

    def repeat_at_most(self, repeats: int) -> None:
        self._call.bound.repeat_at_most(repeats)

    def as_step(self, batch: "BatchKernel", place: int) -> Any:
        return batch.single_step(self._call, place)

    def gather(self, batch: "BatchKernel", place: int, judge: "Judge") -> None:
        if not (bound := self._call.bound).readers:
            bound.gather = batch.gatherer(self._call, place, judge)

    def checkpoint(self) -> Callable[[], bool]:
        with self._owner.lock:
            return functools.partial(native.is_pending, native.marker(self._call.queue.handle))

    def flush(self) -> None:
        native.flush(self._call.queue.handle)

    def wait(self, timeout: float | None = None) -> None:
        self._call.queue.drain(deadline_after(timeout))

    def for_comparison(self, work: Callable[[Any], None]) -> None:
        kernel = self._owner.kernel
        has_images = not all(
            isinstance(each, Pointer) for each in kernel.memory_parameters.values()
        )
        if kernel.context.target.is_cpu or has_images:
            # A build holds the driver's lock, so a comparison would wait with the device idle.
            background.builds.offer_here(functools.partial(work, self))
        elif not background.comparisons.is_full:
            self._compare_aside(work)

    def _compare_aside(self, work: Callable[[Any], None]) -> None:
        from focl.runtime.launch import rehearsal

        def run(snapshot: Call) -> None:
            with stack:
                work(TunableCall(self._owner, snapshot))

        stack = contextlib.ExitStack()
        try:
            snapshot = stack.enter_context(rehearsal.snapshot_of(self._call))
        except Error:  # The comparison will meet it too, and knows what to do.
            work(self)
            return
        if not background.comparisons.offer(functools.partial(run, snapshot)):
            stack.close()

    def copy(self) -> AbstractContextManager[Any]:
        from focl.runtime.launch import rehearsal

        return rehearsal.copy_of(self._call)
