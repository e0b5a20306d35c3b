"""One workload's entry in the store of winners."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from focl.driver.build import Build
from focl.errors import Error
from focl.runtime.autotune import background
from focl.runtime.autotune.assumptions import suits
from focl.runtime.autotune.families import Family
from focl.source.variants import Assumptions
from focl.tuning.setting import Setting, SizeClass
from focl.tuning.store import Store, Winner, key_of

if TYPE_CHECKING:
    from focl.runtime.kernels.kernel import Kernel
    from focl.runtime.kernels.module import Module


class Finding(NamedTuple):
    setting: Setting
    assumptions: Assumptions
    gain: float
    seconds_per_item: float
    settled: bool
    binary: bytes = b""


def program_identity(module: "Module") -> tuple[object, ...]:
    """The source holds the includes, the defines and the named sizes."""
    info = module.engine.info
    device = (info.name, info.platform, info.driver, info.compute_units)
    return module.source.text, tuple(module.options), device


class Ledger:
    def __init__(self, kernel: "Kernel", family: Family, size_class: SizeClass) -> None:
        module = kernel.module
        self._kernel = kernel
        self._family = family
        self._size_class = size_class
        self._store = Store(module.config.cache_dir)
        self._key = key_of(program_identity(module), kernel.name, size_class, family.identity)
        self._unwritten: list[tuple[Finding, Build | None]] = []
        self._writing = threading.Lock()

    def read(self) -> Finding | None:
        """The stored finding, if it is one that this kernel can use."""
        if (winner := self._store.get(self._key)) is None:
            return None
        try:
            setting = Setting.from_record(winner.choice["setting"])
            assumptions = self._assumptions(winner.choice["assumptions"])
        except (ValueError, TypeError, KeyError, OverflowError):
            return None
        if not suits(self._kernel, assumptions) or not self._family.allows(setting):
            return None
        figures = (winner.gain, winner.seconds_per_item, winner.settled)
        return Finding(setting, assumptions, *figures, winner.binary)

    def write(self, finding: Finding, build: Build | None, *, wait: bool = False) -> None:
        self._unwritten.append((finding, build))
        if wait or not background.start(self._write_latest):
            self._write_latest()

    def _write_latest(self) -> None:
        with self._writing:
            if not (count := len(self._unwritten)):
                return
            finding, build = self._unwritten[count - 1]
            del self._unwritten[:count]
            binary = b""
            with suppress(Error):
                binary = build.binary() if build else b""
            self._store.put(self._key, self._winner(finding._replace(binary=binary)))

    def _winner(self, finding: Finding) -> Winner:
        setting, assumptions, gain, seconds_per_item, settled, binary = finding
        choice = {"setting": setting.record(), "assumptions": assumptions._asdict()}
        subject = (self._kernel.name, self._kernel.engine.info.name, str(self._size_class))
        return Winner(*subject, str(setting), gain, seconds_per_item, settled, choice, binary)

    def _assumptions(self, record: dict[str, Any]) -> Assumptions:
        constants, multiples = (
            tuple((int(place), int(number)) for place, number in record[name])
            for name in ("constants", "multiples")
        )
        reach = (self._size_class.has_offset, self._size_class.wide)
        return Assumptions(bool(record["separate"]), constants, multiples, *reach)
