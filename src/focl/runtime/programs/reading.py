"""Having Clang read a program as the device's compiler does. Clang is loaded only when asked."""

import functools
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from focl.cache import key_of
from focl.compiler.frontend import preamble
from focl.compiler.interface import Interface
from focl.compiler.passes.base import Pass
from focl.compiler.source import Source
from focl.compiler.unit import Dialect, Unit
from focl.driver.context import Context
from focl.driver.quirks import build_variables
from focl.runtime.programs.program_cache import CacheEntry, build_key

SURPRISE = "focl_unexpected_macro"


class Reading(NamedTuple):
    """All that parsing a program takes, which a helper process can be given."""

    source: Source
    dialect: Dialect
    uneven_groups: bool
    parsed: "Callable[[], Unit] | None" = None

    def unit(self) -> Unit:
        if self.parsed:
            return self.parsed()
        options, macros, bits = self.dialect
        return _parsed(self.source, tuple(options), tuple(macros.items()), bits)

    def rewrite(self, name: str, passes: Sequence[Pass]) -> tuple[str, Interface]:
        from focl.compiler import pipeline

        return pipeline.rewrite(self.unit(), name, passes, self.uneven_groups)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Reading, self[:-1]


@functools.lru_cache(8)
def _parsed(
    source: Source, options: tuple[str, ...], macros: tuple[tuple[str, str | None], ...], bits: int
) -> Unit:
    from focl.compiler.frontend.program import parse

    return parse(source, Dialect(options, dict(macros), bits))


class Reader:
    def __init__(self, driver: Context, options: tuple[str, ...], cache_dir: Path) -> None:
        self._driver = driver
        self._options = options
        self._cache_dir = cache_dir
        self._lock = threading.RLock()
        self._unit: Unit | None = None
        self._suspects_all = False

    def parse(self, source: Source) -> Unit:
        from focl.compiler.frontend.program import parse

        with self._lock:
            self._unit = self._unit or parse(source, self._dialect(source.text))
            return self._unit

    def reading(self, source: Source, uneven_groups: bool) -> Reading:
        with self._lock:
            dialect = self._dialect(source.text)
        return Reading(source, dialect, uneven_groups, functools.partial(self.parse, source))

    def expand(self, text: str, argument: str) -> str | None:
        """What the argument of a computed include stands for, at the end of `text`."""
        entry = CacheEntry(self._cache_dir, key_of(self._key, text, argument), list[str | None])
        if entry.content is None:
            from focl.compiler.frontend.program import expansion

            entry.store([expansion(text, argument, self._dialect(f"{text}#if {argument}"))])
        return (entry.content or [None])[0]

    def tripwire(self, source: Source) -> str:
        """Text that adds a kernel if the driver has a macro that focl did not think to ask about.

        Asking takes a build of its own, which the macros of the program itself should not cost.
        """
        unasked = [
            name for name in preamble.deciding_names(source.text) if not self._may_be_macro(name)
        ]
        tests = " || ".join(f"defined({name})" for name in unasked)
        return (
            f"#if {tests}\n__kernel void {SURPRISE}(int focl_unused) {{}}\n#endif\n"
            if tests
            else ""
        )

    def suspect_all(self) -> None:
        with self._lock:
            self._suspects_all, self._unit = True, None

    def _may_be_macro(self, name: str) -> bool:
        return preamble.is_likely_macro(name) or name in self._from_variables

    @functools.cached_property
    def _from_variables(self) -> list[str]:
        return re.findall(r"-D\s*([A-Za-z_]\w*)", " ".join(build_variables().values()))

    @functools.cached_property
    def _key(self) -> str:
        return build_key("", self._options, self._driver.info)

    def _dialect(self, text: str) -> Dialect:
        names = preamble.deciding_names(text)
        asked = [name for name in names if self._suspects_all or self._may_be_macro(name)]
        macros = dict.fromkeys(names) | self._macros([*asked, *self._from_variables])
        return Dialect(self._options, macros, self._driver.info.address_bits)

    def _macros(self, names: Iterable[str]) -> dict[str, str | None]:
        if not (names := list(dict.fromkeys(names))):
            return {}
        entry = CacheEntry(self._cache_dir, self._key, dict[str, str | None])
        known = entry.content or {}
        if unknown := [name for name in names if name not in known]:
            from focl.runtime.programs.probe import Prober

            entry.store(known := known | Prober(self._driver, self._options).macros(unknown))
        return {name: known.get(name) for name in names}
