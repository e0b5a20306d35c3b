"""A device's memory pool."""

import contextlib
import gc
import logging
from collections import defaultdict, deque
from collections.abc import Hashable

import numpy as np

from focl import background
from focl.errors import ArgumentError, OutOfMemoryError
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.registry import QueueRegistry
from focl.runtime.queues.scheduler import Scheduler
from focl.units import MiB, format_bytes

_log = logging.getLogger("focl.memory")

_ALWAYS_CACHED = 256 * MiB
_MOST_KINDS = 1024
_BLOCKS_TRIED = 8
_ARRAYS_LISTED = 5


def capacity_for(nbytes: int) -> int:
    """Round up to four significant bits, which wastes at most an eighth."""
    dropped = (nbytes >> 4).bit_length()
    return -(-nbytes >> dropped) << dropped


class Memory:
    """`dev.memory`: the bytes that a device's arrays hold, and a cache of those they have held."""

    __slots__ = ("_pool",)

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool

    @property
    def in_use(self) -> int:
        self._pool.take_back()
        return self._pool.in_use

    @property
    def cached(self) -> int:
        self._pool.take_back()
        return self._pool.cached

    @property
    def peak(self) -> int:
        return self._pool.peak

    @property
    def limit(self) -> int | None:
        """The most bytes to take from the device, cached ones included. None allows all it has."""
        return self._pool.limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        if nbytes is not None and not (isinstance(nbytes, int | np.integer) and nbytes >= 0):
            raise ArgumentError(f"A memory limit is a whole number of bytes, got {nbytes!r}.")
        self._pool.limit = None if nbytes is None else int(nbytes)
        if self._pool.room < 0:
            self.trim()

    def trim(self) -> None:
        """Give the cache back to the driver."""
        self._pool.trim()

    def __repr__(self) -> str:
        figures = {"in use": self.in_use, "peak": self.peak, "cached": self.cached}
        return ", ".join(f"{format_bytes(nbytes)} {what}" for what, nbytes in figures.items())


class Pool:
    def __init__(self, scheduler: Scheduler, queues: QueueRegistry) -> None:
        self._scheduler = scheduler
        self._queues = queues
        self.in_use = self.cached = self.scratch = self.peak = 0
        self.limit: int | None = None
        self._lent: set[Block] = set()
        self._spare: defaultdict[Hashable, deque[Block]] = defaultdict(deque)
        # Finalisers run at any moment, even inside this class, so they only leave blocks here.
        self._returned: deque[Block] = deque()

    @property
    def ceiling(self) -> int:
        total = self._scheduler.info.memory
        return total if self.limit is None else min(self.limit, total)

    @property
    def room(self) -> int:
        """Scratch memory does not count: it must never be why an array is refused."""
        return self.ceiling - self.in_use - self.cached

    def allocate(self, queue: CommandQueue, nbytes: int, name: str) -> Region:
        """Memory that `queue` can use without waiting for another."""
        with self._scheduler.lock:
            try:
                capacity = capacity_for(nbytes)
                return self.lend(
                    self.reuse(queue, capacity) or self._create(capacity), nbytes, name
                )
            except OutOfMemoryError:
                self.trim()
        return self._allocate_in_need(nbytes, name)

    def try_scratch(self, nbytes: int) -> Region | None:
        """Memory for focl's own use, outside the user's figures, if there is plenty to spare."""
        with self._scheduler.lock, contextlib.suppress(OutOfMemoryError):
            self._sort_returns()
            if 2 * nbytes <= self.room - self.scratch:
                block = self._create(nbytes)
                self.scratch += nbytes
                return self._region_of(block, nbytes)
        return None

    def take_back(self) -> None:
        """Account for the blocks that have been freed."""
        with self._scheduler.lock:
            self._sort_returns()

    def trim(self) -> None:
        with self._scheduler.lock:
            self._sort_returns()
            self._spare.clear()
            self.cached = 0

    def reuse(self, queue: CommandQueue, kind: Hashable) -> Block | None:
        """A cached block that `queue` can use without waiting for another. Needs the lock."""
        if self._returned:
            self._sort_returns()
        if spare := self._spare.get(kind):
            for _ in range(min(len(spare), _BLOCKS_TRIED)):
                if _hand_over(spare[-1], queue):
                    self.cached -= spare[-1].capacity
                    return spare.pop()
                spare.rotate()
        if self.cached > max(self.peak, _ALWAYS_CACHED) or len(self._spare) > _MOST_KINDS:
            self.trim()
        return None

    def _allocate_in_need(self, nbytes: int, name: str) -> Region:
        """Try ever slower ways to make room, and do without the rounding if that helps."""
        for make_room in (self._finish_work, gc.collect):
            make_room()
            with self._scheduler.lock:
                self.trim()
                for capacity in (capacity_for(nbytes), nbytes):
                    with contextlib.suppress(OutOfMemoryError):
                        return self.lend(self._create(capacity), nbytes, name)
        with self._scheduler.lock:
            raise OutOfMemoryError(self._explain(nbytes, name))

    def _finish_work(self) -> None:
        """The driver frees a buffer only after the commands that use it."""
        background.comparisons.wait()  # Their scratch memory comes back.
        for queue in self._queues.all():
            if not any(fault.by_user and not fault.decided for fault in queue.fence.faults):
                queue.drain()

    def _create(self, capacity: int) -> Block:
        if capacity > self.room:
            raise OutOfMemoryError
        _log.debug("allocating %d bytes on %s", capacity, self._scheduler.info.name)
        return Block(self._scheduler.driver.allocate(capacity) if capacity else None, capacity)

    def lend(self, block: Block, nbytes: int, name: str) -> Region:
        """The block comes back when the region's allocation is released. Needs the lock."""
        block.name = name
        self.in_use += block.capacity
        self._lent.add(block)
        if self.in_use > self.peak:
            self.peak = self.in_use
        region = self._region_of(block, nbytes)
        for observer in self._scheduler.timings.observers:
            observer.memory(self.in_use)
        return region

    def _region_of(self, block: Block, nbytes: int) -> Region:
        allocation = Allocation(self._scheduler, block, nbytes, self._returned.append)
        region = Region(allocation, 0, nbytes, block.pointer)
        region.aligned = True
        # A write of the last array that covers this one covers its accesses as well.
        for start, stop, writes, fence in block.hazards.accesses:
            if writes and start == 0 and stop >= nbytes:
                region.read_at = region.written_at = fence
        return region

    def _sort_returns(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            if block not in self._lent:
                self.scratch -= block.capacity
                continue
            self.in_use -= block.capacity
            self._lent.remove(block)
            if block.reusable:
                self.cached += block.capacity
                self._spare[block.kind].append(block)
            for observer in self._scheduler.timings.observers:
                observer.memory(self.in_use)

    def _explain(self, nbytes: int, name: str) -> str:
        info = self._scheduler.info
        message = (
            f"Cannot allocate {_amount(nbytes)} for {name} on {info.name}: "
            f"{_amount(self.in_use)} are in use, and the limit is {_amount(self.ceiling)}."
        )
        if nbytes > info.max_allocation:
            message += f" One array may have {_amount(info.max_allocation)}."
        if largest := sorted(self._lent, key=lambda block: -block.capacity)[:_ARRAYS_LISTED]:
            listed = ", ".join(f"{each.name} {format_bytes(each.capacity)}" for each in largest)
            message += f" The largest arrays: {listed}."
        return f"{message} Free some arrays, or work in smaller parts."


def _hand_over(block: Block, queue: CommandQueue) -> bool:
    """Forget other queues' use of a block, unless `queue` would have to wait for it."""
    own = []
    for access in block.hazards.accesses:
        fence = access[-1]
        is_spoilt = fence.faults and any(fault.error for fault in fence.faults)
        if fence.queue is queue and not (queue.out_of_order or is_spoilt):
            own.append(access)
        elif not fence.is_reached():
            return False
    block.hazards.accesses = own
    return True


def _amount(nbytes: int) -> str:
    return f"{format_bytes(nbytes)} ({nbytes} bytes)"
