"""Kernels that do the work of a user's kernel under another geometry.

The user's kernel becomes a function of one item, whose ids and range are passed in. A new kernel
of the same name calls it. That kernel takes the user's parameters, then the offset and the size of
the requested range for each axis, the block for each axis if it is looped, and last some `local`
memory that it never touches: reserving more of it keeps groups from sharing a compute unit.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from focl.source.analysis import OBSTACLES, Analysis
from focl.source.declarations import POINTER, Variable
from focl.source.interleave import EACH, interleaved
from focl.source.rewrite import Rewrite
from focl.source.text import NotUnderstoodError, Source
from focl.source.windows import add_windows

# What OpenCL guarantees of a buffer on every profile.
_ALIGNMENT = 64
_RESERVED = "__local char *focl_reserved"
_INLINE = "static inline __attribute__((always_inline))"
_QUERIES = {"get_global_id": "id", "get_global_offset": "offset", "get_global_size": "size"}
_PRELUDE = """\
typedef {id_type} focl_id;
typedef struct {{ focl_id id[3], offset[3], size[3]; }} focl_item;
{inline} size_t focl_get_id(uint d, focl_item item) {{ return d < 3 ? item.id[d] : 0; }}
{inline} size_t focl_get_offset(uint d, focl_item item) {{ return d < 3 ? item.offset[d] : 0; }}
{inline} size_t focl_get_size(uint d, focl_item item) {{ return d < 3 ? item.size[d] : 1; }}
"""


class Variant(NamedTuple):
    """How items are dealt out. Axes are those of the variant's own launch."""

    items: tuple[int, ...]
    """The adjacent items that one work-item runs, along each axis."""
    interleaved: bool = False
    """They run side by side, not in turn."""
    swapped: bool = False
    """The first two axes have changed places."""
    looped: bool = False
    """A work-item loops over a whole block of items, as suits a CPU."""
    unrolled: bool = False
    window: int = 0
    """Rows move in vectors of this many elements. Only for items that run in turn."""
    strided: bool = False
    """A few groups stride through the whole range, which has one axis."""
    roomy: bool = False
    """The compiler may spend registers freely, so fewer items run at once but each runs ahead."""

    @property
    def axes(self) -> tuple[int, ...]:
        """The user's axis for each of the variant's, and the other way round."""
        return ((1, 0, 2) if self.swapped else (0, 1, 2))[: len(self.items)]

    def __str__(self) -> str:
        parts = ["axes swapped"] * self.swapped + ["unrolled"] * self.unrolled
        parts += [f"rows by {self.window}"] * bool(self.window)
        parts += ["striding"] * self.strided + ["more registers"] * self.roomy
        if math.prod(self.items) > 1:
            order = "side by side" if self.interleaved else "in turn"
            parts.insert(0, f"{'x'.join(map(str, self.items))} items {order}")
        return ", ".join(parts) or "rewritten"


class Assumptions(NamedTuple):
    """What a variant may take for granted. The default holds for every launch."""

    separate: bool = False
    """Arrays are aligned, and none that is written overlaps another."""
    constants: tuple[tuple[int, int], ...] = ()
    """The values of integer parameters, by position."""
    multiples: tuple[tuple[int, int], ...] = ()
    """Powers of two that divide integer parameters, by position."""
    has_offset: bool = True
    wide: bool = True
    """Ids may reach 2**30."""

    def __and__(self, other: "Assumptions") -> "Assumptions":
        """What holds for the launches of both."""
        return Assumptions(
            self.separate and other.separate,
            tuple(fact for fact in self.constants if fact in other.constants),
            tuple(fact for fact in self.multiples if fact in other.multiples),
            self.has_offset or other.has_offset,
            self.wide or other.wide,
        )


def variant_source(
    analysis: Analysis, kernel_name: str, variant: Variant, assumptions: Assumptions
) -> Source | None:
    """The variant's program, or None if it cannot be made. The kernel must be reshapeable."""
    try:
        rewrite = _with_item(analysis, kernel_name, "focl_me")
        if variant.window and assumptions.separate:
            add_windows(rewrite, analysis.facts(kernel_name), variant.window)
        parts = []
        if variant.interleaved or variant.unrolled:
            parts.append(_together(analysis, kernel_name, variant))
        parts.append(_Wrapper(rewrite, variant, assumptions).text())
        rewrite.add_parameter(kernel_name, "focl_item focl_me")
        rewrite.as_function(rewrite.kernel, "focl_one")
    except OBSTACLES:
        return None
    prelude = _PRELUDE.format(id_type="long" if assumptions.wide else "int", inline=_INLINE)
    return rewrite.source().prefixed(prelude).extended("\n".join(parts))


def reserving_source(analysis: Analysis, kernel_name: str) -> Source | None:
    """Any kernel as it is, but for the trailing parameter that reserves local memory."""
    try:
        rewrite = Rewrite(analysis, kernel_name)
    except OBSTACLES:
        return None
    rewrite.add_parameter(kernel_name, _RESERVED)
    return rewrite.source()


def can_interleave(analysis: Analysis, kernel_name: str) -> bool:
    try:
        return bool(_together(analysis, kernel_name, Variant((1,))))
    except OBSTACLES:
        return False


def has_rows(analysis: Analysis, kernel_name: str) -> bool:
    try:
        return add_windows(Rewrite(analysis, kernel_name), analysis.facts(kernel_name), 4)
    except OBSTACLES:
        return False


def _with_item(analysis: Analysis, kernel_name: str, item: str) -> Rewrite:
    """Make the kernel and its helpers ask the variable `item` where they are."""
    rewrite = Rewrite(analysis, kernel_name)
    if _QUERIES.keys() & rewrite.unit.functions.keys():
        raise NotUnderstoodError("a function named like a built-in one")
    askers = set()
    for call, caller in rewrite.calls(*_QUERIES):
        rewrite.replace(call["function"], f"focl_get_{_QUERIES[call['function'].text]}")
        rewrite.add_argument(call, item)
        askers.add(caller)
    rewrite.thread(askers, f"focl_item {item}", item)
    return rewrite


def _together(analysis: Analysis, kernel_name: str, variant: Variant) -> str:
    rewrite = _with_item(analysis, kernel_name, f"focl_me_{EACH}")
    count = math.prod(variant.items)
    parameters = [parameter.declaration.text for parameter in rewrite.kernel.parameters]
    parameters += [f"focl_item focl_me_{item}" for item in range(count)]
    counts = [variant.items[axis] for axis in variant.axes]
    body = interleaved(rewrite, counts, unrolled=variant.unrolled)
    return f"{_INLINE} bool focl_together({', '.join(parameters)}) {{\n{body}\n}}"


class _Wrapper:
    """The new kernel. `focl_at_N` is the index of a work-item's first item on the user's axis N."""

    def __init__(self, rewrite: Rewrite, variant: Variant, assumptions: Assumptions) -> None:
        self._kernel = rewrite.kernel
        self._variant = variant
        self._assumptions = assumptions
        self._axes = range(len(variant.items))

    def text(self) -> str:
        hidden = ["offset", "size", "block"] if self._variant.looped else ["offset", "size"]
        parameters = [
            *map(self._declaration, enumerate(self._kernel.parameters)),
            *(f"focl_id focl_{name}_{axis}" for name in hidden for axis in self._axes),
            _RESERVED,
        ]
        body = [*self._alignments(), *(self._loops() if self._variant.looped else self._indices())]
        lines = "\n".join([*body, "{", *self._run(), "}"])
        return f"__kernel void {self._kernel.name}({', '.join(parameters)}) {{\n{lines}\n}}"

    def _declaration(self, numbered: tuple[int, Variable]) -> str:
        """The user's parameter under a name that hides no built-in function."""
        index, parameter = numbered
        text, name = parameter.declaration.text, parameter.node
        start, end = (place - parameter.declaration.start for place in (name.start, name.end))
        restrict = self._assumptions.separate and name.parent.kind == POINTER
        return f"{text[:start]}{' restrict' if restrict else ''} focl_arg_{index}{text[end:]}"

    def _alignments(self) -> list[str]:
        # NVIDIA's compiler moves a load ahead of stores only if it never sees the array's address.
        runs_ahead = self._variant.roomy and math.prod(self._variant.items) == 1
        return [
            f"__builtin_assume(((size_t)focl_arg_{index} & {_ALIGNMENT - 1}) == 0);"
            for index, parameter in enumerate(self._kernel.parameters)
            if self._assumptions.separate
            and not runs_ahead
            and parameter.type.is_pointer
            and parameter.type.space == "global"
        ]

    def _indices(self) -> list[str]:
        firsts = [f"get_global_id({axis}) * {self._variant.items[axis]}" for axis in self._axes]
        if self._variant.strided:
            stride = self._as_id(f"get_global_size(0) * {self._variant.items[0]}")
            start = f"focl_id focl_at_0 = {self._as_id(firsts[0])}"
            return [f"for ({start}; focl_at_0 < focl_size_0; focl_at_0 += {stride})"]
        return [
            f"const focl_id focl_at_{axis} = {self._as_id(first)};"
            for axis, first in zip(self._variant.axes, firsts, strict=True)
        ]

    def _loops(self) -> list[str]:
        bounds: list[str] = []
        loops: list[str] = []
        for own_axis, axis in enumerate(self._variant.axes):
            block, at = f"focl_block_{own_axis}", f"focl_at_{axis}"
            first, stop = f"focl_first_{axis}", f"focl_stop_{axis}"
            bounds += [
                f"const focl_id {first} = {self._as_id(f'get_global_id({own_axis}) * {block}')};",
                f"const focl_id {stop} = min({first} + {block}, focl_size_{axis});",
            ]
            step = self._variant.items[own_axis]
            loops.insert(0, f"for (focl_id {at} = {first}; {at} < {stop}; {at} += {step})")
        return bounds + loops

    def _run(self) -> list[str]:
        """All of a work-item's items with no mask if they are in range, or else one by one."""
        variant = self._variant
        places = [steps[::-1] for steps in itertools.product(*map(range, variant.items[::-1]))]
        if variant.interleaved or variant.unrolled:
            all_ran = f"{self._inside(places[-1])} && {self._call('focl_together', *places)}"
            lines = [f"if (!({all_ran}))"]
        elif len(places) == 1:
            masked = "" if variant.looped else f"if ({self._inside(places[0])}) "
            return [f"{masked}{self._call('focl_one', places[0])};"]
        elif variant.window:  # Copies of loops that are already unrolled take seconds to build.
            lines = []
        else:
            calls = [f"{self._call('focl_one', place)};" for place in places]
            lines = [f"if ({self._inside(places[-1])}) {{", *calls, "} else"]
        counters = [f"focl_step_{axis}" for axis in self._axes]
        for counter, count in reversed(list(zip(counters, variant.items, strict=True))):
            lines += [
                "#pragma unroll 1",
                f"for (int {counter} = 0; {counter} < {count}; {counter}++)",
            ]
        return [*lines, f"if ({self._inside(counters)}) {self._call('focl_one', counters)};"]

    def _index(self, axis: int, steps: Sequence[object]) -> str:
        return f"focl_at_{axis} + {steps[self._variant.axes[axis]]}"

    def _inside(self, steps: Sequence[object]) -> str:
        end = "focl_stop" if self._variant.looped else "focl_size"
        return " && ".join(f"{self._index(axis, steps)} < {end}_{axis}" for axis in self._axes)

    def _call(self, function: str, *places: Sequence[object]) -> str:
        arguments = [f"focl_arg_{index}" for index in range(len(self._kernel.parameters))]
        # The masked value is the same, and the compiler now knows its low bits.
        for index, multiple in self._assumptions.multiples:
            arguments[index] += f" & -{multiple}"
        for index, value in self._assumptions.constants:
            arguments[index] = str(value)
        return f"{function}({', '.join([*arguments, *map(self._item, places)])})"

    def _item(self, steps: Sequence[object]) -> str:
        ids, offsets, sizes = ["0"] * 3, ["0"] * 3, ["1"] * 3
        for axis in self._axes:
            if self._assumptions.has_offset:
                offsets[axis] = self._as_id(f"focl_offset_{axis}")
            ids[axis] = f"{offsets[axis]} + {self._index(axis, steps)}"
            sizes[axis] = f"focl_size_{axis}"
        fields = ", ".join(f"{{{', '.join(field)}}}" for field in (ids, offsets, sizes))
        return f"(focl_item){{{fields}}}"

    def _as_id(self, value: str) -> str:
        """Show the compiler that sums of narrow ids neither overflow nor go negative."""
        return f"(focl_id)({value})" if self._assumptions.wide else f"((int)({value}) & 0x3fffffff)"
