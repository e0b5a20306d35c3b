"""`kernel[size].tune(...)`: a whole search now, on scratch copies."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from focl.errors import Error
from focl.profiling.records import Timing
from focl.runtime.autotune.scratch import Scratch, scratch_copy
from focl.runtime.autotune.workload import Workload, seconds_of
from focl.runtime.launch.site import Call
from focl.tuning.climb import Climb
from focl.tuning.policy import Progress
from focl.tuning.setting import Setting


def search(workload: Workload, call: Call) -> None:
    with (
        scratch_copy(call) as expected,
        scratch_copy(call) as actual,
        _progress(call.site.kernel.name) as show,
    ):
        _Search(workload, call, expected, actual, show).run()


class _Search:
    def __init__(
        self,
        workload: Workload,
        call: Call,
        expected: Scratch,
        actual: Scratch,
        show: Callable[[str], None],
    ) -> None:
        self._workload = workload
        self._family = workload.family
        self._call = call
        self._expected = expected
        self._actual = actual
        self._show = show
        self._workshop = workload.workshop_for(self._family.observe(call))

    def run(self) -> None:
        family = self._family
        self._time(family.plain, self._expected)
        climb = self._climb()
        if self._workshop.blames_constants and not climb.best.variant:
            assumptions = self._workshop.assumptions._replace(constants=())
            self._workshop = self._workload.workshop_for(assumptions)
            climb = self._climb()
        workshop = self._workshop
        seconds = min(self._measure(climb.best), self._measure(climb.best))
        if math.isfinite(seconds):
            progress = Progress(climb.best, climb.gain, seconds / self._call.site.items)
            self._workload.install(workshop, progress._replace(settled=not workshop.inconclusive))

    def _climb(self) -> Climb[Setting]:
        climb = Climb(self._family.plain, self._measure, self._workload.limits)
        climb.run(self._family.directions)
        return climb

    def _measure(self, setting: Setting) -> float:
        self._show(str(setting))
        workshop, claim = self._workshop, self._family.claim(setting)
        try:
            if not workshop.build(setting):
                return math.inf
            self._actual.restore()
            seconds = self._time(setting, self._actual)
            if math.isfinite(seconds) and claim not in workshop.outcomes:
                workshop.comparer.build()
                workshop.outcomes[claim] = workshop.comparer.compare(self._expected, self._actual)
        except Error as error:
            workshop.note_dropped(setting, error)
            return math.inf
        return seconds if workshop.vouches_for(setting) else math.inf

    def _time(self, setting: Setting, scratch: Scratch) -> float:
        call = self._call
        if (plan := self._workshop.plan(call, setting)) is None:
            return math.inf
        timings: list[Timing] = []
        call.rehearse(plan, scratch.values, timings.append)
        call.queue.drain()
        call.queue.scheduler.timings.deliver()
        if not timings or math.isnan(seconds := seconds_of(timings[0], plan)):
            return math.inf
        self._workload.note(timings[0], setting, "search", seconds)
        return seconds


@contextmanager
def _progress(kernel_name: str) -> Iterator[Callable[[str], None]]:
    """A bar with no end, as the search stops when it stops gaining. Only a terminal gets one."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda setting: None
        return
    from rich import console, progress  # Too heavy for `import focl`.

    text = progress.TextColumn("{task.completed} launches: {task.description}", markup=False)
    name = progress.TextColumn(f"Tuning {kernel_name}", markup=False)
    columns = (name, progress.BarColumn(20), progress.TimeElapsedColumn(), text)
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda setting: bar.update(task, advance=1, description=setting)
