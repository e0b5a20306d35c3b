"""Everything that focl knows of one compiled program."""

import contextlib
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

import msgspec

from focl import background
from focl.cache import key_of
from focl.compiler.diagnostics import explain
from focl.compiler.facts import KernelFacts
from focl.compiler.interface import Interface
from focl.compiler.passes.base import Pass
from focl.compiler.source import Source, generated
from focl.config.settings import Config
from focl.driver import elsewhere
from focl.driver.build import Build, Declaration
from focl.driver.pocl import require_linker
from focl.driver.quirks import build_variables
from focl.errors import CompileError, Error
from focl.runtime.context import DeviceContext
from focl.runtime.memory.datatypes import CType
from focl.runtime.programs import dumps
from focl.runtime.programs.options import BuildOptions
from focl.runtime.programs.program_cache import CacheEntry, build_key
from focl.runtime.programs.reading import SURPRISE, Reader, Reading
from focl.runtime.programs.signature import Signatures, Slot, element_of
from focl.sizes import Sizes

_log = logging.getLogger("focl.build")

# The build needs the GIL until it is in the driver.
_HEAD_START = 0.001
_ASSERTION = re.compile(r"\bassertf?\b")
# OpenCL C 1.2 has no variadic macros. `sizeof` takes any number of arguments, as one comma
# expression, and has the compiler check them without running them.
_BLANK = """\
#pragma clang diagnostic ignored "-Wsizeof-array-decay"
#pragma clang diagnostic ignored "-Wunevaluated-expression"
#undef {name}
#define {name} (void)sizeof
"""
# As in C, the condition need not even compile under NDEBUG.
_IGNORED_ASSERT = "#undef assert\n#define assert(condition) ((void)0)\n"


class Known(msgspec.Struct):
    signatures: Signatures
    facts: dict[str, KernelFacts]
    log: str = ""
    prefix: str = ""
    """What the driver is given before the program's text."""
    checks_assertions: bool = False
    has_surprise: bool = False
    without_assertions: frozenset[str] = frozenset()


class _Derivation(msgspec.Struct):
    text: str
    interface: Interface


class Derived(NamedTuple):
    """One kernel of a program, after some passes."""

    build: Build
    interface: Interface
    keep: Callable[[bool], None]
    """Stores it for later runs: with its binary at once if told so, or else once that pays."""


class CompiledProgram:
    """Make one with `from_source`, or with `binaries.load`."""

    def __init__(self, context: DeviceContext, options: BuildOptions, config: Config) -> None:
        self.context = context
        self.options = options
        self.config = config
        self.sizes = options.sizes
        self._reader = Reader(context.driver, options.options, config.cache_dir)
        self.source = options.load(self._reader.expand)
        if config.dump_dir:
            dumps.dump(self.source, config.dump_dir)
        if config.replace_dir:
            self.source = dumps.replacement(self.source, config.replace_dir, self._reader.expand)
        self.key = build_key(self.source.text, options.options, context.info)
        self.build: Build
        self.known: Known

    @classmethod
    def from_source(
        cls, context: DeviceContext, options: BuildOptions, config: Config
    ) -> "CompiledProgram":
        if not context.info.compiler:
            raise CompileError(f"{context.info.name} has no compiler. Load a binary with dev.load.")
        self = cls(context, options, config)
        self._check_doubles()
        # Facts and logs quote the names of the files.
        files = sorted({origin.file for origin in self.source.origins})
        entry = CacheEntry(config.cache_dir, key_of(self.key, files), Known)
        if entry.content:
            self._resume(entry, entry.content)
        else:
            self._build_and_analyse()
        if not entry.binary:
            entry.store(self.known, self.build, is_dear=context.info.is_pocl)
        return self

    def _check_doubles(self) -> None:
        info = self.context.info
        if info.doubles or "double" not in self.source.text:
            return
        if self._reader.parse(self.source).uses_doubles:
            raise CompileError(
                f"{self.source.name} uses double, which {info.name} lacks (no cl_khr_fp64). Use "
                'float, or pick a device from focl.devices(extensions=["cl_khr_fp64"]).'
            )

    def _resume(self, entry: CacheEntry[Known], known: Known) -> None:
        require_linker(self.context.info)
        self.known = known
        if known.has_surprise:
            self._reader.suspect_all()
        self.build = entry.load(self.context.driver) or self._build_original(known.prefix)

    def _build_and_analyse(self) -> None:
        """The driver builds without the GIL, which leaves the time free for the rest."""
        blanks, checks = self._assertions()
        prefix = self._reader.tripwire(self.source) + blanks
        facts: dict[str, KernelFacts] = {}

        def work_ahead(built: threading.Event) -> None:
            built.wait(_HEAD_START)
            with contextlib.suppress(Error):  # It fails again where it is needed.
                require_linker(self.context.info)
                names = self._reader.parse(self.source).kernels
                facts.update({name: self._examine(name) for name in names})

        with background.alongside(work_ahead):
            self.build = build = self._build_original(prefix)
        require_linker(self.context.info)
        if has_surprise := SURPRISE in build.names:
            self._reader.suspect_all()
            facts.clear()
        names = [name for name in build.names if name != SURPRISE]
        facts = {name: facts.get(name) or self._examine(name) for name in names}
        log = self._explained(build.log, self.source.prefixed(prefix))
        without_assertions = self._reader.parse(self.source).without_assertions
        self.known = Known({}, facts, log, prefix, checks, has_surprise, without_assertions)
        self.known.signatures = self._signatures(names)

    def _assertions(self) -> tuple[str, bool]:
        """Text that makes the program's assertions do nothing, and whether to check them."""
        if not _ASSERTION.search(self.source.text):
            return "", False
        unit = self._reader.parse(self.source)
        blanks = [_BLANK.format(name=name) for name in sorted(unit.assertions)]
        if "assert" in unit.assertions and not unit.checks_assertions:
            blanks.append(_IGNORED_ASSERT)
        return "".join(blanks), unit.checks_assertions

    def _examine(self, name: str) -> KernelFacts:
        from focl.compiler import pipeline

        unit, quirks = self._reader.parse(self.source), self.context.info.quirks
        facts = pipeline.facts_of(
            unit, name, self._all_options, self.uneven_groups, quirks.exact_arithmetic
        )
        if facts.intricate_loops and not quirks.sound_loops:
            relaxed = (*facts.relaxed, "has a loop that this driver may vectorise wrongly")
            return msgspec.structs.replace(facts, relaxed=relaxed, depends_on_shape=True)
        return facts

    @property
    def _all_options(self) -> list[str]:
        return [*self.options.options, *" ".join(build_variables().values()).split()]

    @property
    def uneven_groups(self) -> bool:
        """Whether a work-group need not divide the size, as OpenCL C 2.0 allows."""
        options = self.options.options
        is_later = any(re.fullmatch(r"-cl-std=CL[23]\.\d", each) for each in options)
        is_waived = "-cl-uniform-work-group-size" in options
        return self.context.info.uneven_groups and is_later and not is_waived

    def _signatures(self, names: Sequence[str]) -> Signatures:
        """Of all kernels at once, because each type that needs measuring costs a build."""
        declared = {name: self.build.declarations(name) for name in names}
        types = self.types([element_of(each) for kernel in declared.values() for each in kernel])

        def slots(name: str) -> Iterator[Slot]:
            for index, each in enumerate(declared[name]):
                is_written = _is_written(self.known.facts[name], index, each)
                yield Slot(each, types[element_of(each)], is_written)

        return {name: [*slots(name)] for name in names}

    def types(self, names: Sequence[str]) -> dict[str, CType]:
        slots = (slot for each in self.known.signatures.values() for slot in each)
        found = {element_of(slot.declaration): slot.ctype for slot in slots}
        if missing := [name for name in names if name not in found]:
            found |= self._measure(missing)
        return found

    def _measure(self, names: Sequence[str]) -> dict[str, CType]:
        from focl.runtime.programs.probe import Prober  # A warm run asks nothing.

        text, unit = self.source.prefixed(self.known.prefix).text, self._reader.parse(self.source)
        return Prober(self.context.driver, self.options.options).types(names, text, unit.types)

    def _build_original(self, prefix: str) -> Build:
        source = self.source.prefixed(prefix)
        try:
            return self._build(source, self.options.options, described=True)
        except CompileError as error:
            log = self._explained(error.log, source)
            raise CompileError(f"{source.name} does not compile:\n{log or error}", log) from None

    def _explained(self, log: str, source: Source) -> str:
        """Some drivers follow `#line` in their messages, so those come from a build without."""
        if log and (plain := source.unnumbered()) != source:
            try:
                log = self._build(plain, self.options.options).log or log
            except CompileError as error:
                log = error.log
        return explain(log, source)

    def _build(self, source: Source, options: Sequence[str], *, described: bool = False) -> Build:
        started = perf_counter()
        build = Build(self.context.driver, source.text, options, described=described)
        _log.debug("built %s in %.3f s", self.source.name, perf_counter() - started)
        return build

    def derive(self, name: str, passes: Sequence[Pass], more: Sequence[str] = ()) -> Derived:
        """Build a kernel after some passes, with `more` options. Call without the device's lock.

        Raises `RefusalError`, or `CompileError` if the driver refuses the result.
        """
        key = key_of(self.key, name, tuple(passes), tuple(more))
        entry = CacheEntry(self.config.cache_dir, key, _Derivation)
        derivation = entry.content or _Derivation(*self.rewrite(name, passes))
        source = generated(derivation.text)._replace(name=self.source.name)
        if self.config.dump_dir:
            dumps.dump(source, self.config.dump_dir)
        try:
            options = [*self.options.options, *more, "-w"]
            build = entry.load(self.context.driver) or self._build(source, options)
        except CompileError as error:
            raise CompileError(
                f"Its rewritten form does not compile:\n{explain(error.log, source) or error}"
            ) from None

        def keep(with_binary: bool) -> None:
            if not entry.binary:
                is_dear = self.context.info.is_pocl and not with_binary
                entry.store(derivation, build, is_dear=is_dear)

        return Derived(build, derivation.interface, keep)

    def rewrite(self, name: str, passes: Sequence[Pass]) -> tuple[str, Interface]:
        work, info = partial(self.reading().rewrite, name, passes), self.context.info
        return elsewhere.call(info, work) if elsewhere.is_due(info) else work()

    def reading(self) -> Reading:
        return self._reader.reading(self.source, self.uneven_groups)

    def resized(self, values: Mapping[str, int]) -> "CompiledProgram":
        """The same program with other values for some named sizes."""
        sizes = Sizes({**self.sizes, **values}, self.sizes.classes)
        return self.from_source(self.context, self.options._replace(sizes=sizes), self.config)


def _is_written(facts: KernelFacts, index: int, declaration: Declaration) -> bool:
    if declaration.space != "global":
        return False
    return facts.may_write(index) if facts.understood else not declaration.const
