"""Sees what a program enqueues through PyOpenCL, by replacing the functions that it calls."""

import threading
from collections.abc import Callable
from functools import wraps
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple, Protocol

import pyopencl as cl

from focl.driver import native
from focl.driver.discovery import type_of
from focl.driver.hooks_calls import TRANSFERS, Transfer, launch_shape
from focl.driver.hooks_queue import CommandQueue
from focl.driver.pocl_cpu import name_cpu
from focl.driver.quirks import quirks_of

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
    event: Any

    def times(self) -> tuple[int, ...] | None:
        """Queued, submitted, start and end: None until finished, zeros if they cannot be had."""
        return native.timestamps(self.event, self.event, self.lane.tick)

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
    """Watch PyOpenCL for the rest of this process. Names imported from it earlier are missed."""
    _replace("CommandQueue", CommandQueue)
    _watch("enqueue_nd_range_kernel", _launch_describer(listener), listener)
    for name, describe in TRANSFERS.items():
        # Builds of PyOpenCL for OpenCL 1.2, as on macOS, lack the calls for shared memory.
        if hasattr(cl._cl, name):
            _watch(name, describe, listener)
    _watch_builds(listener)


def _replace(name: str, replacement: object) -> None:
    for module in (cl, cl._cl):
        if hasattr(module, name):
            setattr(module, name, replacement)


def _watch(
    name: str, describe: Callable[..., Launch | Transfer | None], listener: Listener
) -> None:
    enqueue = getattr(cl._cl, name)

    @wraps(enqueue)
    def watched(queue: cl.CommandQueue, *args: Any, **kwargs: Any) -> Any:
        called = perf_counter_ns()
        result = enqueue(queue, *args, **kwargs)
        returned = perf_counter_ns()
        if what := describe(queue, *args, **kwargs):
            how = Enqueued(_lane(queue), threading.get_ident(), called, returned, _event(result))
            listener.enqueued(what, how)
        return result

    _replace(name, watched)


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
        size, local = launch_shape(*args, **kwargs)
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


def _watch_builds(listener: Listener) -> None:
    build = cl.Program.build

    @wraps(build)
    def watched(program: Any, options: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Through `vars`, since a program takes any unknown attribute for the name of a kernel.
        source = vars(program).get("_source")
        for device in vars(program)["_context"].devices if source is not None else ():
            name_cpu(device)
        start = perf_counter()
        result = build(program, options, *args, **kwargs)
        seconds = perf_counter() - start
        if source is not None:
            kernels = program.get_info(cl.program_info.KERNEL_NAMES)
            devices = program.get_info(cl.program_info.DEVICES)
            listener.built(hash((source, str(options), *devices)), kernels, seconds)
        return result

    cl.Program.build = watched  # type: ignore[assignment]
