"""The driver with nothing of focl in between, which is what `focl bench` describes."""

from typing import Any, NamedTuple

from focl.driver import native, steps
from focl.driver.build import Build
from focl.driver.context import Buffer, Context
from focl.driver.native import EventHandle
from focl.driver.pocl import require_linker
from focl.errors import ArgumentError

_LAUNCH = "The launch of the empty kernel"


class Code(NamedTuple):
    """Source text or a driver's binary, and the name of a kernel in it."""

    program: str | bytes
    kernel: str


EMPTY = Code("kernel void empty(void) {}", "empty")


class BareQueue:
    """A queue that orders nothing, counts nothing and checks nothing."""

    def __init__(self, context: Context, *, profiling: bool = False) -> None:
        self.context = context
        self._queue = context.queue(timed=profiling)
        self.handle = self._queue.int_ptr

    def write(self, buffer: Buffer, host: Any) -> None:
        steps.run(steps.Write(buffer.int_ptr, 0, host, blocking=True), self.handle, "A write")

    def read(self, buffer: Buffer, host: Any) -> None:
        steps.run(steps.Read(buffer.int_ptr, 0, host, blocking=True), self.handle, "A read")


class EmptyKernel:
    """One item of a kernel without parameters."""

    def __init__(self, queue: BareQueue, code: Code) -> None:
        if isinstance(code.program, str):
            require_linker(queue.context.info)
        build = Build(queue.context, code.program, ())
        if code.kernel not in build.names:
            names = ", ".join(build.names) or "none"
            raise ArgumentError(f"The binary has no kernel {code.kernel!r}. Its kernels: {names}.")
        self._kernel = build.kernel(code.kernel)
        if self._kernel.parameter_count:
            raise ArgumentError(f"{code.kernel} has parameters. Name a kernel that takes none.")
        self._queue = queue
        size = native.sizes(self._kernel.required_group or (1, 1, 1))
        self._step = steps.Launch(self._kernel.handle, size, size)
        self.timer_resolution: int = queue.context.info.cl.profiling_timer_resolution

    def launch(self) -> None:
        steps.run(self._step, self._queue.handle, _LAUNCH)

    def launch_with_event(self) -> EventHandle:
        return steps.run_with_event(self._step, self._queue.handle, _LAUNCH)

    def finish(self) -> None:
        native.finish(self._queue.handle)

    def timestamps(self, event: EventHandle) -> list[int]:
        """When a finished launch was queued, submitted, started and ended; 0 where unknown."""
        raw = native.to_pyopencl(event)
        tick = self._queue.context.info.quirks.tick
        return list(native.timestamps(raw, raw, tick) or (0, 0, 0, 0))
