"""One way to run a launch, and the test that says which arguments it suits."""

import functools
from collections.abc import Callable, Sequence

from focl.compiler.interface import Conditions
from focl.errors import ArgumentError
from focl.ndrange import NDRange, Shape
from focl.profiling.records import Command
from focl.runtime.launch.instance import Fixed, KernelInstance
from focl.runtime.launch.kernel import CompiledKernel

Guard = Callable[..., bool]


class Plan:
    """A kernel instance and the ranges that cover the size.

    `guard(*values)` says whether the plan may run with these arguments. None admits all.
    """

    __slots__ = ("command", "enqueues", "guard", "instance", "steps")

    def __init__(
        self,
        kernel: CompiledKernel,
        size: Shape,
        instance: KernelInstance,
        ranges: Sequence[NDRange],
        fixed: Fixed | None = None,
        label: str = "",
        conditions: Conditions | None = None,
    ) -> None:
        if max(max(each.offset) for each in ranges) > (most := kernel.context.info.max_offset):
            raise ArgumentError(
                f"{kernel.name}: this driver allows a global offset of {most} at most. Pass "
                "a view that starts there, or a size that the work-group divides."
            )
        self.instance = instance
        self.steps = [instance.dispatch(each, fixed or {}) for each in ranges]
        self.enqueues = [step.enqueue for step in self.steps]
        interface = instance.interface
        shifted = [each.place for each in interface.hidden if each.kind == "shift"]
        needed = interface.conditions | conditions if conditions else interface.conditions
        self.guard = guard_for(kernel, needed, shifted)
        label = label or ("checked" if kernel.checks.monitor else "")
        self.command = Command(
            "kernel", kernel.name, 0, size, ranges[0].local, label, instance.resources
        )


def guard_for(
    kernel: CompiledKernel, conditions: Conditions, shifted: Sequence[int] = ()
) -> Guard | None:
    tests = [f"value{place} == {value:d}" for place, value in conditions.constants]
    tests += [f"not value{place} % {multiple:d}" for place, multiple in conditions.multiples]
    # Limits follow the size, so they are no part of the text that has to be compiled.
    tests += [f"0 < value{place} <= limits[{i}]" for i, (place, _) in enumerate(conditions.limits)]
    tests += [f"value{place}.base" for place in shifted]
    if conditions.separate:
        tests += [
            f"(value{a}.allocation is not value{b}.allocation or not value{a}.overlaps(value{b}))"
            for a, b in kernel.rivals()
        ]
    if not tests:
        return None
    names = ", ".join([f"value{place}" for place in range(len(kernel.parameters))])
    make = _compiled(f"lambda limits: lambda {names}: {' and '.join(tests)}")
    return make([most for _, most in conditions.limits])


@functools.lru_cache(256)
def _compiled(text: str) -> Callable[[Sequence[int]], Guard]:
    make: Callable[[Sequence[int]], Guard] = eval(text, {})
    return make
