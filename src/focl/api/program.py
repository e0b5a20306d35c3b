"""Programs as users see them."""

import re
from collections.abc import Iterable, Iterator

from focl.errors import ArgumentError
from focl.files import StrPath, replacing
from focl.runtime.autotune.threshold import HostPath, tune_threshold
from focl.runtime.launch import binaries
from focl.runtime.launch.kernel import Kernel
from focl.runtime.launch.module import Module
from focl.runtime.memory.datatypes import DType
from focl.tuning.sizes import Sizes


class UnknownKernelError(ArgumentError, AttributeError, KeyError):
    __str__ = ArgumentError.__str__  # KeyError would put the message in quotes.


class Program:
    """Compiled kernels, as attributes or by name. Iterating gives their names."""

    def __init__(self, module: Module) -> None:
        self._module = module
        # A kernel may well be called `save`. Then the method is `focl.Program.save(prog, ...)`.
        for name in self:
            if name in ("dtype", "dump", "save", "tune_threshold"):
                vars(self)[name] = self[name]

    @property
    def log(self) -> str:
        """The compiler's warnings."""
        return self._module.log

    @property
    def sizes(self) -> Sizes:
        return self._module.sizes

    def dtype(self, name: str) -> DType:
        """The dtype of a struct or typedef, as this device lays it out."""
        is_name = isinstance(name, str) and re.fullmatch(r"[\w ]+", name)
        if not is_name or not (dtype := self._module.types([name])[name].dtype).itemsize:
            raise ArgumentError(f"The program has no type {name!r} with a known size.")
        return dtype

    def dump(self, path: StrPath) -> None:
        """Write the source as it was built: with its defines first, and its includes in place."""
        with replacing(path) as file:
            file.write(self._module.source.text)

    def save(self, path: StrPath) -> None:
        """Write the device's binary with the kernels' signatures, for `dev.load`."""
        binaries.save(self._module, path)

    def tune_threshold(
        self, name: str, below: HostPath, above: HostPath, sizes: Iterable[int]
    ) -> int:
        """Set a named size to the least of `sizes` at which `above(n)` is quicker than `below(n)`.

        The result is stored, so later runs time nothing. The source keeps its value.
        """
        return tune_threshold(self._module, name, below, above, sizes)

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str) or name not in self._module.build.names:
            known = ", ".join(self) or "none"
            raise UnknownKernelError(f"The program has no kernel {name!r}. It has: {known}.")
        return self._module.kernel(name)

    def __getattr__(self, name: str) -> Kernel:
        if name == "_module":
            raise AttributeError(name)
        kernel = vars(self)[name] = self[name]
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self._module.build.names)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"<focl.Program of {', '.join(self) or 'no kernels'}>"
