"""The least bytes that a launch has to move, and the floating-point operations that it does."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from focl.compiler.analysis import forms
from focl.compiler.analysis.forms import Axis, Form, Region, TooLargeError
from focl.compiler.analysis.tracing import Access, Arithmetic, Geometry, Scope, Trace
from focl.compiler.analysis.values import Pointer, SplitNeededError, Unknown, Value
from focl.compiler.ir import Function, Op, Variable

Shape = tuple[int, ...]
Argument = int | bytes | None
"""An integer or its bytes. An array is the place of the first argument that is the same array, and
a null pointer is -1."""
_Touch = tuple[Form, int, Region]

# Neighbours that are this many bytes and elements apart share little of a cache line.
_FAR_BYTES, _FAR_ELEMENTS = 128, 8


class Scattering(NamedTuple):
    line: int
    array: str
    stride: int


class Counts(NamedTuple):
    nbytes: int | Unknown
    operations: tuple[int, int] | Unknown
    """In single or half precision, and in double precision."""
    stray_doubles: int = 0
    """The line at which a kernel that names no double calculates with them."""
    scattering: Scattering | None = None


def count(
    function: Function,
    arguments: Sequence[Argument],
    offset: Shape,
    size: Shape,
    local: Shape | None,
    on_cpu: bool,
) -> Counts:
    given = [*arguments, *[None] * len(function.parameters)]
    values = [_value(*each) for each in zip(function.parameters, given, strict=False)]
    axes = [Axis(each) for each in size]
    ids, region = [Form.of(each) for each in axes], Region()
    while True:
        try:
            scope = Scope(tuple(axes), [region])
            trace = Trace(function, values, Geometry(ids, offset, size, local), scope)
            break
        except SplitNeededError as split:
            if split.axis not in axes:  # A loop's counter is divided.
                return Counts(Unknown.OPAQUE, Unknown.OPAQUE)
            ids, region = _split(split, axes, ids, region)
        except TooLargeError:
            return Counts(Unknown.LARGE, Unknown.LARGE)
    first = next((axis for id in ids for axis, factor in id.terms if factor == 1), None)
    scatterings = _scatterings(function, trace.accesses, first, axes, on_cpu)  # type: ignore[arg-type]
    return Counts(
        _traffic(trace.accesses),
        _operations(trace.arithmetic),
        _stray_doubles(function, trace.arithmetic),
        max(scatterings, default=(0, None), key=lambda each: each[0])[1],
    )


def _value(parameter: Variable, argument: Argument) -> Value:
    if argument is None:
        return Unknown.OPAQUE if parameter.type.is_pointer else Unknown.DATA
    if isinstance(argument, bytes):
        is_signed = not parameter.type.name.startswith("u")
        argument = int.from_bytes(argument, "little", signed=is_signed)
    if parameter.type.is_pointer:
        return Pointer(argument, Form()) if argument >= 0 else Form()
    return Form(argument) if parameter.type.is_integer else Unknown.DATA


def _split(
    split: SplitNeededError, axes: list[Axis], ids: list[Form], region: Region
) -> tuple[list[Form], Region]:
    old, divisor = split.axis, split.divisor
    axes.remove(old)
    axes += [high := Axis(-(-old.extent // divisor)), low := Axis(divisor)]
    whole = Form.of(high) * divisor + Form.of(low)

    def replaced(form: Form) -> Form:
        return form + (whole - Form.of(old)) * form.factor_of(old)

    [region] = forms.narrowed(tuple(map(replaced, region)), whole + -old.extent)
    return [*map(replaced, ids)], region


def _traffic(accesses: Sequence[Access]) -> int | Unknown:
    touched: defaultdict[tuple[int, bool], list[_Touch]] = defaultdict(list)
    sure: set[tuple[int, bool, _Touch]] = set()
    doubts = []
    for target, nbytes, writes, scope, _ in accesses:
        for region in scope.regions:
            if isinstance(target, Unknown):
                return target
            outer = ((target.offset, nbytes, region[:end]) for end in range(len(region) + 1))
            # What the item has just written need not come from memory.
            if writes or not any((target.place, True, each) in sure for each in outer):
                touched[target.place, writes].append(touch := (target.offset, nbytes, region))
                doubts += [scope.doubt] if scope.doubt else []
                sure |= set() if scope.doubt else {(target.place, writes, touch)}
    try:
        most = sum(_covered({*each}) for each in touched.values())
        certain = ({x for x in each if (*key, x) in sure} for key, each in touched.items())
        return doubts[0] if doubts and sum(map(_covered, certain)) < most else most
    except TooLargeError:
        return Unknown.LARGE


def _covered(accesses: Collection[_Touch]) -> int:
    """The bytes that some accesses of one array touch between them."""
    if not accesses:
        return 0
    unit = math.gcd(*(x for offset, nbytes, _ in accesses for x in (offset.constant, nbytes)))
    factors = [factor for offset, *_ in accesses for _, factor in offset.terms]
    unit = math.gcd(unit, *factors)
    # In steps of this period, accesses such as x[3 * i + 1] leave no gaps.
    period = math.gcd(*factors) or unit
    phases = defaultdict(list)
    for offset, nbytes, region in accesses:
        steps = Form(0, frozenset((each, factor // period) for each, factor in offset.terms))
        starts, stops = forms.runs_of(steps, region)
        for byte in range(offset.constant, offset.constant + nbytes, unit):
            phases[byte % period].append((starts + byte // period, stops + byte // period))
    unions = map(forms.united, phases.values())
    return unit * sum(int((stops - starts).sum()) for starts, stops in unions)


def _operations(arithmetic: Sequence[Arithmetic]) -> tuple[int, int] | Unknown:
    totals, size_of = [0, 0], functools.cache(forms.size_of)
    try:
        for type, times, (axes, regions, doubt), _ in arithmetic:
            points = sum(size_of(each, axes) for each in regions)
            if doubt and points:
                return doubt
            totals[type == "double"] += times * points
    except TooLargeError:
        return Unknown.LARGE
    return totals[0], totals[1]


def _stray_doubles(function: Function, arithmetic: Sequence[Arithmetic]) -> int:
    functions = function.reachable()
    named = [x.value for each in functions for x in each.body.walk() if x.op is Op.DECLARE]
    for variable in (*named, *(x for each in functions for x in each.parameters)):
        type = variable.type
        while type.inner:
            type = type.inner
        if type.name == "double" or any(
            x.type.name == "double" for x in getattr(type.record, "fields", ())
        ):
            return 0
    doubles = [each for each in arithmetic if each.type == "double" and each.scope.regions]
    for each in sorted(doubles, key=lambda each: -len(each.scope.axes)):
        for node in each.node.walk():
            if node.op is Op.LITERAL and node.type.name == "double":
                return node.line
    return 0


def _scatterings(
    function: Function, accesses: Sequence[Access], first: Axis, ids: list[Axis], on_cpu: bool
) -> Iterator[tuple[int, Scattering]]:
    """With how often each happens. A GPU runs neighbouring items together, and a CPU in turn."""
    for target, nbytes, _, scope, line in accesses:
        if isinstance(target, Pointer) and scope.regions:
            inner = scope.axes[-1] if on_cpu and scope.axes[-1] not in ids else first
            stride = abs(target.offset.factor_of(inner))
            if stride >= max(_FAR_BYTES, _FAR_ELEMENTS * nbytes) and inner.extent > _FAR_ELEMENTS:
                name = function.parameters[target.place].name
                yield math.prod(each.extent for each in scope.axes), Scattering(line, name, stride)
