"""Reading, printing and saving a profile."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from focl.files import StrPath, checked_destination
from focl.profiling import summary
from focl.profiling.advice import advice_by_run
from focl.profiling.capture import Process, by_array, by_kernel, by_kernel_and_size
from focl.profiling.records import Timing
from focl.profiling.stats import Stats
from focl.profiling.tables import Table, as_text
from focl.profiling.tracks import commands_of

SUFFIXES = (".json", ".html", ".csv")


class Report:
    """What was recorded in one or more processes."""

    def __init__(self, processes: Iterable[Process] = ()) -> None:
        self._processes = list(processes)

    @property
    def processes(self) -> Sequence[Process]:
        return self._processes

    def _judged(self) -> Sequence[Process]:
        """With the peaks of their devices, if those can be had."""
        return self.processes

    @property
    def kernels(self) -> dict[str, Stats]:
        """By kernel name, the costliest first."""
        return by_kernel(self.processes)

    @property
    def kernels_by_size(self) -> dict[tuple[str, tuple[int, ...]], Stats]:
        """By kernel name and launch size."""
        return by_kernel_and_size(self.processes)

    @property
    def transfers(self) -> dict[tuple[str, str], Stats]:
        """By array name and kind: "write", "read", "copy", "fill" or "map"."""
        return by_array(self.processes)

    @property
    def commands(self) -> list[Timing]:
        """The commands on the timeline, with every time on their host's `perf_counter_ns`."""
        timings = []
        for origins, origin, times in map(commands_of, self.processes):
            pairs = zip(origin.tolist(), times.tolist(), strict=True)
            timings += [Timing(*origins[index], *moments) for index, moments in pairs]
        return sorted(timings, key=lambda timing: timing.called)

    def table(self, *, by_size: bool = False) -> str:
        return as_text(*self.contents(by_size=by_size))

    def contents(self, *, by_size: bool = False) -> tuple[list[Table], list[str]]:
        """The tables, and the notes and advice that follow them."""
        processes = self._judged()
        notes = [*summary.notes(processes), *advice_by_run(processes)]
        return summary.tables(processes, by_size), notes

    def save(self, path: StrPath, *, by_size: bool = False) -> Path:
        """Save a trace (.json), a page (.html) or the tables (.csv), and return where."""
        # These bring in libraries that `import focl` should not wait for.
        from focl.profiling import profile_page, saved, spreadsheet

        path = checked_destination(path, SUFFIXES)
        processes = self._judged()
        match path.suffix.lower():
            case ".json":
                saved.save_trace(path, processes)
            case ".csv":
                spreadsheet.save_csv(path, processes)
            case ".html":
                profile_page.save(path, processes, by_size)
        return path

    def __str__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from focl.profiling.page import as_html  # Brings in Jinja2.

        return as_html(*self.contents())
