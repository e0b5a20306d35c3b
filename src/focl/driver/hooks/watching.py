"""Sees what a program enqueues through PyOpenCL, by replacing the functions that it calls."""

import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple, Protocol

import pyopencl as cl

from focl.driver import native, patching
from focl.driver.discovery import type_of
from focl.driver.hooks import builds
from focl.driver.hooks.calls import TRANSFERS, LaunchRequest, Transfer
from focl.driver.quirks import quirks_of

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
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


class Lane(NamedTuple):
    """Where a command went. The handles tell apart queues, and devices of one name."""

    queue: int
    device: int
    device_name: str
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
        self.event.command_queue.flush()


class Listener(Protocol):
    """Is called on whichever thread the program used."""

    def enqueued(self, what: Launch | Transfer, how: Enqueued) -> None: ...

    def built(self, recipe: int, kernels: str, seconds: float) -> None:
        """A program was built. Equal sources, options and devices make equal recipes."""

    def retrieved(self, kernel: str) -> None:
        """A kernel object was launched for the first time."""


def install(listener: Listener) -> None:
    """Watch PyOpenCL for the rest of this process."""
    describers = {"enqueue_nd_range_kernel": _launch_describer(listener), **TRANSFERS}
    hooks: dict[str, patching.Hook] = {
        "CommandQueue.__init__": _with_profiling,
        "Program.build": partial(_watch_builds, listener),
    }
    hooks |= {name: partial(_watch, listener, each) for name, each in describers.items()}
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


def _watch(
    listener: Listener, describe: Callable[..., Launch | Transfer | None], enqueue: Any
) -> Any:
    def watched(queue: cl.CommandQueue, *args: Any, **kwargs: Any) -> Any:
        called = perf_counter_ns()
        result = enqueue(queue, *args, **kwargs)
        returned = perf_counter_ns()
        if what := describe(queue, *args, **kwargs):
            event = _event(result)
            events = getattr(result, "first", event), event
            listener.enqueued(
                what, Enqueued(_lane(queue), threading.get_ident(), called, returned, *events)
            )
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
        notes["_focl_lane"] = Lane(queue.int_ptr, device.int_ptr, device.name.strip(), tick)
    lane: Lane = notes["_focl_lane"]
    return lane


def _launch_describer(listener: Listener) -> Callable[..., Launch | None]:
    def describe(queue: Any, kernel: Any, *args: Any, **kwargs: Any) -> Launch | None:
        try:
            _, size, local = LaunchRequest(queue, kernel, *args, **kwargs).geometry()
        except TypeError:  # An iterator, which the launch has used up.
            size, local = (), None
        if 0 in size:  # PyOpenCL has put a marker in place of the empty launch.
            return None
        known = vars(kernel).setdefault("_focl_facts", {})
        device = _lane(queue).device
        if device not in known:
            resources = (kernel.get_work_group_info(info, queue.device) for info in _GROUP_INFO)
            known[device] = kernel.function_name, tuple(resources)
            listener.retrieved(kernel.function_name)
        name, resources = known[device]
        return Launch(name, size, local, resources)

    return describe


def _watch_builds(listener: Listener, build: Any) -> Any:
    def watched(program: Any, options: Any = None, *args: Any, **kwargs: Any) -> Any:
        request = builds.request_of(program, options)
        start = perf_counter()
        result = build(program, options, *args, **kwargs)
        seconds = perf_counter() - start
        if request:
            kernels = program.get_info(cl.program_info.KERNEL_NAMES)
            devices = program.get_info(cl.program_info.DEVICES)
            listener.built(hash((request.source, request.options, *devices)), kernels, seconds)
        return result

    return watched
