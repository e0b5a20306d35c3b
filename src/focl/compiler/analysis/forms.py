"""Integers as sums over the axes of a launch and its loops, and how many values they take.

Sums are handled as such, so the cost does not grow with the launch. Only what is no sum, such as a
clamped index, is worked out point by point, and only along the axes that it involves.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 1 << 23

Integers = NDArray[np.int64]
Runs = tuple[Integers, Integers]
"""The starts and the stops of ranges that are in order and do not touch."""


class TooLargeError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Axis:
    """Counts from 0 up to its extent."""

    extent: int


@dataclass(frozen=True)
class Derived:
    function: Callable[..., Any]
    operands: tuple["Form", ...]


Symbol = Axis | Derived


@dataclass(frozen=True)
class Form:
    constant: int = 0
    terms: frozenset[tuple[Symbol, int]] = frozenset()

    @classmethod
    def of(cls, symbol: Symbol) -> "Form":
        return cls(0, frozenset([(symbol, 1)]))

    def __add__(self, other: "Form | int") -> "Form":
        if isinstance(other, int):
            return Form(self.constant + other, self.terms)
        factors = dict(self.terms)
        for symbol, factor in other.terms:
            factors[symbol] = factors.get(symbol, 0) + factor
        return Form(self.constant + other.constant, frozenset(x for x in factors.items() if x[1]))

    def __mul__(self, scale: int) -> "Form":
        terms = frozenset((symbol, factor * scale) for symbol, factor in self.terms if scale)
        return Form(self.constant * scale, terms)

    def __sub__(self, other: "Form") -> "Form":
        return self + other * -1

    def factor_of(self, symbol: Symbol) -> int:
        return dict(self.terms).get(symbol, 0)

    @property
    def is_affine(self) -> bool:
        return all(isinstance(symbol, Axis) for symbol, _ in self.terms)

    def axes(self) -> set[Axis]:
        found: set[Axis] = set()
        for each, _ in self.terms:
            found = found.union(
                *[[each]] if isinstance(each, Axis) else map(Form.axes, each.operands)
            )
        return found

    def bounds(self) -> tuple[float, float]:
        if not self.is_affine:
            return -math.inf, math.inf
        reaches = [factor * (axis.extent - 1) for axis, factor in self.terms]  # type: ignore[union-attr]
        below, above = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
        return self.constant + below, self.constant + above

    def divided(self, divisor: int) -> "tuple[Form, Form] | None":
        """The quotient and the remainder, if they are sums too."""
        whole = frozenset((each, n // divisor) for each, n in self.terms if not n % divisor)
        quotient = Form(self.constant // divisor, whole)
        low, high = (rest := self - quotient * divisor).bounds()
        return (quotient, rest) if self.bounds()[0] >= 0 <= low and high < divisor else None

    def at(self, grid: dict[Symbol, Any]) -> Any:
        for symbol, _ in self.terms:
            if isinstance(symbol, Derived) and symbol not in grid:
                with np.errstate(all="ignore"):
                    value = symbol.function(*(each.at(grid) for each in symbol.operands))
                grid[symbol] = np.asarray(value).astype(np.int64)
        return sum(
            (grid[symbol] * factor for symbol, factor in self.terms), np.int64(self.constant)
        )


Region = tuple[Form, ...]
"""The points at which all of these are negative."""


def narrowed(region: Region, test: Form) -> list[Region]:
    """The part in which `test` is negative, as no region or one."""
    low, high = test.bounds()
    if high < 0 or low >= 0:
        return [region] * (high < 0)
    if test.is_affine:
        # The lesser terms may be too small ever to matter, as with a column in `row * n + column`.
        top = Form(0, frozenset([max(test.terms, key=lambda term: abs(term[1]))]))
        [(axis, factor)] = top.terms
        least, most = (int(each) // abs(factor) for each in (test - top).bounds())
        if least == most:
            test = Form(most, frozenset([(axis, factor // abs(factor))]))
    return [(*region, test)]


def size_of(region: Region, axes: Iterable[Axis]) -> int:
    count = 1
    for own, tests, _ in _parts(region, Form(), axes):
        if line := _line(own, tests, Form()):
            count *= len(line[0])
        else:
            grid = _grid(own)
            count *= int(np.count_nonzero(_mask(own, tests, grid)))
    return count


def runs_of(index: Form, region: Region) -> Runs:
    """The values that `index` takes in a region."""
    found = np.array([index.constant]), np.array([index.constant + 1])
    parts = [(each, _line(*each)) for each in _parts(region, index, ())]
    for part, line in sorted(parts, key=lambda each: abs(each[1][1]) if each[1] else 1):
        # Copies of the runs that are no farther apart than those are long leave no gap.
        shortest = (found[1] - found[0]).min(initial=MOST_POINTS**2)
        if line and line[0] and abs(line[1]) <= shortest:
            low, high = sorted([line[0][0] * line[1], line[0][-1] * line[1]])
            found = united([(found[0] + low, found[1] + high)])
            continue
        starts, stops = _runs_along(*part, line)
        _check(len(found[0]) * len(starts))
        found = united(
            [(np.add.outer(found[0], starts).ravel(), np.add.outer(found[1], stops - 1).ravel())]
        )
    return found


def united(parts: Sequence[Runs]) -> Runs:
    starts, stops = (np.sort(np.concatenate(each)) for each in zip(*parts, strict=True))
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    return np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([stops[gaps], stops[-1:]])


def _parts(
    region: Region, index: Form, axes: Iterable[Axis]
) -> Iterator[tuple[list[Axis], list[Form], Form]]:
    """Groups of axes that nothing ties to each other, with their tests and their terms."""
    terms = [Form(0, frozenset([each])) for each in index.terms]
    groups = [{each} for each in axes]
    for own in map(Form.axes, (*region, *terms)):
        joined = own.union(*(each for each in groups if each & own))
        groups = [*(each for each in groups if not each & own), joined]
    for group in groups:
        share = sum((each for each in terms if each.axes() & group), Form())
        yield list(group), [each for each in region if each.axes() & group], share


def _line(axes: list[Axis], tests: list[Form], share: Form) -> tuple[range, int] | None:
    """If the axes count like the digits of one number, and all depends on just that number: its
    range, and its factor in `share`."""
    model = tests[0] if tests else share
    number, extent = Form(), 1
    for axis in sorted(axes, key=lambda each: abs(model.factor_of(each))):
        number, extent = number + Form.of(axis) * extent, extent * axis.extent
    unit = next(axis for axis, factor in number.terms if factor == 1)
    if any((each - number * each.factor_of(unit)).terms for each in (*tests, share)):
        return None
    start, stop = 0, extent
    for test in tests:
        if (factor := test.factor_of(unit)) > 0:
            stop = min(stop, -(test.constant // factor))
        else:
            start = max(start, test.constant // -factor + 1)
    return range(start, stop), share.factor_of(unit)


def _runs_along(
    axes: list[Axis], tests: list[Form], share: Form, line: tuple[range, int] | None
) -> Runs:
    if line:
        numbers, factor = line
        _check(len(numbers))
        values = np.arange(numbers.start, numbers.stop) * factor
    else:
        grid = _grid(axes)
        mask = _mask(axes, tests, grid)
        values = np.broadcast_to(share.at(grid), mask.shape)[mask]
    return united([(values, values + 1)])


def _grid(axes: list[Axis]) -> dict[Symbol, Any]:
    _check(math.prod(each.extent for each in axes))
    return dict(zip(axes, np.ix_(*(np.arange(each.extent) for each in axes)), strict=True))


def _mask(axes: list[Axis], tests: list[Form], grid: dict[Symbol, Any]) -> NDArray[np.bool_]:
    mask = np.ones([each.extent for each in axes], bool)
    for test in tests:
        mask &= test.at(grid) < 0
    return mask


def _check(points: int) -> None:
    if points > MOST_POINTS:
        raise TooLargeError
