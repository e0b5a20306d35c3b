"""Kernels as users see them."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, MutableSet
from typing import TYPE_CHECKING, Any, NoReturn

from focl.errors import ArgumentError
from focl.files import StrPath
from focl.ndrange import NARROW_IDS, Shape
from focl.profiling.records import Tuning
from focl.runtime.launch import geometry, launcher
from focl.runtime.launch.bound import BoundLaunch, Call, Family, LaunchStrategy
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.launcher import Launcher
from focl.runtime.launch.plan import Plan
from focl.runtime.launch.tunable import TunableCall, TunableKernel
from focl.tuning.budget import Budget
from focl.tuning.tiling import SizeClass
from focl.tuning.tuner import Tuner

if TYPE_CHECKING:
    from focl.tuning.space import Extents, Locals

_SIZES_KEPT = 4096
_FAMILIES_KEPT = 1024
_LINE, _PLANE = (0,), (0, 0)


class Kernel:
    """Launch it as `kernel[size](*arguments)`."""

    def __init__(
        self,
        compiled: CompiledKernel,
        ordinary: Callable[[], CompiledKernel],
        budgets: MutableSet[Budget],
        program_recipe: Callable[[], tuple[Any, ...]],
    ) -> None:
        """`ordinary` makes the kernel as it is outside debug mode.

        `program_recipe` does what its program's `__reduce__` does.
        """
        self.name = compiled.name
        self.compiled = compiled
        # It holds the device, which keeps the default queue from being given away.
        self._program_recipe = program_recipe
        is_debugged = compiled.program.config.debug
        self._subject = subject = TunableKernel(compiled)
        self._tuner = tuner = Tuner(subject, budgets, "it runs in debug mode" * is_debugged)
        self._strategy: LaunchStrategy = functools.partial(_tuned, tuner, subject)
        if is_debugged:
            from focl.checking.debugging import Debugged  # Most programs never need it loaded.

            plan_for = functools.partial(_untuned_plan, tuner, subject)
            self._strategy = Debugged(compiled, ordinary, plan_for, self._strategy)
        self._launcher_for = launcher.generate(compiled, self._tune)
        self._choices: dict[str, Any] | None = None
        self._launchers: dict[Any, Launcher] = {}
        self._families: dict[Any, Family] = {}

    @property
    def signature(self) -> str:
        return self.compiled.signature

    def __getitem__(self, size: Any) -> Launcher:
        key = size
        try:
            if type(size) is not float and (launch := self._launchers.get(size)):  # 4.0 equals 4.
                return launch
        except TypeError:  # Lists cannot be keys, nor slices before Python 3.12.
            key = None
        # Some programs have a new size for each launch, so the usual spellings are read here.
        kind: Any = None
        offset: Shape
        if type(size) is int and 0 <= size <= NARROW_IDS:
            offset, size, kind = _LINE, (size,), size.bit_length()
        elif type(size) is tuple and len(size) == 2:
            x, y = size
            if type(x) is int is type(y) and x > 0 < y and x * y <= NARROW_IDS:
                offset, kind = _PLANE, (x.bit_length(), y.bit_length())
        if kind is None:
            offset, size = geometry.launch_range(
                self.name, size, self.compiled.context.info.id_bits
            )
            kind = SizeClass.of(offset, size)
            if key is None and (launch := self._launchers.get(key := (None, offset, size))):
                return launch
        if len(self._launchers) >= _SIZES_KEPT:
            self._launchers.clear()
        family = self._families.get(kind) or self._new_family(kind, offset, size)
        launch = self._launchers[key] = self._launcher_for(family, offset, size)
        return launch

    def _new_family(self, kind: object, offset: Shape, size: Shape) -> Family:
        if len(self._families) >= _FAMILIES_KEPT:
            self._families.clear()
        is_open = not SizeClass.of(offset, size).wide and math.prod(size) <= NARROW_IDS
        family = self._families[kind] = Family(self.compiled, self._strategy, is_open=is_open)
        return family

    def _tune(
        self,
        family: Family,
        offset: Shape,
        size: Shape,
        /,
        *arguments: Any,
        local: Any = None,
        **named: Any,
    ) -> Tuning:
        """Search now, on copies of the arguments. Later launches of such sizes use the winner."""
        call = launcher.call_for(BoundLaunch(family, offset, size), arguments, local, named)
        return self._tuner.tune(TunableCall(self._subject, call))

    def tune_over(
        self,
        *,
        local: "Locals | None" = None,
        sizes: Mapping[str, Iterable[int]] | None = None,
        resident: Iterable[int] = (0,),
        where: Callable[[Any], bool] | None = None,
        size: Callable[[tuple[int, ...], Any], "Extents"] | None = None,
        tolerance: float = 0.0,
    ) -> None:
        """Declare the settings that this kernel may run with, for launches without `local=`.

        Functions receive a choice, whose attributes are the named sizes and `local`. `local` is a
        list of groups or a function that gives one, `where` rules choices out, and `size` turns
        the size between the brackets into the size to launch.
        """
        from focl.tuning.space import Space

        own, target = self.compiled.program.sizes, self.compiled.context.target
        choices: dict[str, Any] = {"local": local, "sizes": sizes or {}, "resident": resident}
        choices |= {"where": where, "size": size, "tolerance": tolerance}
        space, self._choices = Space(own, target, **choices), choices
        self.compiled.has_space = True
        self._tuner.tune_over(space)

    @property
    def tunings(self) -> list[Tuning]:
        """For each class of sizes: the setting in use, its gain and history, and a reason."""
        return self._tuner.tunings()

    def save_history(self, path: StrPath) -> None:
        """Write the tuner's timed launches as CSV."""
        from focl.tuning import history

        history.save(self.tunings, path)

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise ArgumentError(f"{self.name} needs a launch size: write {self.name}[n](...).")

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (*self._program_recipe(), self.name, self._choices)

    __iter__ = None  # Or __getitem__ would make a kernel an endless sequence.

    def __repr__(self) -> str:
        return f"<focl.Kernel {self.signature}>"


def _restored(
    make_program: Callable[..., Any], given: tuple[Any, ...], name: str, choices: Any
) -> Kernel:
    kernel: Kernel = make_program(*given)[name]
    if choices is not None:
        kernel.tune_over(**choices)
    return kernel


def _tuned(tuner: Tuner, subject: TunableKernel, call: Call) -> None:
    tuner.launch(TunableCall(subject, call))


def _untuned_plan(tuner: Tuner, subject: TunableKernel, call: Call) -> Plan:
    launch = TunableCall(subject, call)
    return launch.written_plan(*tuner.untuned_geometry(launch))
