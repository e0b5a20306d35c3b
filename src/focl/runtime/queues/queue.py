"""Queues as users see them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

from focl.driver import context, ecosystem, native
from focl.errors import ArgumentError
from focl.runtime.queues.events import Event, flattened
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.stream import Stream
from focl.runtime.queues.waiting import deadline_after

if TYPE_CHECKING:
    from focl.runtime.device import Device


class Queue:
    """A line of commands. `with queue:` sends this thread's commands for the device here."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    @property
    def device(self) -> "Device":
        return self.stream.engine.device

    @property
    def name(self) -> str:
        return self.stream.name

    @property
    def out_of_order(self) -> bool:
        return self.stream.out_of_order

    @property
    def cl(self) -> context.RawQueue:
        self.stream.share()
        return self.stream.raw

    def __enter__(self) -> Self:
        current = self.stream.engine.current
        current.queues.append(self)
        current.stream = self.stream
        return self

    def __exit__(self, *exception: object) -> None:
        current = self.stream.engine.current
        current.queues.pop()
        current.stream = current.queues[-1].stream

    def record(self) -> Event:
        """An event that is reached when everything submitted here so far has finished."""
        with self.stream.engine.lock:
            return Event(self.stream.mark())

    def wait_for(self, *events: Event | context.RawEvent | Sequence[Event]) -> None:
        """Hold this queue's later commands until the events are reached. The host goes on."""
        self.stream.follow([self._fence_of(event) for event in flattened(events)])

    def _fence_of(self, event: object) -> Fence:
        engine = self.stream.engine
        if isinstance(event, Event) and event.fence.stream.engine is engine:
            return event.fence
        if isinstance(event, context.RawEvent) and ecosystem.context_of(event) == engine.context.cl:
            return engine.fence_of(event)
        raise ArgumentError(
            f"wait_for needs events of {self.device.name}, got {event!r}. "
            "For an event of another device, call event.wait()."
        )

    def barrier(self) -> None:
        """Hold later commands until all earlier ones have finished."""
        with self.stream.engine.lock:
            self.stream.busy = True
            native.barrier(self.stream.handle, ())

    def sync(self, timeout: float | None = None) -> None:
        """Block until everything submitted here has finished."""
        self.stream.drain(deadline_after(timeout))
        self.stream.conclude()

    def __repr__(self) -> str:
        return f"<focl.Queue {self.name!r} on {self.device.name}>"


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
        streams = [queue.stream for queue in self._queues]
        streams[0].engine.sync(streams, deadline_after(timeout))
