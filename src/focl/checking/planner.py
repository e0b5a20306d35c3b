"""The planner that runs a kernel with its checks written in."""

import struct
import sys
from collections.abc import Callable
from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from focl.checking.failures import Failures, Origin
from focl.errors import CompileError
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.parameters import LocalPointer, Pointer, Value
from focl.runtime.launch.planners import FOREVER, boxes_for, shift
from focl.runtime.launch.site import Call, Plan
from focl.source.analysis import OBSTACLES, describe
from focl.source.checks.instrument import Instrumented, instrument

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

_PLANS_KEPT = 64


class _Built(NamedTuple):
    entry: Entry
    instrumented: Instrumented


class Checked:
    """Raises `CompileError` if the kernel cannot be given its checks."""

    def __init__(self, kernel: "Kernel", failures: Failures, *, bounds: bool) -> None:
        self._kernel = kernel
        self._failures = failures
        self._bounds = bounds
        self._aligned = self._build(shifted=bounds)
        self.unchecked = self._aligned.instrumented.unchecked
        # The checked kernel is told its range, so it cannot tell a body and a tail from one box.
        kernel.facts = kernel.facts._replace(reads_range=False)

    def launch(self, call: Call) -> None:
        caller = find_caller()
        memory = (call.values[index] for index, _ in self._kernel.accesses)
        if self._bounds or any(region.pointer is None for region in memory):
            self._launch_shifted(call, caller)
            return
        with self._kernel.context.lock:
            self._failures.expect(call.queue)
            call.submit(self._reusable_plan(call, caller), FOREVER)

    def _launch_shifted(self, call: Call, caller: FrameType) -> None:
        built = self._aligned if self._bounds else self._shifted
        values, offsets = shift(call)
        extra = [struct.pack("Q", number) for number in offsets + self._sizes(call) * self._bounds]
        with self._kernel.context.lock:
            self._failures.expect(call.queue)
            call._replace(values=values).submit(self._plan(call, caller, built, extra))

    def _reusable_plan(self, call: Call, caller: FrameType) -> Plan:
        plans = call.site.memo.setdefault(Checked, {})
        key = (call.local, caller.f_code.co_filename, caller.f_lineno, self._failures.record)
        if key not in plans:
            if len(plans) >= _PLANS_KEPT:
                plans.clear()
            plans[key] = self._plan(call, caller, self._aligned, [])
        plan: Plan = plans[key]
        plan.guard = self._guard(caller)
        return plan

    def _plan(self, call: Call, caller: FrameType, built: _Built, extra: list[bytes]) -> Plan:
        site, (entry, instrumented) = call.site, built
        origin = Origin(site.kernel.name, instrumented.legend, *place_of(caller))
        launch = struct.pack("I", self._failures.number(origin))
        hidden: list[Value] = [self._failures.record, launch]
        if instrumented.has_barriers:
            hidden.append(struct.calcsize("I"))
        if instrumented.takes_range:
            size, offset = (*site.size, 1, 1, 1)[:4], (*site.offset, 0, 0, 0)[:4]
            hidden.append(struct.pack("8Q", *size, *offset))
        label = "debug" if self._bounds else "assertions"
        return Plan(site, entry, boxes_for(call), (*hidden, *extra), label)

    def _guard(self, caller: FrameType) -> Callable[..., bool]:
        """A plan names one line of Python, so only launches from there may repeat it."""
        code, instruction, expect = caller.f_code, caller.f_lasti, self._failures.expect

        def comes_from_there(*values: Value) -> bool:
            frame = sys._getframe(2)  # Past this function and the launcher.
            if frame.f_lasti != instruction or frame.f_code is not code:
                return False
            expect(sys._getframe(1).f_locals["queue"])
            return True

        return comes_from_there

    def _sizes(self, call: Call) -> list[int]:
        return [
            value.nbytes if isinstance(parameter, Pointer) else value
            for parameter, value in zip(self._kernel.parameters, call.values, strict=True)
            if isinstance(parameter, Pointer | LocalPointer)
        ]

    @cached_property
    def _shifted(self) -> _Built:
        return self._build(shifted=True)

    def _build(self, *, shifted: bool) -> _Built:
        kernel, module = self._kernel, self._kernel.module
        try:
            text = instrument(module.analysis, kernel.name, bounds=self._bounds, shifted=shifted)
        except OBSTACLES as obstacle:
            raise CompileError(
                f"{kernel.name} cannot be checked, because focl cannot follow {describe(obstacle)}."
                + " Write that part more plainly, or define NDEBUG." * (not self._bounds)
            ) from None
        built = module.compile(text.source).kernel(kernel.name)
        return _Built(Entry(built, kernel.parameters), text)


def find_caller() -> FrameType:
    """The innermost frame that is not focl's own."""
    frame = sys._getframe(1)
    while frame.f_back and _is_ours(frame):
        frame = frame.f_back
    return frame


def place_of(frame: FrameType) -> tuple[str, int]:
    return frame.f_code.co_filename, frame.f_lineno


def _is_ours(frame: FrameType) -> bool:
    in_runtime = str(frame.f_globals.get("__name__")).startswith(
        ("focl.runtime.", "focl.checking.")
    )
    return in_runtime or frame.f_code.co_filename.startswith("<focl ")
