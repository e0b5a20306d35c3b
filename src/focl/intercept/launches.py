"""A PyOpenCL program's launches of one analysed kernel, as calls of the runtime."""

import functools
import logging
import struct
from collections.abc import Callable
from typing import Any

from focl.compiler.interface import RefusalError
from focl.driver import native
from focl.driver.hooks import arguments, calls, memory
from focl.driver.hooks.arguments import Argument, LocalBytes
from focl.driver.hooks.calls import LaunchRequest
from focl.errors import Error, KernelError
from focl.intercept.queues import ForeignQueue
from focl.intercept.session import Session
from focl.ndrange import Layout, Shape, divides
from focl.runtime.launch.bound import BoundLaunch, LaunchStrategy
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.parameters import (
    LocalPointer,
    MemoryParameter,
    Number,
    Parameter,
    Pointer,
    Value,
)

_log = logging.getLogger("focl.build")
_SIZES_KEPT = 256
_USUAL = Layout()


class Launches:
    """A launch that is at all unusual, or that fails here, goes to PyOpenCL."""

    def __init__(
        self,
        kernel: CompiledKernel,
        strategy: LaunchStrategy,
        session: Session,
        *,
        checks: bool = False,
    ) -> None:
        self._kernel = kernel
        self._strategy = strategy
        self._session = session
        self._checks = checks
        self._converters = [*map(self._converter, kernel.parameters)]
        self._accepted: set[Shape | None] = {None}
        """The work-groups that the driver has taken. A variant must not hide a refusal."""
        self._bound = functools.lru_cache(_SIZES_KEPT)(self._bind)

    def __call__(self, queue: ForeignQueue, request: LaunchRequest, enqueue: Any) -> Any:
        recorded = arguments.complete_list(request.kernel, len(self._converters))
        try:
            bound, local = self._bound(*request.geometry())
        except (*memory.UNUSUAL, Error):
            return enqueue(*request)
        is_allowed = self._checks or (local in self._accepted and not queue.out_of_order)
        if bound.repeats > 0 and bound.queue is queue and self._is_plain(bound, local):
            bound.repeats -= 1
        elif (
            recorded is not None
            and is_allowed
            and isinstance(request.wait_for, list | tuple | None)
        ):
            with queue.turn:
                if event := self._launch(queue, bound, local, recorded, request.wait_for):
                    return event
        event = enqueue(*request)
        self._accepted.add(local)
        return event

    def _bind(self, offset: Shape, size: Shape, local: Shape | None) -> tuple[BoundLaunch, Any]:
        info = self._kernel.context.info
        is_whole = (
            not local
            or divides(local, size)
            or (self._checks and self._kernel.program.uneven_groups)
        )
        if min(size) < 1 or min(offset) < 0 or not is_whole or max(size) >> min(info.id_bits, 62):
            raise ValueError
        return BoundLaunch.alone(self._kernel, offset, size, self._strategy), local

    def _is_plain(self, bound: BoundLaunch, local: Shape | None) -> bool:
        return bound.plan is bound.written_plans.get((local, _USUAL)) and not self._checks

    def _launch(
        self,
        queue: ForeignQueue,
        bound: BoundLaunch,
        local: Shape | None,
        recorded: list[Argument],
        wait_for: Any,
    ) -> Any | None:
        """The event, unless nothing was launched."""
        queue.launched, queue.busy = None, True
        try:
            values = tuple(
                convert(each) for convert, each in zip(self._converters, recorded, strict=True)
            )
            if wait_for:
                calls.barrier(queue.raw, wait_for)
            if not self._repeat(queue, bound, values):
                call = bound.checked(queue, values, local)
                if self._checks or not call.layout.shifted:
                    queue.throttle()
                    self._strategy(call)
        except KernelError:
            raise
        except (*memory.UNUSUAL, Error, RefusalError) as error:
            if self._checks and queue.launched is None:
                _log.warning("A launch of %s is not checked. %s", self._kernel.name, error)
        return queue.launched and native.to_pyopencl(queue.launched)

    def _repeat(self, queue: ForeignQueue, bound: BoundLaunch, values: tuple[Value, ...]) -> bool:
        with queue.scheduler.lock:
            is_granted = bound.repeats > 0 and bound.queue is queue
            fits = is_granted and ((guard := bound.plan.guard) is None or guard(*values))
            return fits and bound.repeat(queue, bound.plan.parts, values)

    def _converter(self, parameter: Parameter) -> Callable[[Any], Value]:
        """From an argument as it was noted. It raises `ValueError` for one of the wrong kind."""
        if isinstance(parameter, MemoryParameter):
            return functools.partial(self._region, parameter)
        if isinstance(parameter, LocalPointer):
            return _local_bytes
        if isinstance(parameter, Number):
            return functools.partial(_number, struct.Struct(parameter.slot.ctype.dtype.char))
        return arguments.data_of

    def _region(self, parameter: MemoryParameter, handle: Argument) -> Value:
        if not isinstance(handle, int):
            raise ValueError("An argument is not a memory object.")
        region = self._session.regions.get(handle) if isinstance(parameter, Pointer) else None
        return region or parameter.convert(memory.another_handle(handle) if handle else None)


def _local_bytes(argument: Argument) -> int:
    if not isinstance(argument, LocalBytes):
        raise ValueError("An argument is not local memory.")
    return argument.nbytes


def _number(layout: struct.Struct, argument: Argument) -> Any:
    data = arguments.data_of(argument)
    # Python may change the bits of a NaN.
    if len(data) != layout.size or layout.pack(number := layout.unpack(data)[0]) != data:
        raise ValueError("A number does not have its parameter's type.")
    return number
