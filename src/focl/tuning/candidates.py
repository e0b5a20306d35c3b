"""What is worth trying next for a kernel that cannot see how it is launched.

A search tries the directions in order and pays for each new variant with a build, so those that
gain most often come first.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from focl.ndrange import Shape, Target, divides, fits, replaced
from focl.tuning.setting import Setting, Variant
from focl.tuning.tiling import common_group, power_of_two_in, usual_group

WINDOWS = (4, 8, 16)

_MOST_ITEMS = 16
_SMALLEST_GROUP = 32
_FILLS_A_UNIT = 512
_STRIDING_GROUPS = (4, 1, 2, 3, 6)
_USUAL_BLOCK = 8192
_LARGEST_BLOCK = 1 << 20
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
    registers: bool = False
    grid_stride: bool = False
    adjacent_axis: int | None = None
    single_axes: frozenset[int] = frozenset()
    """The axes along which a work-item may run only one item."""


class Candidates:
    """The directions that lead away from a setting, for launches of about `size`."""

    def __init__(self, size: Shape, target: Target, levers: Levers) -> None:
        self._size = size
        self._target = target
        self._levers = levers
        self._full = _FILLS_A_UNIT * target.compute_units
        self.fills_the_device = math.prod(size) >= self._full
        self._is_transposed = len(size) > 1 and levers.adjacent_axis == 1
        self._axes = range(len(size))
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
        if not self._can_make(variant) or (variant.strided and not setting.resident):
            return False
        return self._is_fair_block(local, variant) if variant.looped else fits(local, self._target)

    def _is_fair_block(self, local: Shape, variant: Variant) -> bool:
        extents = (self._size[axis] for axis in variant.axes)
        used = [min(block, extent) for block, extent in zip(local, extents, strict=True)]
        # Blocks that leave cores idle win only while something else is using those cores.
        share = math.prod(self._size) // (2 * self._target.compute_units)
        modest = all(
            block <= max(4 * part, _MOST_ITEMS) for block, part in zip(local, used, strict=True)
        )
        return modest and math.prod(used) <= min(max(share, _MOST_ITEMS), _LARGEST_BLOCK)

    def _can_make(self, variant: Variant) -> bool:
        levers, woven = self._levers, variant.interleaved or variant.unrolled
        several = {
            axis for axis, count in zip(variant.axes, variant.items, strict=False) if count > 1
        }
        return (
            levers.rewrite
            and len(variant.items) == len(self._size) > variant.swapped
            and math.prod(variant.items) <= _MOST_ITEMS
            and several.isdisjoint(levers.single_axes)
            and (not variant.interleaved or levers.interleave)
            and (not variant.window or (variant.window in WINDOWS and levers.rows and not woven))
            and (not variant.strided or (len(self._size) == 1 and not variant.looped))
            and (not variant.roomy or levers.registers)
            and (not variant.contiguous or (levers.grid_stride and variant.items == (1,)))
        )

    def _on_gpu(self, best: Setting) -> Runs:
        common = common_group(self._size, self._target)
        if best.variant:
            yield from self._from_variant(best, best.variant)
            yield [best.but(local=common)]
            yield [Setting(common)]
            return
        usual = usual_group(self._size, self._target)
        local = best.local or usual
        if len(usual) > 1 and not self._is_transposed:
            yield [Setting(usual)]
        if len(usual) > 1 and self._levers.adjacent_axis != 0:
            yield [Setting(_swapped(usual_group(_swapped(self._size), self._target)))]
        # A tall group has won where neighbours in memory lie along the second axis.
        is_tall = len(local) > 1 and local[1] > 4 * local[0]
        variant = Variant(self._ones, swapped=is_tall or self._is_transposed)
        yield from self._from_variant(self._usual(variant), variant)
        yield [Setting(common)]
        yield [Setting(local)]
        yield from self._shapes(Setting(local))

    def _from_variant(self, best: Setting, variant: Variant) -> Runs:
        roomy = variant.but(roomy=self._levers.registers)
        # With too few items to fill the device, only a loop's own turns can hide its latency.
        if not self.fills_the_device:
            yield from self._unrolled(best, roomy)
        elif self._levers.loops and roomy != variant:
            yield [best.but(variant=roomy)]
        if len(self._size) == 1:
            for widths in ((8, 16), (4,)) if variant.window else ((8, 16),):
                moving_rows = variant.but(interleaved=False, unrolled=False)
                yield [best.but(variant=moving_rows.but(window=w)) for w in widths]
        yield from self._more_or_fewer_items(best, variant)
        yield [best]
        yield from self._striding(best, variant)
        yield from self._fewer_resident(best)
        yield from self._shapes(best)
        if len(self._size) > 1:
            yield [self._usual(variant.but(swapped=not variant.swapped))]
        yield from self._in_turn(best, variant)
        yield from self._unrolled(best, variant)
        yield [best.but(variant=variant.but(roomy=not variant.roomy))]

    def _more_or_fewer_items(self, best: Setting, variant: Variant) -> Runs:
        several = math.prod(variant.items) > 1
        woven = variant.interleaved if several else self._levers.interleave and not variant.window
        walks = [_walk(variant.items, {axis: 1}) for axis in reversed(self._axes)]
        others = (axis for axis in self._axes if variant.items[axis] == 1)
        walks += [_walk(self._ones, {axis: 1}) for axis in others]
        walks += [_walk(variant.items, {axis: -1}) for axis in self._axes]
        for walk in walks:
            yield [_with_items(best, variant, items, woven) for items in walk]

    def _striding(self, best: Setting, variant: Variant) -> Runs:
        """Loops over rows can thrash the cache, and fewer items at a time then do better."""
        if variant.strided:
            yield from ([best.but(resident=count)] for count in _STRIDING_GROUPS)
        elif self._levers.loops and math.prod(self._size) > self._full:
            usual = usual_group(self._size, self._target)
            strided = variant.but(strided=True)
            yield from ([Setting(usual, strided, count)] for count in _STRIDING_GROUPS[:2])

    def _fewer_resident(self, best: Setting) -> Runs:
        if best.variant and best.variant.strided:
            return
        if best.resident:
            yield [best.but(resident=count) for count in (0, 4, 2) if count != best.resident]
        if self._levers.loops and len(self._size) == 1:
            yield [best.but(local=(group,), resident=1) for group in (128, 64, 32)]

    def _in_turn(self, best: Setting, variant: Variant) -> Runs:
        if self._levers.loops and len(self._size) == 1:
            # Items that run in turn spread a group's rows out, at no cost in registers.
            narrow = Setting((_SMALLEST_GROUP,))
            rolled = variant.but(unrolled=False)
            near = best if best.resident else narrow
            yield [_with_items(near, rolled, (count,), False) for count in (2, 4, 8)]
            yield [_with_items(narrow, rolled, (8,), False)]
            yield [_with_items(best, rolled.but(window=0), (2,), True)]

    def _unrolled(self, best: Setting, variant: Variant) -> Runs:
        if self._levers.loops and (variant.interleaved or variant.items == self._ones):
            yield [best.but(variant=variant.but(unrolled=not variant.unrolled))]

    def _shapes(self, best: Setting) -> Runs:
        """Larger and smaller groups, and groups of the same size that are wider or taller."""
        moves = [{axis: step} for axis in self._axes for step in (1, -1)]
        moves += [{up: 1, down: -1} for up in self._axes for down in self._axes if up != down]
        for move in moves:
            shapes = _walk(best.local or self._ones, move)
            yield [best.but(local=s) for s in shapes if math.prod(s) >= _SMALLEST_GROUP]

    def _on_cpu(self, best: Setting) -> Runs:
        if not best.variant:
            yield [self._usual(Variant(self._ones, looped=True, contiguous=True))]
        elif best.variant.contiguous:
            return
        variant = best.variant or Variant(self._ones, looped=True, swapped=self._is_transposed)
        start = best if best.variant else self._usual(variant)
        # Which counts make good vector code is erratic, so most stand alone. But each is a build,
        # and a few items are only worth one if four did not lose.
        many = variant.items[0] >= 8
        runs = [[8], [16], [4, 2, 1]] if many else [[8], [1], [16], [4, 2]]
        first, *others = (
            [_with_items(start, variant, replaced(self._ones, 0, count), True) for count in counts]
            for counts in (runs if self._levers.loops else [[16], [1], [4]])
        )
        yield first
        if len(self._size) > 1:  # No count makes up for walking across the rows.
            swapped = variant.but(swapped=not variant.swapped)
            items = variant.items if best.variant else replaced(self._ones, 0, 8)
            yield [_with_items(self._usual(swapped), swapped, items, True)]
        yield from others
        if best.variant:
            yield from self._blocks(best)
            return
        # PoCL stops to compile each new shape, so shapes come last.
        plain = Setting(best.local or usual_group(self._size, self._target))
        yield [Setting(common_group(self._size, self._target))]
        yield [plain]
        if best.local or not self._levers.rewrite:
            yield from self._shapes(plain)

    def _blocks(self, best: Setting) -> Runs:
        moves = [{0: 2}, {0: -2}]
        if len(self._size) > 1:
            moves += [{0: -2, 1: 2}, {1: 2}]
        for move in moves:
            shapes = _walk(best.local or self._ones, move)[:3]
            yield [best.but(local=shape) for shape in shapes if shape[0] >= _MOST_ITEMS]

    def _usual(self, variant: Variant) -> Setting:
        size = tuple(self._size[axis] for axis in variant.axes)
        if not variant.looped:
            return Setting(usual_group(size, self._target), variant)
        blocks = _BLOCKS_PER_UNIT * self._target.compute_units
        room = max(min(_USUAL_BLOCK, math.prod(size) // blocks), _MOST_ITEMS)
        block = []
        for extent in size:
            block.append(power_of_two_in(min(room, 2 * extent)))
            room //= block[-1]
        return Setting(tuple(block), variant)


def _with_items(setting: Setting, variant: Variant, items: Shape, interleaved: bool) -> Setting:
    interleaved = interleaved and math.prod(items) > 1
    return setting.but(variant=variant.but(items=items, interleaved=interleaved))


def _walk(shape: Shape, move: dict[int, int]) -> list[Shape]:
    """Up to five shapes, each with the axes of `move` doubled that many times more."""
    shapes = []
    for _ in range(5):
        shape = tuple(int(extent * 2.0 ** move.get(axis, 0)) for axis, extent in enumerate(shape))
        shapes.append(shape)
    return [shape for shape in shapes if all(shape)]


def _swapped(shape: Shape) -> Shape:
    return (shape[1], shape[0], *shape[2:])
