"""A device's command queues. They outlive the queues that users drop, whose work may still run."""

import itertools
import weakref
from collections import deque

from focl.driver import context, native
from focl.driver.context import RawQueue
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.scheduler import Scheduler

_SPARES_TRIED = 4
_LOAN = "_focl_loan"


class Lease:
    """Whoever can reach a command queue holds its lease. With the last of them, the queue is free.

    Users' PyOpenCL objects hold it through a `Loan`.
    """

    __slots__ = ("__weakref__", "holder", "queue")

    def __init__(self, queue: CommandQueue) -> None:
        self.queue = queue
        self.holder: weakref.ref[object] | None = None
        """The `focl.Queue`, if there is one."""


class Loan:
    """Lives as long as PyOpenCL can enqueue on a command queue."""

    __slots__ = ("__weakref__", "lease")

    def __init__(self, lease: Lease) -> None:
        self.lease = lease


class QueueRegistry:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._by_handle: dict[int, CommandQueue] = {}
        self._leases: dict[CommandQueue, weakref.ref[Lease]] = {}
        self._loans: weakref.WeakValueDictionary[CommandQueue, Loan] = weakref.WeakValueDictionary()
        # Finalisers run at any moment, so they only leave queues in these.
        self._spare: dict[bool, deque[CommandQueue]] = {False: deque(), True: deque()}
        self._left: deque[CommandQueue] = deque()
        self._own: set[CommandQueue] = set()
        self._endings: deque[tuple[CommandQueue, native.EventHandle]] = deque()
        self._numbers, self._adoptions = itertools.count(1), itertools.count(1)

    def all(self) -> list[CommandQueue]:
        return list(self._by_handle.values())

    def create(self, name: str | None, *, out_of_order: bool = False) -> Lease:
        scheduler = self._scheduler
        out_of_order = out_of_order and scheduler.info.out_of_order
        with scheduler.lock:
            queue = self._reuse(self._spare[out_of_order]) or self._new(out_of_order)
            queue.name = f"queue {next(self._numbers)}" if name is None else str(name)
            return self.lease(queue)

    def find(self, raw: RawQueue) -> CommandQueue:
        """The queue behind a PyOpenCL queue of this context."""
        with self._scheduler.lock:
            if (queue := self._by_handle.get(raw.int_ptr)) is None:
                self._let_go()
                name = f"PyOpenCL queue {next(self._adoptions)}"
                queue = CommandQueue(self._scheduler, context.another_handle(raw), name)
                self._by_handle[raw.int_ptr] = queue
            return queue

    def lend(self, queue: CommandQueue, raw: RawQueue) -> None:
        """Assume that PyOpenCL enqueues on `queue` for as long as `raw` lives."""
        with self._scheduler.lock:
            queue.share()
            vars(raw)[_LOAN] = self._loans.setdefault(queue, Loan(self.lease(queue)))

    def is_lent(self, queue: CommandQueue) -> bool:
        return queue in self._loans

    def lease(self, queue: CommandQueue) -> Lease:
        if (lease := self._lease_of(queue)) is None:
            lease = Lease(queue)
            free = self._spare[queue.out_of_order] if queue in self._own else self._left
            self._leases[queue] = weakref.ref(lease, lambda _: free.append(queue))
        return lease

    def _lease_of(self, queue: CommandQueue) -> Lease | None:
        return self._leases[queue]() if queue in self._leases else None

    def _reuse(self, spare: deque[CommandQueue]) -> CommandQueue | None:
        for _ in range(min(len(spare), _SPARES_TRIED)):
            queue = spare.popleft()
            if any(fault.is_live for fault in queue.fence.faults):
                spare.append(queue)
            elif self._lease_of(queue) is None:
                queue.shared = False
                queue.dormant.clear()
                queue.doubtful_reads.clear()
                queue.inherit(frozenset())
                return queue
        return None

    def _new(self, out_of_order: bool) -> CommandQueue:
        driver = self._scheduler.driver
        raw = driver.queue(out_of_order=out_of_order)
        twin = driver.queue(timed=False) if driver.info.discrete and not out_of_order else None
        queue = self._by_handle[raw.int_ptr] = CommandQueue(self._scheduler, raw, twin=twin)
        self._own.add(queue)
        return queue

    def _let_go(self) -> None:
        """Forget the PyOpenCL queues that users have dropped, once their work has ended."""
        while self._left:
            queue = self._left.popleft()
            self._endings.append((queue, queue.mark().event))
        while self._endings and not native.is_pending(self._endings[0][1]):
            queue, _ = self._endings.popleft()
            is_last = all(queue is not other for other, _ in self._endings)
            if is_last and self._lease_of(queue) is None and queue not in self._left:
                del self._by_handle[queue.raw.int_ptr], self._leases[queue]
