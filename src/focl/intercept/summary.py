"""What the accelerator has sped up and what it has left alone, for `focl run --summary`."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from focl.terminal import tell
from focl.units import format_bytes, format_seconds

if TYPE_CHECKING:
    from focl.profiling.records import Tuning

_MOST_ROWS = 1000

Outcome = str | Callable[[], Sequence["Tuning"]]
"""Why a kernel is left alone, or how to ask its tuner."""


@dataclass
class Traffic:
    count: int = 0
    nbytes: int = 0
    seconds: float = 0.0

    def add(self, nbytes: int, seconds: float = 0.0) -> None:
        self.count += 1
        self.nbytes += nbytes
        self.seconds += seconds


class Tally:
    """Counts for one process. It keeps kernels, and so their contexts, only if it is to report."""

    def __init__(self) -> None:
        self.is_wanted = False
        self.clear()

    def clear(self) -> None:
        self.created, self.reused, self.builds = Traffic(), Traffic(), Traffic()
        self.staged = {True: Traffic(), False: Traffic()}
        self._drivers_rate = {True: 0.0, False: 0.0}
        """The best that the driver did by itself, for uploads and for downloads."""
        self._kernels: dict[tuple[str, int], Outcome] = {}
        self._notes: dict[str, None] = {}

    def kernel(self, name: str, program: int, outcome: Outcome) -> None:
        if self.is_wanted and ((name, program) in self._kernels or len(self._kernels) < _MOST_ROWS):
            self._kernels[name, program] = outcome

    def unstaged(self, uploading: bool, rate: float) -> None:
        self._drivers_rate[uploading] = max(self._drivers_rate[uploading], rate)

    def left_alone(self, what: str, why: str) -> None:
        self._notes[f"{what}: {why}"] = None

    def report_at_exit(self) -> None:
        self.is_wanted = True
        atexit.register(self._report)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.clear)

    def expect_work(self) -> None:
        """A forked worker ends without exit handlers, but with those of `multiprocessing`."""
        if self.is_wanted and _is_worker():
            from multiprocessing.util import Finalize

            Finalize(None, self._report, exitpriority=0)

    def _report(self) -> None:
        is_wanted, self.is_wanted = self.is_wanted, False
        if is_wanted and (text := self.text() or ("" if _is_worker() else "Nothing was launched.")):
            whose = f" of worker {os.getpid()}" * _is_worker()
            tell(f"\nfocl's summary{whose}\n\n{text}")

    def text(self) -> str:
        from focl.profiling.tables import Table, as_text

        tuned, untouched = [], []
        for (name, _), outcome in list(self._kernels.items()):
            if isinstance(outcome, str):
                untouched.append((name, outcome))
                continue
            for each in outcome():
                if each.variant == "as written":
                    untouched.append((f"{name} at {each.sizes}", each.reason))
                else:
                    tuned.append((name, each.sizes, each.variant, each.gain))
        reasons: dict[str, dict[str, None]] = {}
        for name, reason in untouched:
            reasons.setdefault(reason, {})[name] = None
        left = [f"{', '.join(names)}: {reason}" for reason, names in reasons.items()]
        columns = {"kernel": str, "sizes": str, "runs as": str, "gain": "{:.2f}×".format}
        tables = [
            Table("Tuned kernels", columns, tuned),  # type: ignore[arg-type]
            Table("Also sped up", {"what": str, "how": str}, [*self._gains()]),
        ]
        notes = [f"  {each}" for each in (*left, *self._notes)]
        return as_text([each for each in tables if each.rows], notes and ["Left alone", *notes])

    def _gains(self) -> Iterator[tuple[str, str]]:
        if reused := self.reused.count:
            total, amount = reused + self.created.count, format_bytes(self.reused.nbytes)
            yield (
                "memory",
                f"{reused:,} of {total:,} buffers and images came from the pool, {amount}",
            )
        for uploading, traffic in self.staged.items():
            if not (count := traffic.count):
                continue
            nbytes, drivers = traffic.nbytes, self._drivers_rate[uploading]
            rate = nbytes / traffic.seconds
            how = f"{count:,} were staged, {format_bytes(nbytes)} at {rate / 1e9:.1f} GB/s"
            gain = f", {rate / drivers:.1f}× the driver's best" if drivers else ""
            yield "uploads" if uploading else "downloads", how + gain
        if builds := self.builds.count:
            saved = format_seconds(self.builds.seconds)
            yield "builds", f"{builds:,} were not repeated, which would take up to {saved}"


def _is_worker() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return bool(process and process.parent_process())


tally = Tally()
