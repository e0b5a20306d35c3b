"""One kernel of a compiled program, and the forms in which it can be built."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from focl.compiler.interface import RefusalError
from focl.compiler.passes.base import Pass
from focl.ndrange import Layout
from focl.profiling.records import Countable
from focl.runtime.launch.instance import KernelInstance
from focl.runtime.launch.parameters import (
    Image,
    LocalPointer,
    MemoryParameter,
    Number,
    form_of,
    parameter_for,
)
from focl.runtime.programs.compiled import CompiledProgram
from focl.runtime.queues.command_queue import CommandQueue

if TYPE_CHECKING:  # Only programs with checks load it.
    from focl.runtime.launch.record import Ticket

Kind = TypeVar("Kind")


class Monitor(Protocol):
    """Watches for the failures of checked launches."""

    def admit(self, queue: CommandQueue, instance: KernelInstance) -> "Ticket":
        """Called under the device's lock, just before a launch is submitted."""


class Checks(NamedTuple):
    """The passes that every form of a kernel gets, before and after its own."""

    first: Sequence[Pass] = ()
    last: Sequence[Pass] = ()
    monitor: Monitor | None = None
    reports_bounds: bool = False


class CompiledKernel:
    def __init__(
        self,
        program: CompiledProgram,
        name: str,
        default_queue: CommandQueue,
        checks: Checks = Checks(),  # noqa: B008
    ) -> None:
        self.program = program
        self.context = context = program.context
        self.name = name
        self.default_queue = default_queue
        self.checks = checks
        self.launches = 0
        self.has_space = False
        """The user has declared a space of settings, which may map each size to any other."""
        self.facts = facts = program.known.facts[name]
        slots = program.known.signatures[name]
        self.parameters = [
            parameter_for(context, default_queue, name, *each) for each in enumerate(slots)
        ]
        self.form = form_of(self.parameters)
        self.memory_parameters = self._of_kind(MemoryParameter)
        for place, image in self._of_kind(Image).items():
            image.texels = [texel for where, texel in facts.texels if where == place]
        self.local_pointers = self._of_kind(LocalPointer)
        self.accesses = [
            (index, facts.may_write(index) and slots[index].declaration.space == "global")
            for index in self.memory_parameters
        ]
        """The place of each memory parameter, and whether the kernel may write it."""
        self.plain = self.instance(Layout())
        self._written_out: dict[tuple[tuple[int, ...], tuple[Pass, ...]], KernelInstance] = {}
        self.local_room = context.info.local_memory - self.plain.resources.local_memory

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(str(each.slot) for each in self.parameters)})"

    def _of_kind(self, kind: type[Kind]) -> dict[int, Kind]:
        return {i: each for i, each in enumerate(self.parameters) if isinstance(each, kind)}

    @functools.cached_property
    def countable(self) -> Countable:
        from focl.runtime.programs.counting import CountableKernel  # Only profiles need it.

        def refuse() -> Any:
            raise RefusalError("a space of settings, which may each do other work")

        reading = refuse if self.has_space else self.program.reading
        return CountableKernel(self.name, reading, self.context.target.is_cpu)

    @functools.cached_property
    def inputs_of(self) -> Callable[[Sequence[Any]], tuple[int | None, ...]]:
        """From a launch's values, the arguments that `work.count` takes. Each timed launch pays."""
        arrays, terms = [*self.memory_parameters], []
        for place, each in enumerate(self.parameters):
            if place in arrays:
                earlier = (f"{i} if v[{place}] is v[{i}] else " for i in arrays if i < place)
                terms.append(f"-1 if v[{place}] is null else {''.join(earlier)}{place}")
            else:
                is_integer = isinstance(each, Number) and each.slot.ctype.dtype.kind in "iu"
                terms.append(f"v[{place}]" if is_integer else "None")
        text = f"lambda v: ({''.join(f'{each}, ' for each in terms)})"
        function: Callable[[Sequence[Any]], Any] = eval(text, {"null": self.context.null})
        return function

    def rivals(self) -> Iterator[tuple[int, int]]:
        """The pairs of arrays of which at least one may be written."""
        for (one, writes), (other, other_writes) in itertools.combinations(self.accesses, 2):
            if writes or other_writes:
                yield one, other

    def as_written(self, layout: Layout, outermost: tuple[Pass, ...] = ()) -> KernelInstance:
        """The kernel with no change but what it needs to run on such arrays."""
        if not (layout.shifted or outermost):
            return self.plain
        if (key := (layout.shifted, outermost)) not in self._written_out:
            self._written_out[key] = self.instance(layout, outermost=outermost)
        return self._written_out[key]

    def instance(
        self,
        layout: Layout,
        variant: Sequence[Pass] = (),
        options: Sequence[str] = (),
        *,
        outermost: Sequence[Pass] = (),
        program: CompiledProgram | None = None,
        checks: Checks | None = None,
    ) -> KernelInstance:
        """Build a form of the kernel. Raises `RefusalError` or `CompileError` if it has none."""
        program, flushes = program or self.program, self.context.info.quirks.holds_commands
        checks = checks or self.checks
        passes = [*checks.first, *variant, *_offset_passes(layout), *checks.last, *outermost]
        if not (passes or options):
            return KernelInstance(program.build.kernel(self.name), self.form, flushes=flushes)
        build, interface, keep = program.derive(self.name, passes, options)
        if not variant:  # The tuner says which variants are worth keeping.
            keep(False)
        return KernelInstance(
            build.kernel(self.name), self.form, interface, flushes=flushes, keep=keep
        )


def _offset_passes(layout: Layout) -> list[Pass]:
    if not layout.shifted:
        return []
    from focl.compiler.passes.offset_views import OffsetViews  # Few programs need it loaded.

    return [OffsetViews(layout.shifted)]
