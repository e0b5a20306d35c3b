"""One workload's entry in the store of winners."""

import math
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from focl import background
from focl.driver.build import Build
from focl.errors import Error
from focl.runtime.autotune.assumptions import suits
from focl.runtime.autotune.families import Family
from focl.runtime.autotune.planner import store_key
from focl.source.variants import Assumptions
from focl.tuning.policy import Progress
from focl.tuning.setting import Setting
from focl.tuning.store import Store, Winner
from focl.tuning.tiling import SizeClass
from focl.tuning.trials import Evidence, Verdict

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel


class Finding(NamedTuple):
    """The time in `progress` is that of one item."""

    progress: Progress[Setting]
    assumptions: Assumptions
    matched: tuple[Setting, ...] = ()
    binary: bytes = b""


class Ledger:
    def __init__(self, kernel: "Kernel", family: Family, size_class: SizeClass) -> None:
        module = kernel.module
        self._kernel = kernel
        self._family = family
        self._size_class = size_class
        self._store = Store(module.config.cache_dir)
        self._key = store_key(module, kernel.name, size_class, family.identity)

    def read(self) -> Finding | None:
        """The stored finding, if it is one that this kernel can use."""
        background.writes.run(self._key)
        if (winner := self._store.get(self._key)) is None:
            return None
        try:
            progress = _progress(winner)
            assumptions = self._assumptions(winner.choice["assumptions"])
            matched = tuple(map(Setting.from_record, winner.choice["matched"]))
            self._family.notes = [*map(bool, winner.choice.get("notes", ()))]
        except (ValueError, TypeError, KeyError, OverflowError):
            return None
        # The plain setting needs no look at the kernel, which would slow a first launch.
        allowed = progress.best == self._family.plain or self._family.allows(progress.best)
        if allowed and suits(self._kernel, assumptions):
            return Finding(progress, assumptions, matched, winner.binary)
        return None

    def write(self, finding: Finding, build: Build | None, *, wait: bool = False) -> None:
        background.writes.put(self._key, partial(self._write, finding, build))
        if wait:
            background.writes.run_all()

    def _write(self, finding: Finding, build: Build | None) -> None:
        with suppress(Error):
            binary = build.binary() if build else b""
            self._store.put(self._key, self._winner(finding._replace(binary=binary)))

    def _winner(self, finding: Finding) -> Winner:
        progress = finding.progress
        choice = {
            "setting": progress.best.record(),
            "assumptions": finding.assumptions._asdict(),
            "matched": [setting.record() for setting in finding.matched],
            "evidence": [(setting.record(), rounds) for setting, rounds in progress.evidence],
            "notes": self._family.notes,
            "launches": progress.launches,
            "balance": progress.balance,
            "verdicts": [(setting.record(), verdict) for setting, verdict in progress.verdicts],
        }
        subject = (self._kernel.name, self._kernel.context.info.name, str(self._size_class))
        figures = (progress.gain, progress.seconds, progress.settled)
        return Winner(*subject, str(progress.best), *figures, choice, finding.binary)

    def _assumptions(self, record: dict[str, Any]) -> Assumptions:
        constants, multiples = (
            tuple((int(place), int(number)) for place, number in record[name])
            for name in ("constants", "multiples")
        )
        reach = (self._size_class.has_offset, self._size_class.wide)
        return Assumptions(bool(record["separate"]), constants, multiples, *reach)


def _progress(winner: Winner) -> Progress[Setting]:
    choice = winner.choice
    figures = (winner.gain, winner.seconds_per_item, float(choice["balance"]))
    if not all(map(math.isfinite, figures)) or min(figures[:2]) <= 0:
        raise ValueError("a figure is impossible")
    return Progress(
        Setting.from_record(choice["setting"]),
        winner.gain,
        winner.seconds_per_item,
        winner.settled,
        int(choice["launches"]),
        float(choice["balance"]),
        tuple((Setting.from_record(each), Verdict(name)) for each, name in choice["verdicts"]),
        tuple((Setting.from_record(each), _rounds(rounds)) for each, rounds in choice["evidence"]),
    )


def _rounds(records: Any) -> Evidence:
    rounds = tuple((float(ratio), float(spread)) for ratio, spread in records)
    return tuple((ratio, spread) for ratio, spread in rounds if 0 < ratio < math.inf)
