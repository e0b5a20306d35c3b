"""A space of settings that the user vouches for, for a kernel that uses its geometry."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any

from focl.errors import ArgumentError
from focl.ndrange import Shape, Target, fits
from focl.sizes import Sizes, whole_size
from focl.tuning.setting import Setting

MOST_SETTINGS = 100_000

Extents = int | Sequence[int]
Locals = Iterable[Extents] | Callable[[Any], Extents]


class Space:
    """Every combination of the given choices that the device and the constraint allow.

    The user's functions receive a choice, whose attributes are the named sizes and `local`.
    """

    def __init__(
        self,
        defaults: Sizes,
        target: Target,
        *,
        local: Locals | None,
        sizes: Mapping[str, Iterable[int]],
        resident: Iterable[int],
        where: Callable[[Any], bool] | None,
        size: Callable[[Shape, Any], Extents] | None,
        tolerance: float,
    ) -> None:
        if not isinstance(tolerance, int | float) or not 0 <= tolerance < math.inf:
            raise ArgumentError(f"tolerance must be a number from 0 up, got {tolerance!r}.")
        self.tolerance = float(tolerance)
        self._defaults = defaults
        self._size = size
        self._local_of = local if callable(local) else None
        shapes = [None] if local is None or callable(local) else [*map(_shape, _listed(local))]
        residents = [whole_size("resident", count) for count in _listed(resident)]
        choices = [self._choices(name, values) for name, values in sizes.items()]
        self.settings = [
            setting
            for setting in self._combine(shapes, residents, choices)
            if fits(setting.local or (), target) and (not where or where(self._choice(setting)))
        ]
        if not self.settings:
            raise ArgumentError("The space is empty: no choice suits both `where` and the device.")

    def first(self) -> Setting:
        """The reference: the program's own sizes, with the first group that goes with them."""
        if self._local_of:
            return Setting(_shape(self._local_of(self._choice(Setting()))))
        unchanged = [setting for setting in self.settings if not setting.sizes]
        return Setting((unchanged or self.settings)[0].local)

    def launch_size(self, requested: Shape, setting: Setting) -> Shape:
        return _shape(self._size(requested, self._choice(setting))) if self._size else requested

    def directions(self, best: Setting) -> Iterator[Sequence[Setting]]:
        """Up and down each coordinate, moving the others no further than the constraint needs."""
        origin = self._coordinates(best)
        points = {setting: self._coordinates(setting) for setting in self.settings}
        nearest_first = sorted(points, key=lambda setting: math.dist(points[setting], origin))
        for axis, here in enumerate(origin):
            stops: dict[float, Setting] = {}
            for setting in nearest_first:
                stops.setdefault(points[setting][axis], setting)
            yield [stops[value] for value in sorted(stops) if value > here]
            yield [stops[value] for value in sorted(stops, reverse=True) if value < here]
        # Wider and taller groups of the same size, which no single coordinate reaches.
        level = [setting for setting in points if _reshapes(setting, best)]
        yield sorted((s for s in level if points[s] > origin), key=points.__getitem__)
        yield sorted((s for s in level if points[s] < origin), key=points.__getitem__)[::-1]
        yield nearest_first[:1]

    def _choices(self, name: str, values: Iterable[int]) -> list[tuple[str, int]]:
        self._defaults[name]  # An unknown name raises an error that lists the known ones.
        return [(name, whole_size(name, value)) for value in _listed(values)]

    def _combine(
        self,
        shapes: Sequence[Shape | None],
        residents: Sequence[int],
        choices: Sequence[Sequence[tuple[str, int]]],
    ) -> Iterator[Setting]:
        count = math.prod(map(len, (shapes, residents, *choices)))
        if count > MOST_SETTINGS:
            raise ArgumentError(f"The space has {count} settings. The limit is {MOST_SETTINGS}.")
        for shape, groups, sizes in itertools.product(
            shapes, residents, itertools.product(*choices)
        ):
            changed = tuple((name, value) for name, value in sizes if value != self._defaults[name])
            setting = Setting(shape, None, groups, changed)
            if self._local_of:
                setting = setting.but(local=_shape(self._local_of(self._choice(setting))))
            yield setting

    def _choice(self, setting: Setting) -> SimpleNamespace:
        return SimpleNamespace(**{**self._defaults, **dict(setting.sizes)}, local=setting.local)

    def _coordinates(self, setting: Setting) -> tuple[float, ...]:
        local = (*(setting.local or ()), 1, 1, 1)[:3]
        sizes = {**self._defaults, **dict(setting.sizes)}.values()
        crowding = 1 / setting.resident if setting.resident else 0
        return (*map(math.log2, local), *map(math.log1p, sizes), crowding)


def _reshapes(setting: Setting, other: Setting) -> bool:
    same_items = math.prod(setting.local or ()) == math.prod(other.local or ())
    return same_items and setting.but(local=other.local) == other


def _listed(choices: Iterable[Any]) -> list[Any]:
    if not isinstance(choices, Iterable):
        raise ArgumentError(f"A space takes a list of choices, got {choices!r}. Use [{choices!r}].")
    return list(itertools.islice(choices, MOST_SETTINGS + 1))


def _shape(extents: Any) -> Shape:
    shape = tuple(extents) if isinstance(extents, Iterable) else (extents,)
    if not 1 <= len(shape) <= 3 or not all(isinstance(n, Integral) and int(n) > 0 for n in shape):
        raise ArgumentError(f"A size in a space is 1 to 3 positive whole numbers, got {extents!r}.")
    return tuple(map(int, shape))
