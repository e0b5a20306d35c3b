"""Debug mode: what it switches on for a device, and its planner."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from focl.checking.failures import launched_from
from focl.checking.guard_zones import GuardZones
from focl.checking.planner import find_caller, place_of
from focl.errors import KernelError
from focl.profiling.records import Command, Timing
from focl.profiling.tables import format_shape
from focl.runtime.launch.planners import FOREVER
from focl.runtime.launch.site import Call, Planner
from focl.source.checks.instrument import Unchecked

if TYPE_CHECKING:
    from focl.runtime.context import DeviceContext

_log = logging.getLogger("focl.commands")

_SUSPECTS_LISTED = 5


def enable(context: "DeviceContext") -> None:
    """From now on poison new arrays and log commands."""
    with context.lock:
        if any(isinstance(observer, _Logger) for observer in context.timings.observers):
            return
        context.poison = True
        context.timings.add(_Logger())


class Debugged:
    """Waits for each launch, so that it raises its own failure.

    `suspects` are the accesses that have no bounds check, or None if none of them has one.
    """

    def __init__(self, planner: Planner, suspects: Sequence[Unchecked] | None) -> None:
        self._planner = planner
        self._suspects = suspects

    def launch(self, call: Call) -> None:
        queue = call.queue
        if queue.scheduler.gated:  # A wait could hang, so a failure is left to the user's next one.
            self._planner.launch(call)
        elif self._suspects is None or self._suspects:
            self._launch_guarded(call)
        else:
            self._planner.launch(call)
            queue.drain()
            queue.conclude()

    def _launch_guarded(self, call: Call) -> None:
        zones = GuardZones(call)
        self._planner.launch(zones.call)
        zones.copy_back()
        call.queue.drain()
        call.queue.conclude()
        if breach := zones.breach():
            name = call.site.kernel.name
            lines = [f"{name}: {breach}, through a pointer that focl cannot follow"]
            for location, text in (self._suspects or [])[:_SUSPECTS_LISTED]:
                lines.append(f"  perhaps {text}, {location}")
            lines.append(launched_from(name, *place_of(find_caller())))
            raise KernelError("\n".join(lines))


class _Logger:
    """An observer that asks to see each command only while someone is listening."""

    def due(self, command: Command) -> int:
        return 0 if _log.isEnabledFor(logging.DEBUG) else FOREVER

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
