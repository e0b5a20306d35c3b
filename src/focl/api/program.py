"""Programs as users see them."""

import functools
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from focl.api.kernel import Kernel
from focl.config.settings import settings
from focl.errors import ArgumentError, UnknownKernelError
from focl.files import StrPath, replacing
from focl.runtime import lifecycle
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.memory.datatypes import DType
from focl.runtime.programs.compiled import CompiledProgram
from focl.runtime.programs.options import BuildOptions
from focl.runtime.queues.command_queue import CommandQueue
from focl.sizes import Sizes, whole_size
from focl.tuning.budget import Budget
from focl.tuning.store import Choice, Entry, TuningCache, Winner, name_of

HostPath = Callable[[int], object]
_Maker = Callable[[str, CommandQueue], CompiledKernel]


class Program:
    """Compiled kernels, as attributes or by name. Iterating gives their names."""

    def __init__(self, compiled: CompiledProgram, device: Any) -> None:
        self._compiled = compiled
        self._device = device
        self._kernels: dict[str, Kernel] = {}
        self._budgets: weakref.WeakSet[Budget] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._make: _Maker = functools.partial(CompiledKernel, compiled)
        self._make_ordinary: _Maker = self._make
        if compiled.config.debug or compiled.known.checks_assertions:
            from focl.checking.checks import Checker  # Most programs never need it loaded.

            checker = Checker(compiled)
            self._make, self._make_ordinary = checker.kernel, checker.ordinary
        # A kernel may well be called `save`. Then the method is `focl.Program.save(prog, ...)`.
        for name in self:
            if name in ("dtype", "dump", "save", "tune_threshold"):
                vars(self)[name] = self[name]

    @property
    def log(self) -> str:
        """The compiler's warnings."""
        return self._compiled.known.log

    @property
    def sizes(self) -> Sizes:
        return self._compiled.sizes

    def dtype(self, name: str) -> DType:
        """The dtype of a struct or typedef, as this device lays it out."""
        is_name = isinstance(name, str) and re.fullmatch(r"[\w ]+", name)
        if not is_name or not (dtype := self._compiled.types([name])[name].dtype).itemsize:
            raise ArgumentError(f"The program has no type {name!r} with a known size.")
        return dtype

    def dump(self, path: StrPath) -> None:
        """Write the source as it was built: with its defines first, and its includes in place."""
        with replacing(path) as file:
            file.write(self._compiled.source.text)

    def save(self, path: StrPath) -> None:
        """Write the device's binary with the kernels' signatures, for `dev.load`."""
        from focl.runtime.programs import binaries

        binaries.save(self._compiled, path)

    def tune_threshold(
        self, name: str, below: HostPath, above: HostPath, sizes: Iterable[int]
    ) -> int:
        """Set a named size to the least of `sizes` at which `above(n)` is quicker than `below(n)`.

        The result is stored, so later runs time nothing. The source keeps its value.
        """
        compiled, info = self._compiled, self._compiled.context.info
        current = compiled.sizes[name]
        candidates = sorted({whole_size(name, size) for size in sizes})
        if not candidates or not callable(below) or not callable(above):
            raise ArgumentError(f"Tuning {name} needs two functions of a size, and sizes to try.")
        if not compiled.config.tune:
            return current
        cache = TuningCache(compiled.config.cache_dir)
        key = name_of(compiled.source.text, compiled.options.options, info, name, candidates)
        entry = cache.get(key)
        value = entry.winner.choice.value if entry and entry.build_key == compiled.key else None
        if value is None:
            from focl.tuning.threshold import find_threshold

            value = find_threshold(below, above, candidates, compiled.context.sync)
            subject = (name, info.name, f"{candidates[0]}-{candidates[-1]}", f"{name}={value}")
            cache.put(
                key, Entry(Winner(*subject, 1.0, 0.0, True, Choice(value=value)), compiled.key)
            )
        compiled.sizes = Sizes({**compiled.sizes, name: value}, compiled.sizes.classes)
        return value

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str) or name not in self._compiled.known.signatures:
            known = ", ".join(self) or "none"
            raise UnknownKernelError(f"The program has no kernel {name!r}. It has: {known}.")
        with self._lock:
            if name not in self._kernels:
                queue = self._device.default_queue
                ordinary = functools.partial(self._make_ordinary, name, queue)
                compiled = self._make(name, queue)
                recipe = functools.partial(_recipe, self._compiled, self._device)
                self._kernels[name] = Kernel(compiled, ordinary, self._budgets, recipe)
            return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name == "_compiled" or (name.startswith("__") and name not in list(self)):
            raise AttributeError(name)
        kernel = vars(self)[name] = self[name]
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self._compiled.known.signatures)

    def __reduce__(self) -> tuple[Any, ...]:
        return _recipe(self._compiled, self._device)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"<focl.Program of {', '.join(self) or 'no kernels'}>"


def _recipe(compiled: CompiledProgram, device: Any) -> tuple[Any, ...]:
    """The text with its headers in place, as another machine may lack the files, or the binary."""
    from focl.runtime.programs import binaries

    is_binary = isinstance(compiled, binaries.BinaryProgram)
    form = binaries.packed(compiled) if is_binary else compiled.options.detached(compiled.source)
    return _restored, (device, form, compiled.config.debug, compiled.sizes)


def _restored(device: Any, form: BuildOptions | bytes, debug: bool, sizes: Sizes) -> Program:
    from focl.runtime.programs import binaries

    lifecycle.claim_driver()
    config = replace(settings(), debug=True) if debug else settings()
    if isinstance(form, bytes):
        compiled = binaries.unpacked(device.context, form, "the pickled binary", None, config)
    else:
        compiled = device._build(form, config)
    compiled.sizes = sizes
    return Program(compiled, device)
