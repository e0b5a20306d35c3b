"""Finding out which of a program's kernels are worth tuning.

Reading a program takes a build and holds up the interpreter. So at first PyOpenCL gets every
launch, and a few of them are timed. Only a kernel that proves to run for long is analysed.
"""

import contextlib
from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol

from focl import background
from focl.cache import key_of, proven_kernels_in
from focl.config.settings import settings
from focl.driver import native
from focl.driver.hooks import arguments, builds
from focl.driver.hooks.calls import LaunchRequest
from focl.errors import Error
from focl.intercept import programs
from focl.intercept.programs import ForeignProgram
from focl.intercept.queues import ForeignContext, ForeignQueue
from focl.intercept.summary import Outcome, tally

# Exit waits for a build that has begun, so a short run must not begin one.
_SHORT_RUN = 1.0
# On a CPU the analysis takes a core from the kernels, so they have to run this much longer first.
_SLOWER_ON_CPU = 4
# The host needs about twice as long for a tuned launch as PyOpenCL does for a plain one.
_LAUNCHES_OF_WORK = 2
_PASSES_LEFT_ALONE = 64
# The time between two looks at a kernel: while a result is awaited, and as a share of its age.
_SOON = 0.01
_SHARE_OF_AGE = 0.1

Enqueue = Callable[..., Any]


class Launcher(Protocol):
    def __call__(self, queue: ForeignQueue, request: LaunchRequest, enqueue: Enqueue) -> Any:
        """Launch once, by PyOpenCL's `enqueue` or by other means, and return the event."""


class LeftAlone:
    passes = 0

    def launch(self, queue: object, request: LaunchRequest, enqueue: Enqueue) -> Any:
        event = enqueue(*request)
        arguments.rest(request.kernel)
        self.passes = _PASSES_LEFT_ALONE
        return event


class ForeignKernel(LeftAlone):
    """What all kernel objects of one name and program share."""

    def __init__(self, program: ForeignProgram, context: ForeignContext, name: str) -> None:
        self.passes = 0
        """How many more launches the hook may give to PyOpenCL without asking."""
        self._program = program
        self._context = context
        self._name = name
        self._config = config = settings()
        self._limits = config.thresholds.for_cpu() if context.target.is_cpu else config.thresholds
        self._launcher: Launcher | None = None
        self._launches = 0
        self._began = perf_counter()
        self._seconds = 0.0
        self._timed: Any = None
        self._is_refused = False
        self._memory = proven_kernels_in(config.cache_dir)
        self._key = key_of(program.source, program.options, name, context.info.name)
        self._is_worthy = self._memory.has(self._key)
        """An earlier run may have shown that already."""
        self._report("it has not run for long enough")

    def launch(self, queue: Any, request: LaunchRequest, enqueue: Enqueue) -> Any:
        if self._config.debug and not (self._launcher or self._is_refused):
            self._analyse()
        if not isinstance(queue, ForeignQueue) or queue.scheduler is not self._context:
            return enqueue(*request)
        if self._launcher:
            return self._launcher(queue, request, enqueue)
        if queue.out_of_order:
            self._report("its queue is out of order")
        if self._is_refused or queue.out_of_order:
            return super().launch(queue, request, enqueue)
        is_due = self._weigh()
        if is_due and not self._context.gated:
            event = self._timed = queue.timed_launch(lambda raw: enqueue(raw, *request[1:]))
        else:
            event = enqueue(*request)
        share = _SHARE_OF_AGE
        if self._is_worthy or self._timed:
            share = min(share, _SOON / (perf_counter() - self._began))
        self.passes = int(share * self._launches)
        self._launches += self.passes + 1
        if not self._is_worthy:
            arguments.rest(request.kernel)
        return event

    def _weigh(self) -> bool:
        """Start the analysis if it is worth it. Returns whether to time this launch."""
        tick, limits = self._context.info.quirks.tick, self._limits
        if self._timed and (times := native.timestamps(self._timed, self._timed, tick)):
            self._timed, self._seconds = None, (times[3] - times[2]) * 1e-9
            worth = limits.warm_up_seconds * (_SLOWER_ON_CPU if self._context.target.is_cpu else 1)
            is_quick = self._seconds < _LAUNCHES_OF_WORK * limits.launch_bound
            self._is_worthy = not is_quick and self._launches * self._seconds >= worth
            if is_quick:
                self._report("it takes less time than launching it does")
            if not self._is_worthy:
                return False
        if self._is_worthy:
            self._report("the run ended before its analysis did")
            background.builds.offer(self._analyse)
            return False
        is_short = perf_counter() - self._began < _SHORT_RUN * bool(limits.warm_up_seconds)
        return not (self._timed or is_short)

    def _analyse(self) -> None:
        if self._launcher or self._is_refused:
            return
        from focl.intercept.analysis import Analysis  # Most runs never need it loaded.

        program = self._program
        try:
            program.analysis = program.analysis or Analysis(program)
            launcher, outcome = program.analysis.launcher_for(self._name, self._launches)
            self._launcher, self.passes = launcher, 0
        finally:  # Whatever has gone wrong, it is not tried again.
            self._is_refused = not self._launcher
        self._report(outcome)
        if launcher and not self._config.debug:
            self._memory.write_soon(self._key, self._name.encode)

    def _report(self, outcome: Outcome) -> None:
        tally.kernel(self._name, hash(self._key), outcome)


def kernel_of(kernel: Any) -> LeftAlone:
    """Once for each kernel object."""
    with contextlib.suppress(AttributeError):
        known: LeftAlone = kernel._focl_kernel
        return known
    try:
        program, name = programs.by_handle.get(builds.program_handle(kernel)), kernel.function_name
    except (TypeError, Error):  # It is no kernel, and PyOpenCL will say so.
        return LeftAlone()
    if not program:
        tally.kernel(name, 0, "focl did not see its program being built from source")
    known = kernel._focl_kernel = _shared(program, name) if program else LeftAlone()
    return known


def _shared(program: ForeignProgram, name: str) -> LeftAlone:
    if name not in program.kernels:
        context, config = program.session.context, settings()
        if context and (config.tune or config.debug):
            program.kernels[name] = ForeignKernel(program, context, name)
        else:
            tally.kernel(name, 0, "tuning is turned off" if context else program.session.obstacle)
            program.kernels[name] = LeftAlone()
    known: LeftAlone = program.kernels[name]
    return known
