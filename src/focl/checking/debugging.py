"""Debug mode: what it switches on for a device, and its launch strategy."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress

from focl.call_sites import find_caller
from focl.checking.failures import launched_from
from focl.checking.guard_zones import GuardZones
from focl.errors import KernelError, OutOfMemoryError, UnreadAxisError
from focl.profiling.records import Command, Timing
from focl.profiling.tables import format_shape
from focl.runtime.context import DeviceContext
from focl.runtime.launch.bound import BoundLaunch, Call, LaunchStrategy
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.plan import Plan
from focl.runtime.launch.rehearsal import copy_of

_log = logging.getLogger("focl.commands")

_SUSPECTS_LISTED = 5


def enable(context: DeviceContext) -> None:
    """From now on poison new arrays and log commands."""
    with context.lock:
        if any(isinstance(observer, _Logger) for observer in context.timings.observers):
            return
        context.poison = True
        context.timings.add(_Logger())


class Debugged:
    """Waits for each launch, so that it raises its own failure.

    Checks can change how a compiler rounds. Where they might, they run on copies of the arrays,
    and the `ordinary` kernel computes the results.
    """

    def __init__(
        self,
        kernel: CompiledKernel,
        ordinary: Callable[[], CompiledKernel],
        plan_for: Callable[[Call], Plan],
        strategy: LaunchStrategy,
        *,
        axes: bool = True,
    ) -> None:
        """With `axes`, a launch along an axis that the kernel never reads is an error."""
        self._checks_axes = axes
        self._kernel = kernel
        self._plan_for = plan_for
        self._strategy = strategy
        self._suspects = kernel.plain.interface.legend.unchecked
        self._needs_zones = bool(self._suspects) or not kernel.checks.reports_bounds
        facts = kernel.facts
        rehearses = (facts.sites or facts.relaxed) and not (facts.escapes or self._needs_zones)
        self._ordinary = ordinary() if rehearses else None

    def __call__(self, call: Call) -> None:
        if self._checks_axes:
            self._check_axes(call)
        queue = call.queue
        if queue.scheduler.gated:  # A wait could hang, so a failure is left to the user's next one.
            self._launch(call)
            return
        if self._ordinary and self._passes_on_copies(call):
            bound = BoundLaunch.alone(
                self._ordinary, call.bound.offset, call.bound.size, self._strategy
            )
            call = bound.checked(queue, call.values, call.spelling)
        zones = GuardZones(call) if self._needs_zones else None
        self._launch(zones.call if zones else call)
        if zones:
            zones.copy_back()
        queue.drain()
        queue.conclude()
        if zones and (breach := zones.breach()):
            raise self._stray_write(breach)

    def _passes_on_copies(self, call: Call) -> bool:
        with suppress(OutOfMemoryError), copy_of(call) as copies:
            copies.run(self._plan_for(call))
            return copies.report() is not None
        return False

    def _launch(self, call: Call) -> None:
        self._strategy(call)
        with call.queue.scheduler.lock:
            call.bound.settle()  # Every launch has to come back here.

    def _check_axes(self, call: Call) -> None:
        name, size, read = self._kernel.name, call.bound.size, self._kernel.facts.axes
        unread = [axis for axis, extent in enumerate(size) if extent > 1 and axis not in read]
        if read and unread:
            raise UnreadAxisError(
                f"{name} is launched with the size {size}, but never reads axis {unread[0]}, so "
                f"{size[unread[0]]} work-items would repeat each one's work. The brackets take the "
                f"number of items on each axis. For a work-group, write {name}[n](..., local=)."
            )

    def _stray_write(self, breach: str) -> KernelError:
        name, source, caller = self._kernel.name, self._kernel.program.source, find_caller()
        lines = [f"{name}: {breach}, through a pointer that focl cannot follow"]
        for line, text in self._suspects[:_SUSPECTS_LISTED]:
            lines.append(f"  perhaps {text}, {source.locate(line)}")
        lines.append(launched_from(name, caller.f_code.co_filename, caller.f_lineno))
        return KernelError("\n".join(lines))


class _Logger:
    """An observer that asks to see each command only while someone is listening."""

    def due(self, command: Command) -> int:
        return 0 if _log.isEnabledFor(logging.DEBUG) else sys.maxsize

    def count(self, command: Command, times: int) -> None:
        if command.kind == "kernel":
            groups = format_shape(command.local) if command.local else "the driver's choice"
            _log.debug(
                "launch of %s: %s in groups of %s", command.name, format_shape(command.size), groups
            )
        else:
            _log.debug("%s of %s: %d bytes", command.kind, command.name, command.nbytes)

    def record(self, timing: Timing) -> None:
        pass

    def memory(self, in_use: int) -> None:
        _log.debug("arrays now hold %d bytes", in_use)
