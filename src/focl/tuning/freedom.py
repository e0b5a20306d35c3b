"""What the tuner may do with a kernel, and why it may not do more."""

import math
from enum import IntEnum

from focl.compiler.facts import KernelFacts
from focl.ndrange import Shape, Target
from focl.units import KiB

# A CPU's driver keeps the private arrays of a whole group on one thread's stack.
_STACK_BYTES = 256 * KiB


class Freedom(IntEnum):
    NONE = 0
    GROUPS = 1
    REWRITE = 2


def freedom_of(facts: KernelFacts, target: Target) -> tuple[Freedom, str]:
    """The reason reads as in "it calls barrier", and is empty if there is none."""
    if facts.observes:
        return Freedom.NONE, _because(facts.observes)
    # Such a kernel cannot be compared with another form of itself.
    obstacles = tuple(dict.fromkeys(facts.relaxed + facts.interacts + facts.escapes))
    if obstacles and shape_is_a_variant(facts, target):
        return (
            Freedom.NONE,
            f"{_because(obstacles)}, and on a CPU its work-group may change its bits",
        )
    return (Freedom.GROUPS, _because(obstacles)) if obstacles else (Freedom.REWRITE, "")


def shape_is_a_variant(facts: KernelFacts, target: Target) -> bool:
    """A CPU's driver compiles other code for each work-group, with other approximations."""
    return target.is_cpu and facts.depends_on_shape


def fits_the_stack(items: Shape, facts: KernelFacts, target: Target) -> bool:
    return not target.is_cpu or math.prod(items) * facts.private_bytes <= _STACK_BYTES


def _because(reasons: tuple[str, ...]) -> str:
    return f"it {', '.join(reasons)}"
