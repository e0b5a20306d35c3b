"""Kernels as users see them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, MutableSet
from typing import TYPE_CHECKING, Any, NoReturn

from focl.errors import ArgumentError
from focl.files import StrPath
from focl.ndrange import Shape
from focl.profiling.records import Tuning
from focl.runtime.launch import geometry, launcher
from focl.runtime.launch.bound import BoundLaunch, Call, LaunchStrategy
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.launcher import Launcher
from focl.runtime.launch.plan import Plan
from focl.runtime.launch.tunable import TunableCall, TunableKernel
from focl.tuning.budget import Budget
from focl.tuning.tuner import Tuner

if TYPE_CHECKING:
    from focl.tuning.space import Extents, Locals

_SIZES_KEPT = 256


class Kernel:
    """Launch it as `kernel[size](*arguments)`."""

    def __init__(
        self,
        compiled: CompiledKernel,
        ordinary: Callable[[], CompiledKernel],
        budgets: MutableSet[Budget],
        device: object,
    ) -> None:
        """`ordinary` makes the kernel as it is outside debug mode."""
        self.name = compiled.name
        self.compiled = compiled
        self._device = device  # Keeps the default queue from being given away.
        is_debugged = compiled.program.config.debug
        self._subject = subject = TunableKernel(compiled)
        self._tuner = tuner = Tuner(subject, budgets, "it runs in debug mode" * is_debugged)
        self._strategy: LaunchStrategy = functools.partial(_tuned, tuner, subject)
        if is_debugged:
            from focl.checking.debugging import Debugged  # Most programs never need it loaded.

            plan_for = functools.partial(_untuned_plan, tuner, subject)
            self._strategy = Debugged(compiled, ordinary, plan_for, self._strategy)
        self._launcher_for = launcher.generate(compiled)
        self._launchers: dict[Any, Launcher] = {}
        self._cached_range = functools.lru_cache(_SIZES_KEPT)(self._bind_range)

    @property
    def signature(self) -> str:
        return self.compiled.signature

    def __getitem__(self, size: Any) -> Launcher:
        try:
            if type(size) is not float:  # 4.0 would find the launcher of 4.
                return self._launchers[size]
        except (KeyError, TypeError):
            pass
        bits = self.compiled.context.info.id_bits
        launch = self._cached_range(*geometry.launch_range(self.name, size, bits))
        if len(self._launchers) >= _SIZES_KEPT:
            self._launchers.clear()
        with contextlib.suppress(TypeError):  # Lists cannot be keys, nor slices before Python 3.12.
            self._launchers[size] = launch
        return launch

    def _bind_range(self, offset: Shape, size: Shape) -> Launcher:
        bound = BoundLaunch(self.compiled, offset, size, self._strategy)
        launch = self._launcher_for(bound)
        vars(launch)["tune"] = functools.partial(self._tune, bound)
        return launch

    def _tune(
        self, bound: BoundLaunch, /, *arguments: Any, local: Any = None, **named: Any
    ) -> Tuning:
        """Search now, on copies of the arguments. Later launches of such sizes use the winner."""
        return self._tuner.tune(
            TunableCall(self._subject, launcher.call_for(bound, arguments, local, named))
        )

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
        self._tuner.tune_over(
            Space(own, target, **choices, where=where, size=size, tolerance=tolerance)
        )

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

    __iter__ = None  # Or __getitem__ would make a kernel an endless sequence.

    def __repr__(self) -> str:
        return f"<focl.Kernel {self.signature}>"


def _tuned(tuner: Tuner, subject: TunableKernel, call: Call) -> None:
    tuner.launch(TunableCall(subject, call))


def _untuned_plan(tuner: Tuner, subject: TunableKernel, call: Call) -> Plan:
    launch = TunableCall(subject, call)
    return launch.written_plan(*tuner.untuned_geometry(launch))
