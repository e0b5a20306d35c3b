"""The running state of an open device: its lock, streams, memory and timings."""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from focl.driver import ecosystem, native
from focl.driver.context import Context, RawEvent, RawQueue
from focl.runtime.memory.pool import Memory
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.staging import Stager
from focl.runtime.queues.fence import Fence, Gate
from focl.runtime.queues.queue import Queue
from focl.runtime.queues.stream import Stream
from focl.runtime.queues.timings import Timings
from focl.runtime.queues.waiting import NEVER

if TYPE_CHECKING:
    from focl.runtime.device import Device

_PRECISE_COMMANDS = 16


class _Current(threading.local):
    """One thread's nest of `with queue:` blocks."""

    def __init__(self, default: Queue) -> None:
        self.queues = [default]
        self.stream = default._stream


class Engine:
    def __init__(self, device: "Device", default: RawQueue | None = None) -> None:
        """Open the device, or join the context of a PyOpenCL queue."""
        self.device = device
        self.info = device.info
        self.context = Context(self.info, default.context if default else None)
        self.lock: AbstractContextManager[object] = threading.RLock()
        self.forked = False
        self.timings = Timings(self.lock)
        self.memory = Memory(self)
        self.stager = Stager(self)
        self.null = Region(Allocation(self, Block(None, 0), 0), 0, 0)
        self.null.make_pointer()
        self.freed = Region(Allocation(self, None, 0), 0, 0)
        self.host_memory = Allocation(self, host := Block(None, 0), 0)
        self.host_hazards = host.hazards
        """The address space, so that non-blocking transfers of one host array keep their order."""
        self.foreign_memory = Allocation(self, Block(None, 0), 0)
        """Stands for every PyOpenCL object that focl cannot tell from the others."""
        self.shared_memory: weakref.WeakValueDictionary[int, Allocation]
        self.shared_memory = weakref.WeakValueDictionary()
        """The allocations that PyOpenCL knows too, by their buffer's handle."""
        self.checks: list[Callable[[], None]] = []
        """Run after every wait and read. They raise what has gone wrong on the device."""
        self.poison = False
        """Whether new arrays are filled with 0xFF bytes, so that reading them unwritten shows."""
        self.precise_commands = 0
        self.streams: list[Stream] = []
        self._queues: weakref.WeakValueDictionary[Stream, Queue] = weakref.WeakValueDictionary()
        self._numbers = itertools.count(1)
        self.host_stream = Stream(self, self.context.errands, "host")
        """Where user events and staged transfers belong. They complete in any order."""
        self.host_stream.out_of_order = True
        self.default_queue = self._queue_of(self._add_stream(default or self.context.queue()))
        self.default_queue._stream.name = "default"
        if default is not None:
            self.default_queue._stream.share()
        self.current: _Current = _Current(self.default_queue)

    def queue(self, name: str | None, *, out_of_order: bool) -> Queue:
        """A new queue. It takes over the stream of a dropped one, whose work may still run."""
        out_of_order = out_of_order and self.info.out_of_order
        with self.lock:
            spare = (
                stream
                for stream in self.streams
                if stream not in self._queues and stream.out_of_order == out_of_order
                if not stream.gates and not stream.shared
            )
            stream = next(spare, None)
            stream = stream or self._add_stream(self.context.queue(out_of_order=out_of_order))
            stream.name = f"queue {next(self._numbers)}" if name is None else str(name)
            for each in self._queues:
                each.fence.close()
            self.expect_handovers()
            return self._queue_of(stream)

    def adopt(self, raw: RawQueue) -> Queue:
        """The queue behind a PyOpenCL queue of this context."""
        with self.lock:
            stream = next((each for each in self.streams if each.raw == raw), None)
            stream = stream or self._add_stream(raw)
            stream.share()
            return self._queue_of(stream)

    def _add_stream(self, raw: RawQueue) -> Stream:
        self.streams.append(Stream(self, raw, f"PyOpenCL queue {len(self.streams)}"))
        return self.streams[-1]

    def _queue_of(self, stream: Stream) -> Queue:
        return self._queues.setdefault(stream, Queue(stream))

    def gate(self, *, by_user: bool) -> Gate:
        return Gate(self.host_stream, native.user_event(self.context.cl.int_ptr), by_user=by_user)

    def fence_of(self, event: RawEvent) -> Fence:
        """A PyOpenCL event, behind which anything may lie."""
        self.host_stream.waiter.expect_anything()
        handle = native.from_pyopencl(event)
        if ecosystem.is_user_event(event):
            return Gate(self.host_stream, handle, by_user=True)
        return Fence(self.host_stream, handle)

    def expect_handovers(self) -> None:
        """Have the next commands close their own fences, so that queues wait for no extra work."""
        self.precise_commands = _PRECISE_COMMANDS

    @property
    def gated(self) -> bool:
        """Whether some command may be waiting for a user event, so that a wait could hang."""
        return any(stream.gated for stream in self.streams)

    def gates(self) -> set[Gate]:
        return {gate for stream in self.streams for gate in stream.gates}

    def sync(self, streams: Sequence[Stream], deadline: float = NEVER) -> None:
        for stream in streams:
            stream.drain(deadline)
        for stream in streams:
            stream.conclude()
