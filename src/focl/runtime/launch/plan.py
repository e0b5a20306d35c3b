"""One way to run a launch, and the tests that say which arguments and other sizes it suits."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from focl.compiler.interface import Conditions
from focl.driver import native
from focl.errors import ArgumentError
from focl.ndrange import Cover, Edges, NDRange, Shape, body_and_tails
from focl.profiling.records import Command
from focl.runtime.launch.instance import Dispatch, Fixed, KernelInstance, Part
from focl.runtime.launch.kernel import CompiledKernel

Guard = Callable[..., bool]
Stretch = Callable[..., Sequence[Part] | None]

# What a kernel adds to an id must not make that overflow.
_LARGEST_ADDEND = 1 << 28
_STRETCH = """
def make(NULL, local, fixed, ranged, in_parts):
    def stretch(offset, size, {values}):
        {sizes} = size
        if {tests}:
            if {is_whole}:
                return (({offset}, ({extents}), local, {fixed}),)
            return in_parts(offset, size)
    return stretch
"""


class Plan:
    """A kernel instance and the ranges that cover the size.

    `guard(*values)` says whether the plan may run with these arguments. None admits all.
    With a `cover`, `stretch(offset, size, *values)` gives the parts for another range, if any do.
    """

    __slots__ = (
        "_fixed", "_kernel", "_tests", "command", "cover", "enqueue", "guard", "instance", "parts",
        "steps", "stretch",
    )  # fmt: skip

    def __init__(
        self,
        kernel: CompiledKernel,
        size: Shape,
        instance: KernelInstance,
        ranges: Sequence[NDRange],
        fixed: Fixed | None = None,
        label: str = "",
        cover: Cover | None = None,
    ) -> None:
        _check_ids(kernel, ranges, is_rewritten=bool(label or fixed))
        self._kernel, self._fixed = kernel, fixed or {}
        self.instance, self.enqueue = instance, instance.enqueue
        self.parts = [instance.part(each, self._fixed) for each in ranges]
        self.steps = [Dispatch(instance, each) for each in self.parts]
        shifted = [each.place for each in instance.interface.hidden if each.kind == "shift"]
        self._tests = _tests(kernel, instance.interface.conditions, shifted)
        if cover and cover.edges is Edges.GUARDED:
            tests = [*self._tests, *_edge_tests(cover)]
            self.guard = _guard(kernel, tests, ranges[0].offset, size)
        else:
            self.guard = _guard(kernel, self._tests)
        self.cover = cover
        self.stretch: Stretch = self._first_stretch if cover else _refuse
        label = label or ("checked" if kernel.checks.monitor else "")
        self.command = Command(
            "kernel", kernel.name, 0, size, ranges[0].local, label, instance.resources
        )

    def _first_stretch(self, offset: Shape, size: Shape, *values: object) -> Sequence[Part] | None:
        """Most plans never serve another size, so the code for that is generated on demand."""
        cover, instance, fixed = self.cover, self.instance, self._fixed
        assert cover
        target, rank = self._kernel.context.target, len(size)

        def ranged(offset: Shape, size: Shape) -> object:
            starts = {("offset", axis): each for axis, each in enumerate(offset)}
            return instance.packed(
                {**fixed, **starts, **{("size", a): size[a] for a in range(rank)}}
            )

        def in_parts(offset: Shape, size: Shape) -> list[Part]:
            ranges = body_and_tails(offset, size, cover.local or (), target)
            return [instance.part(each, fixed) for each in ranges]

        is_masked = cover.edges is Edges.MASKED
        text = _STRETCH.format(
            values=_names(self._kernel),
            sizes="".join(f"size{axis}, " for axis in range(rank)),
            tests=" and ".join([*self._tests, *_edge_tests(cover)]) or True,
            offset="offset" if any(offset) and not is_masked else "NULL",
            extents="".join(f"{each}, " for each in _extents(cover, rank)),
            fixed="ranged(offset, size)" if is_masked else "fixed",
            is_whole=" and ".join(_divisions(cover)) if cover.edges is Edges.TAILS else True,
        )
        local = native.sizes(cover.local)
        self.stretch = _compiled(text)(native.NULL, local, self.parts[0][-1], ranged, in_parts)
        parts: Sequence[Part] | None = self.stretch(offset, size, *values)
        return parts


def _refuse(*_: object) -> None:
    return None


def _extents(cover: Cover, rank: int) -> list[str]:
    if cover.local is None:
        return [f"size{axis}" for axis in range(rank)]
    axes = zip(cover.axes or range(rank), cover.spans or cover.local, cover.local, strict=True)
    extents = [f"-(-size{axis} // {span}) * {group}" for axis, span, group in axes]
    return [f"min({each}, {cover.most})" for each in extents] if cover.most else extents


def _divisions(cover: Cover) -> list[str]:
    return [f"not size{axis} % {group}" for axis, group in enumerate(cover.local or ())]


def _edge_tests(cover: Cover) -> list[str]:
    tests = _divisions(cover) if cover.edges in (Edges.NONE, Edges.GUARDED) else []
    for axis, place, less, addends in (each for each in cover.limits if each.axis < len(tests)):
        added = "".join(f" + value{each}" for each in addends)
        stops = [f"{less} <= value{place} <= offset[{axis}] + size{axis} + {less}{added}"]
        stops += [f"0 <= value{each} < {_LARGEST_ADDEND}" for each in addends]
        tests[axis] = f"({' and '.join(stops)} or {tests[axis]})"
    return tests


def guard_for(kernel: CompiledKernel, conditions: Conditions) -> Guard | None:
    return _guard(kernel, _tests(kernel, conditions))


def _check_ids(kernel: CompiledKernel, ranges: Sequence[NDRange], *, is_rewritten: bool) -> None:
    """A driver with narrow ids cuts them short, with no error."""
    most = kernel.context.info.max_offset
    if max(max(each.offset) for each in ranges) > most:
        raise ArgumentError(
            f"{kernel.name}: this driver allows a global offset of {most} at most. Pass "
            "a view that starts there, or a size that the work-group divides."
        )
    end = max(sum(axis) for each in ranges for axis in zip(each.offset, each.size, strict=True))
    if end > most and (is_rewritten or kernel.facts.reads_global_ids):
        raise ArgumentError(
            f"{kernel.name}: on this driver, get_global_id and get_global_size are wrong past "
            f"{most}. Launch fewer items along the axis, and let each take several elements."
        )


def _tests(
    kernel: CompiledKernel, conditions: Conditions, shifted: Sequence[int] = ()
) -> list[str]:
    tests = [f"value{place} == {value:d}" for place, value in conditions.constants]
    tests += [f"not value{place} % {multiple:d}" for place, multiple in conditions.multiples]
    tests += [f"value{place}.base" for place in shifted]
    if conditions.separate:
        tests += [
            f"(value{a}.allocation is not value{b}.allocation or not value{a}.overlaps(value{b}))"
            for a, b in kernel.rivals()
        ]
    return tests


def _guard(
    kernel: CompiledKernel, tests: Sequence[str], offset: Shape = (), size: Shape = ()
) -> Guard | None:
    """The range is no part of the text, which would have to be compiled for each."""
    if not tests:
        return None
    sizes = "".join(f", size{axis}" for axis in range(len(size)))
    text = f"make = lambda offset{sizes}: lambda {_names(kernel)}: {' and '.join(tests)}"
    guard: Guard = _compiled(text)(offset, *size)
    return guard


def _names(kernel: CompiledKernel) -> str:
    return "".join([f"value{place}, " for place in range(len(kernel.parameters))])


@functools.lru_cache(256)
def _compiled(text: str) -> Any:
    exec(text, names := {})  # type: ignore[var-annotated]
    return names["make"]
