"""Kernels as users see them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from focl.errors import ArgumentError
from focl.files import StrPath
from focl.runtime.autotune.planner import TuningPlanner
from focl.runtime.launch import geometry, launcher
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.launcher import Launcher
from focl.runtime.launch.parameters import LocalPointer, MemoryParameter, parameter_for
from focl.runtime.launch.planners import Unaligned
from focl.runtime.launch.site import Planner, Site

if TYPE_CHECKING:
    from focl.profiling.capture import Tuning
    from focl.runtime.launch.module import Module
    from focl.tuning.space import Extents, Locals

_SIZES_KEPT = 256

Kind = TypeVar("Kind")


class Kernel:
    """Launch it as `kernel[size](*arguments)`."""

    def __init__(self, module: "Module", name: str) -> None:
        self.module = module
        self.context = context = module.context
        self.name = name
        self.facts = module.analysis.facts(name)
        slots = module.signatures[name]
        self.parameters = [
            parameter_for(context, module.device.default_queue, name, *each)
            for each in enumerate(slots)
        ]
        self.entry: Entry = Entry(module.build.kernel(name), self.parameters)
        self.required_group = self.entry.kernel.required_group
        self.memory_parameters = self._of_kind(MemoryParameter)
        self.accesses = [(index, slots[index].written) for index in self.memory_parameters]
        """The place of each memory parameter, and whether the kernel may write it."""
        self.local_pointers = self._of_kind(LocalPointer)
        self.local_room = context.info.local_memory - self.entry.resources.local_memory
        self._tuning = TuningPlanner(self)
        self.planner: Planner = self._tuning
        self.unaligned_planner: Planner = Unaligned(self)
        self._launcher_for = launcher.generate(self)
        self._launchers: dict[Any, Launcher] = {}
        self._cached_range = functools.lru_cache(_SIZES_KEPT)(self._bind_range)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(str(each.slot) for each in self.parameters)})"

    def _of_kind(self, kind: type[Kind]) -> dict[int, Kind]:
        return {i: each for i, each in enumerate(self.parameters) if isinstance(each, kind)}

    def __getitem__(self, size: Any) -> Launcher:
        try:
            if type(size) is not float:  # 4.0 would find the launcher of 4.
                return self._launchers[size]
        except (KeyError, TypeError):
            pass
        bits = self.context.info.id_bits
        launch = self._cached_range(*geometry.launch_range(self.name, size, bits))
        if len(self._launchers) >= _SIZES_KEPT:
            self._launchers.clear()
        with contextlib.suppress(TypeError):  # Lists cannot be keys, nor slices before Python 3.12.
            self._launchers[size] = launch
        return launch

    def _bind_range(self, offset: tuple[int, ...], size: tuple[int, ...]) -> Launcher:
        site = Site(self, offset, size)
        launch = self._launcher_for(site)
        vars(launch)["tune"] = functools.partial(self._tuning.tune, site)
        return launch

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
        choices = {"local": local, "sizes": sizes or {}, "resident": resident}
        self._tuning.tuner.tune_over(**choices, where=where, size=size, tolerance=tolerance)

    @property
    def tunings(self) -> list["Tuning"]:
        """The setting in use, its gain and the timed launches, for each class of sizes."""
        return self._tuning.tuner.tunings()

    def save_history(self, path: StrPath) -> None:
        """Write the tuner's timed launches as CSV."""
        self._tuning.tuner.save_history(path)

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise ArgumentError(f"{self.name} needs a launch size: write {self.name}[n](...).")

    __iter__ = None  # Or __getitem__ would make a kernel an endless sequence.

    def __repr__(self) -> str:
        return f"<focl.Kernel {self.signature}>"
