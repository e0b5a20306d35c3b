"""Everything that focl knows of one compiled program."""

import contextlib
import logging
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from focl import background
from focl.config.settings import Config
from focl.driver.build import Build, Declaration
from focl.driver.pocl import require_linker
from focl.errors import CompileError, DeviceError, Error
from focl.runtime.launch import dumps
from focl.runtime.launch.kernel import Kernel
from focl.runtime.launch.options import BuildOptions
from focl.runtime.launch.parameters import Slot, is_object
from focl.runtime.launch.probe import Prober
from focl.runtime.launch.program_cache import Known, ProgramCache
from focl.runtime.launch.saved import Signatures
from focl.runtime.memory.datatypes import CType
from focl.source.analysis import OBSTACLES, Analysis, analyse
from focl.source.diagnostics import explain
from focl.source.text import Source
from focl.tuning.sizes import Sizes

if TYPE_CHECKING:
    from focl.checking.checker import Checker
    from focl.runtime.context import DeviceContext
    from focl.tuning.budget import Budget

_log = logging.getLogger("focl.build")

# The build needs the GIL until it is in the driver.
_HEAD_START = 0.001


class Module:
    def __init__(
        self, context: "DeviceContext", recipe: BuildOptions, config: Config, device: Any
    ) -> None:
        self.device = device
        self.context = context
        self.recipe = recipe
        self.config = config
        self.sizes = recipe.sizes
        self.source = recipe.load()
        self.log = ""
        self.budgets: weakref.WeakSet[Budget] = weakref.WeakSet()
        self._prober = Prober(context.driver, self.recipe.options)
        self._kernels: dict[str, Kernel] = {}
        self._checker: Checker | None = None
        self._lock = threading.RLock()
        self._prepare()

    def _prepare(self) -> None:
        if self.config.dump_dir:
            dumps.dump(self.source, self.config.dump_dir)
        if self.config.replace_dir:
            self.source = dumps.replacement(self.source, self.config.replace_dir)
        self._check_device()
        info, plain = self.context.info, self.analysis.buildable()
        self._cache = ProgramCache(self.config.cache_dir, plain, self.recipe.options, info)
        known = self._cache.read()
        self.build = self._resume(known, plain) if known else self._build_and_analyse(plain)
        self.log = explain(known.log if known else self.build.log, plain)
        self._checker = self._make_checker()

    def _resume(self, known: Known, source: Source) -> Build:
        self.analysis.recall(known.facts)
        self.signatures = known.signatures
        require_linker(self.context.info)
        if known.binary:
            with contextlib.suppress(CompileError, DeviceError):
                return Build(self.context.driver, known.binary, self.recipe.options)
        build = self.compile(source, original=True)
        self._cache.write(known._replace(rebuilds=known.rebuilds + 1), build)
        return build

    def _build_and_analyse(self, source: Source) -> Build:
        """The driver builds without the GIL, which leaves the time free for the rest."""
        with background.alongside(self._analyse_until):
            build = self.compile(source, original=True)
        require_linker(self.context.info)
        return build

    def _analyse_until(self, built: threading.Event) -> None:
        """Only works ahead: whatever fails here fails again where it is needed."""
        if not built.wait(_HEAD_START):
            with contextlib.suppress(Error, *OBSTACLES):
                require_linker(self.context.info)
                for kernel in self.analysis.unit.kernels:
                    if not built.is_set():
                        self.analysis.facts(kernel.name)

    def compile(self, source: Source, more: Sequence[str] = (), *, original: bool = False) -> Build:
        """Build this program, or a rewrite of it, with `more` options. Safe on any thread."""
        if self.config.dump_dir:
            dumps.dump(source, self.config.dump_dir)
        started = perf_counter()
        try:
            options = self.recipe.options if original else [*self.recipe.options, *more, "-w"]
            build = Build(self.context.driver, source.text, options, described=original)
        except CompileError as error:
            log = explain(error.log, source)
            raise CompileError(f"{source.name} does not compile:\n{log or error}", log) from None
        _log.debug("built %s in %.3f s", source.name, perf_counter() - started)
        return build

    def resized(self, values: Mapping[str, int]) -> "Module":
        """The same program with other values for some named sizes."""
        sizes = Sizes({**self.sizes, **values}, self.sizes.classes)
        return Module(self.context, self.recipe._replace(sizes=sizes), self.config, self.device)

    def kernel(self, name: str) -> Kernel:
        with self._lock:
            if name not in self._kernels:
                kernel = Kernel(self, name)
                if self._checker:
                    self._checker.install(kernel)
                self._kernels[name] = kernel
            return self._kernels[name]

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.source, self._prober.conditions)

    @cached_property
    def signatures(self) -> Signatures:
        """Of all kernels at once, because each type that needs measuring costs a build."""
        declared = {name: self.build.declarations(name) for name in self.build.names}
        types = self.types([element_of(each) for kernel in declared.values() for each in kernel])
        signatures = {
            name: [
                Slot(each, types[element_of(each)], self._is_written(name, index, each))
                for index, each in enumerate(declarations)
            ]
            for name, declarations in declared.items()
        }
        facts = {name: self.analysis.facts(name) for name in declared}
        self._cache.write(Known(signatures, facts, self.build.log), self.build)
        return signatures

    def types(self, names: Sequence[str]) -> dict[str, CType]:
        return self._prober.types(names, self.analysis)

    def _is_written(self, kernel: str, index: int, declaration: Declaration) -> bool:
        if declaration.space != "global":
            return False
        facts = self.analysis.facts(kernel)
        return facts.may_write(index) if facts.understood else not declaration.const

    def _make_checker(self) -> "Checker | None":
        if not (self.config.debug or self.analysis.checks_assertions):
            return None
        from focl.checking.checker import Checker  # Most programs never need it loaded.

        return Checker(self)

    def _check_device(self) -> None:
        info = self.context.info
        if not info.compiler:
            raise CompileError(f"{info.name} has no compiler. Load a binary with dev.load.")
        if not info.doubles and self.analysis.uses_doubles:
            raise CompileError(
                f"{self.source.name} uses double, which {info.name} lacks (no cl_khr_fp64). Use "
                'float, or pick a device from focl.devices(extensions=["cl_khr_fp64"]).'
            )


def element_of(declaration: Declaration) -> str:
    """The type of a value, or of what a pointer points to."""
    name = declaration.type_name
    if is_object(declaration):
        return "void"
    if name.endswith("*") or declaration.space == "private":
        return name.removesuffix("*").strip()
    return f"__typeof__(*({name})0)"  # A typedef of a pointer.
