"""What is worth trying next for a kernel that cannot see how it is launched."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from focl.source.variants import Variant
from focl.tuning.setting import Setting
from focl.tuning.target import Target
from focl.tuning.tiling import Shape, divides, fits, power_of_two_in, replaced, usual_group

_MOST_ITEMS = 16
_SMALLEST_GROUP = 32
_WINDOWS = (4, 8)
_BLOCK_ITEMS = 8192
_LONGEST_BLOCK = 1 << 20
_BLOCKS_PER_UNIT = 8

Runs = Iterator[Sequence[Setting]]


class Levers(NamedTuple):
    """What the analysis allows for one kernel."""

    split: bool
    """It can run as a body and tails, so the plain kernel takes any group shape."""
    rewrite: bool
    interleave: bool = False
    loops: bool = False
    rows: bool = False


class Candidates:
    """The directions that lead away from a setting, for launches of about `size`."""

    def __init__(self, size: Shape, target: Target, levers: Levers) -> None:
        self._size = size
        self._target = target
        self._levers = levers
        self._ones = (1,) * len(size)

    def __call__(self, best: Setting) -> Runs:
        runs = self._on_cpu(best) if self._target.is_cpu else self._on_gpu(best)
        for run in runs:
            if possible := [setting for setting in run if self.allows(setting)]:
                yield possible

    def allows(self, setting: Setting) -> bool:
        local, variant = setting.local, setting.variant
        if local is None or len(local) != len(self._size) or setting.sizes:
            return setting == Setting()
        if variant is None:
            return fits(local, self._target) and (self._levers.split or divides(local, self._size))
        if not self._levers.rewrite or variant.interleaved > self._levers.interleave:
            return False
        if variant.window not in (0, *_WINDOWS):
            return False
        if len(variant.items) != len(local) or math.prod(variant.items) > _MOST_ITEMS:
            return False
        if variant.swapped and len(local) == 1:
            return False
        if not variant.looped:
            return fits(local, self._target)
        longest = (max(4 * self._size[axis], _MOST_ITEMS) for axis in variant.axes)
        return all(map(operator.le, local, longest)) and max(local) <= _LONGEST_BLOCK

    def _on_gpu(self, best: Setting) -> Runs:
        if best.variant:
            yield from self._windows(best, best.variant)
            yield from self._more_or_fewer_items(best, best.variant)
            yield from self._fewer_resident(best)
            yield from self._shapes(best)
            yield from self._toggles(best, best.variant)
            return
        usual = usual_group(self._size, self._target)
        local = best.local or usual
        yield [Setting(usual)]
        if len(usual) > 1:
            yield [Setting(_swapped(usual_group(_swapped(self._size), self._target)))]
        # A tall group has won where neighbours in memory lie along the second axis.
        variant = Variant(self._ones, swapped=len(local) > 1 and local[1] > 4 * local[0])
        first = Setting(self._usual(variant), variant)
        yield from self._windows(first, variant)
        yield from self._more_or_fewer_items(first, variant)
        yield [first]
        yield from self._fewer_resident(first)
        yield from self._toggles(first, variant)
        # Shapes are judged best with a mask, since a tail leaves most of a GPU idle.
        yield from self._shapes(first)
        yield from self._shapes(Setting(local))

    def _on_cpu(self, best: Setting) -> Runs:
        if best.variant:
            yield from self._more_or_fewer_items(best, best.variant)
            yield from self._toggles(best, best.variant)
            yield from self._blocks(best)
            return
        looped = Variant(self._ones, looped=True)
        variants = [looped, looped._replace(items=replaced(self._ones, 0, 4), interleaved=True)]
        for variant in reversed(variants) if self._levers.loops else variants:
            yield [Setting(self._usual(variant), variant)]
        yield from self._toggles(Setting(None, looped), looped)
        # PoCL stops to compile each new shape, so shapes come last.
        plain = Setting(best.local or usual_group(self._size, self._target))
        yield [plain]
        if best.local or not self._levers.rewrite:
            yield from self._shapes(plain)

    def _usual(self, variant: Variant) -> Shape:
        size = _swapped(self._size) if variant.swapped else self._size
        if not variant.looped:
            return usual_group(size, self._target)
        blocks = _BLOCKS_PER_UNIT * self._target.compute_units
        room = max(min(_BLOCK_ITEMS, math.prod(size) // blocks), _MOST_ITEMS)
        block = []
        for extent in size:
            block.append(power_of_two_in(min(room, 4 * extent)))
            room //= block[-1]
        return tuple(block)

    def _shapes(self, best: Setting) -> Runs:
        """Larger and smaller groups, and groups of the same size that are wider or taller."""
        axes = range(len(self._size))
        moves = [{axis: step} for axis in axes for step in (1, -1)]
        moves += [{up: 1, down: -1} for up in axes for down in axes if up != down]
        for move in moves:
            shapes = _walk(best.local or self._ones, move)
            yield [best._replace(local=s) for s in shapes if math.prod(s) >= _SMALLEST_GROUP]

    def _blocks(self, best: Setting) -> Runs:
        moves = [{0: 2}, {0: -2}]
        if len(self._size) > 1:
            moves += [{0: -2, 1: 2}, {1: 2}]
        for move in moves:
            shapes = _walk(best.local or self._ones, move)[:3]
            yield [best._replace(local=shape) for shape in shapes if shape[0] >= _MOST_ITEMS]

    def _more_or_fewer_items(self, best: Setting, variant: Variant) -> Runs:
        axes = [0] if variant.looped else list(reversed(range(len(self._size))))
        several = math.prod(variant.items) > 1
        interleaved = variant.interleaved if several else self._levers.interleave
        interleaved = interleaved and not variant.window
        for step in (1, -1):
            for axis in axes:
                counts = _walk(variant.items, {axis: step})
                yield [_with_items(best, variant, items, interleaved) for items in counts]

    def _windows(self, best: Setting, variant: Variant) -> Runs:
        if self._levers.rows:
            single = Variant(self._ones, swapped=variant.swapped)
            yield [best._replace(variant=single._replace(window=width)) for width in _WINDOWS]
        if variant.window:
            side_by_side = replaced(self._ones, 0, 2)
            yield [_with_items(best, variant._replace(window=0), side_by_side, True)]

    def _fewer_resident(self, best: Setting) -> Runs:
        """Loops over rows can thrash the cache, and fewer items at a time then do better."""
        if best.resident:
            yield [best._replace(resident=count) for count in (2, 4, 0) if count != best.resident]
        if self._levers.loops and len(self._size) == 1:
            yield [best._replace(local=(group,), resident=1) for group in (128, 64, 32)]

    def _toggles(self, best: Setting, variant: Variant) -> Runs:
        if len(self._size) > 1:
            turned = variant._replace(swapped=not variant.swapped)
            yield [Setting(self._usual(turned), turned)]
        if variant.looped or not self._levers.loops:
            return
        if len(self._size) == 1:
            # Items that run in turn spread a group's rows out, at no cost in registers.
            narrow = best._replace(local=best.local if best.resident else (_SMALLEST_GROUP,))
            yield [_with_items(narrow, variant, (count,), False) for count in (2, 4, 8)]
            yield [_with_items(Setting((_SMALLEST_GROUP,)), variant, (8,), False)]
        if self._levers.interleave and not variant.window:
            yield [best._replace(variant=variant._replace(unrolled=not variant.unrolled))]


def _with_items(setting: Setting, variant: Variant, items: Shape, interleaved: bool) -> Setting:
    interleaved = interleaved and math.prod(items) > 1
    return setting._replace(variant=variant._replace(items=items, interleaved=interleaved))


def _walk(shape: Shape, move: dict[int, int]) -> list[Shape]:
    """Up to five shapes, each with the axes of `move` doubled that many times more."""
    shapes = []
    for _ in range(5):
        shape = tuple(int(extent * 2.0 ** move.get(axis, 0)) for axis, extent in enumerate(shape))
        shapes.append(shape)
    return [shape for shape in shapes if all(shape)]


def _swapped(shape: Shape) -> Shape:
    return (shape[1], shape[0], *shape[2:])
