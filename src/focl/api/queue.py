"""Queues as users see them."""

import functools
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

from focl.api.events import Event, flattened
from focl.driver import context, ecosystem, native
from focl.errors import ArgumentError
from focl.runtime.context import DeviceContext
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.fence import NO_FAULTS, Fence
from focl.runtime.queues.registry import Lease
from focl.runtime.queues.scheduler import deadline_after


class Queue:
    """A line of commands. `with queue:` sends the block's commands for the device here."""

    def __init__(self, lease: Lease, device: Any) -> None:
        self.device = device
        self._context: DeviceContext = device.context
        self._lease = lease
        self._queue = lease.queue
        lease.holder = weakref.ref(self)

    @property
    def name(self) -> str:
        return self._queue.name

    @property
    def out_of_order(self) -> bool:
        return self._queue.out_of_order

    @functools.cached_property
    def cl(self) -> context.RawQueue:
        return self._context.shared.export_queue(self._queue)

    def __enter__(self) -> Self:
        self._context.current.enter(self._queue, self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._context.current.exit(self._queue)

    def record(self) -> Event:
        """An event that is reached when everything submitted here so far has finished."""
        queue = self._with_stand_in()
        with self._context.lock:
            queue.inherit(NO_FAULTS)
            return Event(queue, queue.mark())

    def wait_for(self, *events: Event | context.RawEvent | Sequence[Event]) -> None:
        """Hold this queue's later commands until the events are reached. The host goes on."""
        fences = [self._fence_of(event) for event in flattened(events)]
        self._queue.follow(fences)
        if stand_in := self._stand_in():
            stand_in.follow(fences)

    def _fence_of(self, event: object) -> Fence:
        own = self._context
        if isinstance(event, Event) and event._queue.scheduler is own:
            return event._fence
        if isinstance(event, context.RawEvent) and ecosystem.context_of(event) == own.driver.cl:
            return own.shared.fence_of(event)
        raise ArgumentError(
            f"wait_for needs events of {own.info.name}, got {event!r}. "
            "For an event of another device, call event.wait()."
        )

    def barrier(self) -> None:
        """Hold later commands until all earlier ones have finished."""
        with self._context.lock:
            self._queue.busy = True
            native.barrier(self._queue.handle, ())

    def sync(self, timeout: float | None = None) -> None:
        """Block until everything submitted here has finished."""
        queue = self._with_stand_in()
        queue.drain(deadline_after(timeout))
        queue.conclude()

    def _stand_in(self) -> CommandQueue | None:
        return self._context.current.stand_in_for(self._queue, self.device.default_queue)

    def _with_stand_in(self) -> CommandQueue:
        """The command queue, after what the caller may take to have been submitted to it."""
        if (stand_in := self._stand_in()) and not self._context.gated:
            self._queue.follow([stand_in.fence])
        return self._queue

    def __repr__(self) -> str:
        return f"<focl.Queue {self.name!r} on {self._context.info.name}>"


class QueuePool(Sequence[Queue]):
    """Queues that take turns: `with pool.next():`."""

    def __init__(self, queues: Sequence[Queue]) -> None:
        self._queues = queues
        self._turns: Iterator[Queue] = itertools.cycle(queues)

    def next(self) -> Queue:
        return next(self._turns)

    def __getitem__(self, index: int) -> Queue:  # type: ignore[override]
        return self._queues[index]

    def __len__(self) -> int:
        return len(self._queues)

    def sync(self, timeout: float | None = None) -> None:
        queues = [queue._with_stand_in() for queue in self._queues]
        self._queues[0]._context.sync(queues, deadline_after(timeout))
