"""The hooks of everything that a program enqueues.

Each lets its queue settle what it owes, and afterwards marks it busy. That has to come afterwards,
or another thread could find the queue idle in between.
"""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from focl.driver import patching
from focl.driver.context import RawQueue, another_handle, is_pinned
from focl.driver.hooks import calls, memory
from focl.driver.hooks.memory import HostTransfer
from focl.intercept import transfers
from focl.intercept.kernels import kernel_of
from focl.intercept.memory import expose
from focl.intercept.queues import ForeignQueue, timing_queues
from focl.intercept.session import give_way, giving_way, session_of
from focl.intercept.summary import tally

_MAPS = ("enqueue_map_buffer", "enqueue_map_image")
_OTHERS = ("enqueue_migrate_mem_objects", "enqueue_copy_buffer_p2p_amd")


class _Unwatched:
    """Stands for a queue whose context focl leaves alone, or for what is no queue at all."""

    owes = busy = False


def _introduce(raw: Any) -> Any:
    if not isinstance(raw, RawQueue):
        return _Unwatched()
    session = session_of(raw.context)
    queue = session.context.queue_for(raw) if session.context else _Unwatched()
    vars(raw).update(_focl_queue=queue, _focl_session=session)
    return queue


def _launch(enqueue: Any) -> Any:
    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: Any = False,
        allow_empty_ndrange: Any = False,
    ) -> Any:
        try:
            own, known = queue._focl_queue, kernel._focl_kernel
        except AttributeError:
            own, known = getattr(queue, "_focl_queue", None) or _introduce(queue), kernel_of(kernel)
        if own.owes:
            own.scheduler.settle(own)
        try:
            if known.passes > 0:
                known.passes -= 1
                return enqueue(
                    queue, kernel, global_work_size, local_work_size, global_work_offset, wait_for,
                    g_times_l, allow_empty_ndrange,
                )  # fmt: skip
            request = calls.LaunchRequest(
                queue, kernel, global_work_size, local_work_size, global_work_offset, wait_for,
                g_times_l, allow_empty_ndrange,
            )  # fmt: skip
            return known.launch(own, request, enqueue)
        except memory.SHORTAGES as error:
            if not give_way(error):
                raise
        finally:
            own.busy = True
        return enqueue_nd_range_kernel(
            queue, kernel, global_work_size, local_work_size, global_work_offset, wait_for,
            g_times_l, allow_empty_ndrange,
        )  # fmt: skip

    return enqueue_nd_range_kernel


def _command(enqueue: Any) -> Any:
    enqueue = giving_way(enqueue)

    def command(queue: Any, *arguments: Any, **named: Any) -> Any:
        own = getattr(queue, "_focl_queue", None) or _introduce(queue)
        if own.owes:
            own.scheduler.settle(own)
        try:
            return enqueue(queue, *arguments, **named)
        finally:
            own.busy = True

    return command


def _map(enqueue: Any) -> Any:
    def mapping(queue: Any, *arguments: Any, **named: Any) -> Any:
        for each in (*arguments[:1], *named.values()):
            expose(each)
        return enqueue(queue, *arguments, **named)

    return _command(mapping)


def _host_transfer(
    describe: Callable[..., HostTransfer | None], host_place: int, uploading: bool, enqueue: Any
) -> Any:
    def transfer(queue: Any, *arguments: Any, **named: Any) -> Any:
        own = getattr(queue, "_focl_queue", None)
        if (
            not isinstance(own, ForeignQueue)
            or not (stager := own.scheduler.transfers.stager).enabled
        ):
            return enqueue(queue, *arguments, **named)
        host = arguments[host_place] if len(arguments) > host_place else None
        if (nbytes := getattr(host, "nbytes", 0)) < stager.smallest:
            return enqueue(queue, *arguments, **named)
        try:
            wanted = describe(*arguments, **named)
        except memory.UNUSUAL:
            wanted = None
        if not wanted or not isinstance(wanted.wait_for, list | tuple | None):
            tally.left_alone(
                "some large transfers", "they do not block, or their memory is special"
            )
            return enqueue(queue, *arguments, **named)
        if event := transfers.staged(own, wanted, uploading, partial(enqueue, queue, arguments[0])):
            return event
        started = perf_counter()
        event = enqueue(queue, *arguments, **named)
        if not is_pinned(host):
            tally.unstaged(uploading, nbytes / (perf_counter() - started))
        return event

    return _command(transfer)


def _user_event(initialise: Any) -> Any:
    def init(event: Any, context: Any) -> None:
        initialise(event, context)
        session = vars(event)["_focl_session"] = session_of(context)
        if session.context:
            session.context.add_user_event(event)

    return init


def _programs_queue(answer: Any) -> Any:
    """The event of a launch that focl has timed on a queue of its own names the program's."""
    own = isinstance(answer, RawQueue) and timing_queues.get(answer.int_ptr)
    return another_handle(own.raw) if own else answer


ENQUEUES: dict[str, patching.Hook] = {
    **dict.fromkeys((*calls.TRANSFERS, *_OTHERS), _command),
    **dict.fromkeys(_MAPS, _map),
    "enqueue_nd_range_kernel": _launch,
    "_enqueue_write_buffer": partial(_host_transfer, memory.buffer_transfer, 1, True),
    "_enqueue_read_buffer": partial(_host_transfer, memory.buffer_transfer, 1, False),
    "_enqueue_write_image": partial(_host_transfer, memory.image_transfer, 3, True),
    "_enqueue_read_image": partial(_host_transfer, memory.image_transfer, 3, False),
}
HOOKS: dict[str, patching.Hook] = {
    **ENQUEUES,
    "UserEvent.__init__": _user_event,
    "Event.get_info": lambda ask: lambda event, *a, **k: _programs_queue(ask(event, *a, **k)),
    "Event.command_queue": lambda own: property(lambda event: _programs_queue(own.fget(event))),
}
