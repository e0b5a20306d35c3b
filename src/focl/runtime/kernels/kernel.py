"""Kernels as users see them."""

import functools
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from focl.errors import ArgumentError
from focl.runtime.kernels import geometry, launcher
from focl.runtime.kernels.entry import Entry
from focl.runtime.kernels.launcher import Launcher
from focl.runtime.kernels.parameters import LocalPointer, MemoryParameter, parameter_for
from focl.runtime.kernels.planners import AsWritten, Unaligned
from focl.runtime.kernels.site import Planner, Site

if TYPE_CHECKING:
    from focl.runtime.kernels.module import Module

_SIZES_KEPT = 256

Kind = TypeVar("Kind")


class Kernel:
    """Launch it as `kernel[size](*arguments)`."""

    def __init__(self, module: "Module", name: str) -> None:
        self.module = module
        self.engine = engine = module.engine
        self.name = name
        self.facts = module.analysis.facts(name)
        slots = module.signatures[name]
        self.parameters = [parameter_for(engine, name, *each) for each in enumerate(slots)]
        self.signature = f"{name}({', '.join(map(str, slots))})"
        self.entry = Entry(module.build.kernel(name), self.parameters)
        self.required_group = self.entry.kernel.required_group
        self.memory_parameters = self._of_kind(MemoryParameter)
        self.accesses = [(index, slots[index].written) for index in self.memory_parameters]
        """The place of each memory parameter, and whether the kernel may write it."""
        self.local_pointers = self._of_kind(LocalPointer)
        self.local_room = engine.info.local_memory - self.entry.resources.local_memory
        self.familiar_items = 0
        self.planner: Planner = AsWritten()
        self.unaligned_planner: Planner = Unaligned(self)
        self._launcher_for = launcher.generate(self)
        self._cached = functools.lru_cache(_SIZES_KEPT, typed=True)(self._make_launcher)
        self._cached_range = functools.lru_cache(_SIZES_KEPT)(self._bind_range)

    def _of_kind(self, kind: type[Kind]) -> dict[int, Kind]:
        return {i: each for i, each in enumerate(self.parameters) if isinstance(each, kind)}

    def __getitem__(self, size: Any) -> Launcher:
        try:
            return self._cached(size)
        except TypeError:  # A list or a slice cannot be a key. A real mistake comes up again.
            return self._make_launcher(size)

    def _make_launcher(self, key: Any) -> Launcher:
        bits = self.engine.info.address_bits
        return self._cached_range(*geometry.launch_range(self.name, key, bits))

    def _bind_range(self, offset: tuple[int, ...], size: tuple[int, ...]) -> Launcher:
        return self._launcher_for(Site(self, offset, size))

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise ArgumentError(f"{self.name} needs a launch size: write {self.name}[n](...).")

    __iter__ = None  # Or __getitem__ would make a kernel an endless sequence.

    def __repr__(self) -> str:
        return f"<focl.Kernel {self.signature}>"
