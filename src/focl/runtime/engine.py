"""The running state of an open device: its lock, streams, memory and timings."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from focl.driver import ecosystem, native
from focl.driver.context import Context, RawEvent, RawQueue
from focl.runtime.memory.pool import Pool
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.staging import Stager
from focl.runtime.queues.fence import Fence, Gate
from focl.runtime.queues.hazards import WideHazards
from focl.runtime.queues.queue import Queue
from focl.runtime.queues.roster import Roster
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
        self.stream = default.stream


class Engine:
    def __init__(self, device: "Device", default: RawQueue | None = None) -> None:
        """Open the device, or join the context of a PyOpenCL queue."""
        self.device = device
        self.info = device.info
        self.context = Context(self.info, default.context if default else None)
        self.lock: AbstractContextManager[object] = threading.RLock()
        self.forked = False
        self.timings = Timings(self.lock)
        self.pool = Pool(self)
        self.stager = Stager(self)
        self.null = Region(Allocation(self, Block(None, 0), 0), 0, 0)
        self.null.make_pointer()
        self.freed = Region(Allocation(self, None, 0), 0, 0)
        self.host_memory = Allocation(self, host := Block(None, 0), 0)
        self.host_hazards = host.hazards = WideHazards[Fence]()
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
        """How many more commands are to close their own fences."""
        self.host_stream = Stream(self, self.context.errands, "host")
        """Where user events and staged transfers belong. They complete in any order."""
        self.host_stream.out_of_order = self.host_stream.busy = True
        self.queues = Roster(self, default)
        self.current: _Current = _Current(self.queues.default)

    @property
    def streams(self) -> Sequence[Stream]:
        return self.queues.streams

    def gate(self, *, by_user: bool) -> Gate:
        return Gate(self.host_stream, native.user_event(self.context.cl.int_ptr), by_user=by_user)

    def fence_of(self, event: RawEvent) -> Fence:
        """A PyOpenCL event, behind which anything may lie."""
        self.host_stream.waiter.expect_anything()
        ecosystem.flush_queue_of(event)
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
        return any(stream.gates.await_user for stream in self.streams)

    def sync(self, streams: Sequence[Stream], deadline: float = NEVER) -> None:
        for stream in streams:
            stream.drain(deadline)
        for stream in streams:
            stream.conclude()
