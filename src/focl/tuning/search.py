"""`kernel[size].tune(...)`: the policy's whole search now, with rehearsals for its launches."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from focl.errors import Error
from focl.profiling.records import Timing
from focl.tuning import workload as online
from focl.tuning.budget import Budget
from focl.tuning.policy import Policy, State
from focl.tuning.protocol import Copy, Launch
from focl.tuning.setting import Setting
from focl.tuning.variants import VariantCache
from focl.tuning.workload import Workload

# A driver whose timestamps cannot be true would keep the policy warming up for ever.
_MOST_UNTIMED = 8


def search(workload: Workload, launch: Launch) -> None:
    space, limits = workload.space, workload.limits
    limits = replace(limits, warm_up_launches=0, warm_up_seconds=0, launch_bound=0)
    policy = Policy(space.plain, space.directions, limits, _Unlimited(limits))
    variants = workload.variants_for(space.observe(launch))
    with launch.copy() as data, _progress(workload.subject.name) as show:
        scratch, untimed = data.fork(), 0
        while policy.state is not State.RUN and untimed < _MOST_UNTIMED:
            step = policy.step(partial(variants.prepare_now, launch))
            show(str(step.setting))
            step.report(_time(workload, variants, launch, scratch, step.setting))
            untimed += not policy.seconds
    if policy.state is State.RUN:
        workload.install(variants, policy.progress, math.prod(launch.size))


class _Unlimited(Budget):
    def affords(self, seconds: float = 0.0) -> bool:
        return True

    def spend(self, seconds: float) -> None:
        pass


def _time(
    workload: Workload, variants: VariantCache, launch: Launch, scratch: Copy, setting: Setting
) -> float:
    if (plan := variants.plan(launch, setting)) is None:
        variants.drop(setting, "it cannot run this launch")
        return math.nan
    timings: list[Timing] = []
    scratch.restore()
    try:
        scratch.run(plan, timings.append)
    except Error as error:
        if setting == workload.space.plain:
            raise
        variants.drop(setting, error)
    launch.wait()
    workload.subject.timings.deliver()
    if (
        scratch.report() is None
        or not timings
        or math.isnan(seconds := online.seconds_of(timings[0], plan))
    ):
        return math.nan
    workload.note(timings[0], setting, "search", seconds)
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
