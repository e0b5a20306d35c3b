"""Sees what a program enqueues through PyOpenCL, by replacing the functions that it calls."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyopencl as cl

from focl.driver import native, patching
from focl.driver.discovery import type_of
from focl.driver.hooks import arguments, builds
from focl.driver.hooks.builds import BuildRequest
from focl.driver.hooks.calls import TRANSFERS, LaunchRequest, Transfer
from focl.driver.quirks import quirks_of

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_PROGRAMS_KEPT = 1024
_GROUP_INFO = (
    cl.kernel_work_group_info.LOCAL_MEM_SIZE,
    cl.kernel_work_group_info.PRIVATE_MEM_SIZE,
    cl.kernel_work_group_info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    cl.kernel_work_group_info.WORK_GROUP_SIZE,
)


class Launch(NamedTuple):
    name: str
    size: tuple[int, ...]
    local: tuple[int, ...] | None
    resources: tuple[int, ...]
    offset: tuple[int, ...]
    program: BuildRequest | None
    arguments: tuple[int | bytes | None, ...]
    """As `work.count` takes them."""
    is_new: bool
    """This kernel object is launched for the first time."""


class Lane(NamedTuple):
    """Where a command went. The handles tell apart queues, and devices of one name."""

    queue: int
    context: int
    device: cl.Device
    tick: float


class Enqueued(NamedTuple):
    """A command in flight."""

    lane: Lane
    thread: int
    called: int
    returned: int
    first: Any
    event: Any

    def times(self) -> tuple[int, ...] | None:
        """Queued, submitted, start and end: None until finished, zeros if they cannot be had."""
        return native.timestamps(self.first, self.event, self.lane.tick)

    def flush(self) -> None:
        # Intel's runtime forgets a queue that the program has released, which flushed it.
        with contextlib.suppress(cl.LogicError):
            self.event.command_queue.flush()


class Listener(Protocol):
    """Is called on whichever thread the program used."""

    def enqueued(self, what: Launch | Transfer, how: Enqueued) -> None: ...

    def built(self, recipe: int, kernels: list[str], seconds: float) -> None:
        """A program was built. Equal sources, options and devices make equal recipes."""

    def allocated(self, nbytes: int, host: Any, seconds: float) -> None:
        """A buffer was made, perhaps as a copy of host memory."""


_listeners: tuple[Listener, ...] = ()
_changing = threading.Lock()
_programs: dict[int, BuildRequest] = {}


def listen(listener: Listener) -> None:
    """Tell it of each command, until `forget` is called."""
    global _listeners
    with _changing:
        if not _listeners:
            hooks = {name: partial(_watch, each) for name, each in _DESCRIBERS.items()}
            patching.install(patching.Layer.PROFILER, hooks)
        _listeners = (*(each for each in _listeners if each is not listener), listener)


def forget(listener: Listener) -> None:
    global _listeners
    with _changing:
        before, _listeners = _listeners, tuple(each for each in _listeners if each is not listener)
        if before and not _listeners:
            patching.install(patching.Layer.PROFILER, dict.fromkeys(_DESCRIBERS))


def watch_everything() -> None:
    """For the rest of this process, time every queue, and see builds, buffers and arguments too."""
    hooks: dict[str, patching.Hook] = {
        "CommandQueue.__init__": _with_profiling,
        "Program.build": _watch_builds,
    }
    if not patching.unknown_version():
        hooks["Buffer.__init__"] = _watch_buffers
        patching.install(patching.Layer.NOTES, arguments.NOTING)
    patching.install(patching.Layer.PROFILER, hooks)


def _with_profiling(initialise: Any) -> Any:
    def with_profiling(queue: Any, context: Any, device: Any = None, properties: Any = 0) -> None:
        """Properties are a bit field, or a list of keys and values that may end in 0."""
        if hasattr(properties, "__iter__"):
            items = list(properties)
            table = dict(zip(items[::2], items[1::2], strict=False))
            key = cl.queue_properties.PROPERTIES
            table[key] = table.get(key, 0) | _PROFILING
            initialise(queue, context, device, [item for pair in table.items() for item in pair])
        else:
            initialise(queue, context, device, properties | _PROFILING)

    return with_profiling


def _watch(describe: Callable[..., Launch | Transfer | None], enqueue: Any) -> Any:
    def watched(queue: cl.CommandQueue, *args: Any, **kwargs: Any) -> Any:
        called = perf_counter_ns()
        result = enqueue(queue, *args, **kwargs)
        returned = perf_counter_ns()
        if what := describe(queue, *args, **kwargs):
            event = _event(result)
            events = getattr(result, "first", event), event
            how = Enqueued(_lane(queue), threading.get_ident(), called, returned, *events)
            for listener in _listeners:
                listener.enqueued(what, how)
        return result

    return watched


def _event(result: Any) -> cl.Event:
    event: cl.Event = result[1] if isinstance(result, tuple) else result
    # Dropping the event of a host transfer waits for it, and programs rely on that unawares.
    # So that object must die when it would have, and the profiler holds another handle.
    return cl.Event.from_int_ptr(event.int_ptr) if isinstance(event, cl.NannyEvent) else event


def _lane(queue: cl.CommandQueue) -> Lane:
    notes = vars(queue)
    if "_focl_lane" not in notes:
        device = queue.device
        tick = quirks_of(device.platform.name, device.vendor, type_of(device)).tick
        notes["_focl_lane"] = Lane(queue.int_ptr, queue.context.int_ptr, device, tick)
    lane: Lane = notes["_focl_lane"]
    return lane


def _describe_launch(queue: Any, kernel: Any, *args: Any, **kwargs: Any) -> Launch | None:
    try:
        offset, size, local = LaunchRequest(queue, kernel, *args, **kwargs).geometry()
    except TypeError:  # An iterator, which the launch has used up.
        offset, size, local = (), (), None
    if 0 in size:  # PyOpenCL has put a marker in place of the empty launch.
        return None
    known, device = vars(kernel).setdefault("_focl_facts", {}), _lane(queue).device
    if is_new := device not in known:
        resources = tuple(kernel.get_work_group_info(info, device) for info in _GROUP_INFO)
        known[device] = (
            kernel.function_name,
            resources,
            _programs.get(builds.program_handle(kernel)),
        )
    name, resources, program = known[device]
    return Launch(name, size, local, resources, offset, program, _integers_of(kernel), is_new)


def _integers_of(kernel: Any) -> tuple[int | bytes | None, ...]:
    noted = arguments.arguments_of(kernel)
    noted.is_watched = True
    found: list[int | bytes | None] = []
    arrays = {0: -1}
    for place in range(0 if noted.is_exposed else max(noted, default=-1) + 1):
        value = noted.get(place)
        number: Any = value
        if type(value) is tuple and number[0] not in b"fde":  # A format, and what it packs.
            number = number[1]
        if isinstance(value, int):
            found.append(arrays.setdefault(value, place))
        elif isinstance(number, int | np.integer):
            found.append(int(number))
        else:
            found.append(value if isinstance(value, bytes) and len(value) <= 8 else None)
    return tuple(found)


def _watch_builds(build: Any) -> Any:
    def watched(program: Any, options: Any = None, *args: Any, **kwargs: Any) -> Any:
        request = builds.request_of(program, options)
        start = perf_counter()
        result = build(program, options, *args, **kwargs)
        seconds = perf_counter() - start
        _programs.pop(handle := program._get_prg().int_ptr, None)
        if request:
            for oldest in [*_programs][:-_PROGRAMS_KEPT]:
                _programs.pop(oldest, None)
            _programs[handle] = request._replace(context=None)  # type: ignore[arg-type]
            kernels = [*filter(None, program.get_info(cl.program_info.KERNEL_NAMES).split(";"))]
            recipe = hash(
                (request.source, request.options, *program.get_info(cl.program_info.DEVICES))
            )
            for listener in _listeners:
                listener.built(recipe, kernels, seconds)
        return result

    return watched


def _watch_buffers(initialise: Any) -> Any:
    def watched(buffer: Any, context: Any, flags: Any, size: Any = 0, hostbuf: Any = None) -> None:
        start = perf_counter()
        initialise(buffer, context, flags, size, hostbuf)
        seconds, is_copy = perf_counter() - start, flags & cl.mem_flags.COPY_HOST_PTR
        for listener in _listeners:
            listener.allocated(buffer.size, hostbuf if is_copy else None, seconds)

    return watched


_DESCRIBERS: dict[str, Callable[..., Launch | Transfer | None]] = {
    "enqueue_nd_range_kernel": _describe_launch,
    **TRANSFERS,
}
