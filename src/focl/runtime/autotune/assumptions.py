"""What real arguments show to be true, and the test of it that each launch of a variant passes."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from focl.runtime.launch.site import Call
from focl.source.variants import Assumptions
from focl.tuning.tiling import SizeClass

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

Guard = Callable[..., bool]

# A small integer tends to count the turns of a loop, which can be unrolled once that is known.
_LARGEST_CONSTANT = 256
# A larger one tends to be the length of a row, which decides whether rows suit vector loads.
_MULTIPLES = (16, 4)


def observed(call: Call) -> Assumptions:
    """All that is useful and true of one launch."""
    site, values, facts = call.site, call.values, call.site.kernel.facts
    integers = {index: values[index] for index in _integer_places(site.kernel)}
    # A modulus of any size is worth knowing: a remainder by a constant takes no division.
    constants = {
        index: value
        for index, value in integers.items()
        if (facts.loops and 0 <= value <= _LARGEST_CONSTANT)
        or (index in facts.moduli and value > 0)
    }
    multiples = [
        (index, multiple)
        for index, value in integers.items()
        for multiple in _MULTIPLES
        if value % multiple == 0 and (value,) != site.size
    ]
    overlaps = any(values[one].overlaps(values[other]) for one, other in _rivals(site.kernel))
    size_class = SizeClass.of(site.offset, site.size)
    return Assumptions(
        not overlaps,
        tuple(constants.items()),
        tuple(multiples),
        size_class.has_offset,
        size_class.wide,
    )


def guard_for(kernel: "Kernel", assumptions: Assumptions) -> Guard:
    """A function of a launch's values that says whether the assumptions hold for them."""
    tests = [f"value{index} == {value:d}" for index, value in assumptions.constants]
    tests += [f"not value{index} % {multiple:d}" for index, multiple in assumptions.multiples]
    if assumptions.separate:
        tests += [
            f"(value{a}.allocation is not value{b}.allocation or not value{a}.overlaps(value{b}))"
            for a, b in _rivals(kernel)
        ]
    names = ", ".join(f"value{index}" for index in range(len(kernel.parameters)))
    return _compiled(f"lambda {names}: {' and '.join(tests) or True}")


def suits(kernel: "Kernel", assumptions: Assumptions) -> bool:
    """Whether stored assumptions speak only of this kernel's integer parameters."""
    places = {index for index, _ in assumptions.constants + assumptions.multiples}
    known = all(multiple in _MULTIPLES for _, multiple in assumptions.multiples)
    return known and places <= set(_integer_places(kernel))


@functools.lru_cache(256)
def _compiled(text: str) -> Guard:
    guard: Guard = eval(text, {})
    return guard


def _integer_places(kernel: "Kernel") -> Iterator[int]:
    for index, parameter in enumerate(kernel.parameters):
        slot = parameter.slot
        if slot.declaration.space == "private" and slot.ctype.dtype.kind in "iu":
            yield index


def _rivals(kernel: "Kernel") -> Iterator[tuple[int, int]]:
    """The pairs of arrays of which at least one may be written."""
    for position, (one, writes) in enumerate(kernel.accesses):
        for other, other_writes in kernel.accesses[:position]:
            if writes or other_writes:
                yield one, other
