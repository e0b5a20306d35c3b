"""A device's memory pool."""

import contextlib
import logging
import operator
from collections import defaultdict, deque
from typing import TYPE_CHECKING

from focl.errors import ArgumentError, OutOfMemoryError
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.queues.stream import Stream
from focl.units import MiB, format_bytes

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

_log = logging.getLogger("focl.memory")

_ALWAYS_CACHED = 256 * MiB
_BLOCKS_TRIED = 8
_ARRAYS_LISTED = 5


def capacity_for(nbytes: int) -> int:
    """Round up to four significant bits, which wastes at most an eighth."""
    dropped = max(nbytes.bit_length() - 4, 0)
    return -(-nbytes >> dropped) << dropped


class Memory:
    """`dev.memory`: the bytes that a device's arrays hold, and a cache of those they have held."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._in_use = self._cached = self._scratch = self._peak = 0
        self._limit: int | None = None
        self._lent: set[Block] = set()
        self._spare: defaultdict[int, deque[Block]] = defaultdict(deque)
        # Finalisers run at any moment, even inside this class, so they only leave blocks here.
        self._returned: deque[Block] = deque()

    @property
    def in_use(self) -> int:
        with self._engine.lock:
            self._take_back()
            return self._in_use

    @property
    def cached(self) -> int:
        with self._engine.lock:
            self._take_back()
            return self._cached

    @property
    def peak(self) -> int:
        return self._peak

    @property
    def limit(self) -> int | None:
        """The most bytes to take from the device, cached ones included. None allows all it has."""
        return self._limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        if nbytes is not None and not (hasattr(nbytes, "__index__") and nbytes >= 0):
            raise ArgumentError(f"A memory limit is a whole number of bytes, got {nbytes!r}.")
        self._limit = None if nbytes is None else operator.index(nbytes)
        if self._room() < 0:
            self.trim()

    def trim(self) -> None:
        """Give the cache back to the driver."""
        with self._engine.lock:
            self._take_back()
            self._spare.clear()
            self._cached = 0

    def __repr__(self) -> str:
        figures = {"in use": self.in_use, "peak": self.peak, "cached": self.cached}
        return ", ".join(f"{format_bytes(nbytes)} {what}" for what, nbytes in figures.items())

    def _allocate(self, nbytes: int, name: str) -> Region:
        with self._engine.lock:
            try:
                return self._lend(self._obtain(nbytes), nbytes, name)
            except OutOfMemoryError:
                self.trim()
        # The driver frees a buffer only after the commands that use it.
        for stream in self._engine.streams:
            if not stream.gated:
                stream.drain()
        with self._engine.lock:
            for capacity in (capacity_for(nbytes), nbytes):
                with contextlib.suppress(OutOfMemoryError):
                    return self._lend(self._create(capacity), nbytes, name)
            raise OutOfMemoryError(self._explain(nbytes, name))

    def _try_scratch(self, nbytes: int) -> Region | None:
        """Memory for focl's own use, outside the user's figures, if there is plenty to spare."""
        with self._engine.lock, contextlib.suppress(OutOfMemoryError):
            self._take_back()
            if 2 * nbytes <= self._room():
                block = self._create(nbytes)
                self._scratch += nbytes
                return self._region_of(block, nbytes)
        return None

    def _obtain(self, nbytes: int) -> Block:
        self._take_back()
        capacity = capacity_for(nbytes)
        if spare := self._spare.get(capacity):
            stream = self._engine.current.stream
            for _ in range(min(len(spare), _BLOCKS_TRIED)):
                if _is_free_for(spare[-1], stream):
                    self._cached -= capacity
                    return spare.pop()
                spare.rotate()
        if self._cached > max(self._peak, _ALWAYS_CACHED):
            self.trim()
        return self._create(capacity)

    def _create(self, capacity: int) -> Block:
        if capacity > self._room():
            raise OutOfMemoryError
        _log.debug("allocating %d bytes on %s", capacity, self._engine.info.name)
        return Block(self._engine.context.allocate(capacity) if capacity else None, capacity)

    def _room(self) -> int:
        return self._ceiling() - self._in_use - self._cached - self._scratch

    def _ceiling(self) -> int:
        total = self._engine.info.memory
        return total if self._limit is None else min(self._limit, total)

    def _lend(self, block: Block, nbytes: int, name: str) -> Region:
        block.name = name
        self._lent.add(block)
        self._account(block.capacity)
        return self._region_of(block, nbytes)

    def _region_of(self, block: Block, nbytes: int) -> Region:
        allocation = Allocation(self._engine, block, nbytes, self._returned.append)
        region = Region(allocation, 0, nbytes, block.pointer)
        region.aligned = True
        # A write of the last array that covers this one covers its accesses as well.
        for start, stop, writes, fence in block.hazards.accesses:
            if writes and start == 0 and stop >= nbytes:
                region.read_at = region.written_at = fence
        return region

    def _take_back(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            if block not in self._lent:
                self._scratch -= block.capacity
                continue
            self._lent.remove(block)
            self._account(-block.capacity)
            if block.reusable:
                self._spare[block.capacity].append(block)
                self._cached += block.capacity

    def _account(self, change: int) -> None:
        self._in_use += change
        if self._in_use > self._peak:
            self._peak = self._in_use
        for observer in self._engine.timings.observers:
            observer.memory(self._in_use)

    def _explain(self, nbytes: int, name: str) -> str:
        info = self._engine.info
        message = (
            f"Cannot allocate {_amount(nbytes)} for {name} on {info.name}: "
            f"{_amount(self._in_use)} are in use, and the limit is {_amount(self._ceiling())}."
        )
        if nbytes > info.max_allocation:
            message += f" One array may have {_amount(info.max_allocation)}."
        if largest := sorted(self._lent, key=lambda block: -block.capacity)[:_ARRAYS_LISTED]:
            listed = ", ".join(f"{each.name} {format_bytes(each.capacity)}" for each in largest)
            message += f" The largest arrays: {listed}."
        return f"{message} Free some arrays, or work in smaller parts."


def _is_free_for(block: Block, stream: Stream) -> bool:
    """Whether work on `stream` could use the block without waiting for another queue."""
    for _, _, _, fence in block.hazards.accesses:
        if (fence.stream is not stream or stream.out_of_order) and not fence.is_reached():
            return False
    return True


def _amount(nbytes: int) -> str:
    return f"{format_bytes(nbytes)} ({nbytes} bytes)"
