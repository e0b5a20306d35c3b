"""A driver's queue as the host sees it: how far behind it is, and how to wait for it."""

import os
import weakref
from collections.abc import Collection
from time import perf_counter
from typing import Protocol

from focl.driver import context, native, steps
from focl.driver.native import EventHandle
from focl.driver.polling import NEVER
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.host_buffers import PendingHostBuffers
from focl.runtime.queues.scheduler import Scheduler
from focl.units import KiB

# The host runs at most twice this many commands ahead: drivers would queue them without bound.
WINDOW = 1024
# The queue may be waiting for something that only the throttled thread can provide.
_LONGEST_THROTTLE = 1.0
_WORTH_A_SWITCH = 16


class Gathered(Protocol):
    """Launches that wait on the host, to be sent as one."""

    def send(self) -> None: ...


class _BehindBatch:
    """A queue's `handle` while it has a batch open. Otherwise its own attribute hides this."""

    def __get__(self, queue: "DriverQueue", owner: object = None) -> int:
        with queue.scheduler.lock:
            if queue.gathered:
                queue.gathered.send()
            return queue.current_handle


class DriverQueue:
    """Commands go to `handle`, which is `raw` or its twin.

    On a GPU, a queue that can time commands adds microseconds to each transfer and event. So while
    nobody wants times, a twin that cannot stands in for it.
    """

    handle: int = _BehindBatch()  # type: ignore[assignment]

    def __init__(
        self, scheduler: Scheduler, raw: context.RawQueue, twin: context.RawQueue | None = None
    ) -> None:
        self.scheduler = scheduler
        self.raw = raw
        self.timed = context.has_timestamps(raw)
        self.out_of_order = context.is_out_of_order(raw)
        self._twin = twin
        self.handle = self.current_handle = (twin or raw).int_ptr
        self.gathered: Gathered | None = None
        self.interruptions = 0
        """How many commands and waits there have been, apart from repeated launches."""
        self._twin_is_idle = False
        self._untimed_commands = 0
        self.busy: object = False
        """False only when every command is known to have finished."""
        self.shared = False
        """PyOpenCL may enqueue here unseen, so the queue always counts as busy."""
        self.fence = Fence(self)
        """The open fence, which commands join unless they get one of their own."""
        self.backlog = 0
        """Commands, and KiB of their data, since the last checkpoint."""
        self._checkpoint: EventHandle | None = None
        self.undated: list[object] = []
        """Host memory of commands that have no event. It stays until the next checkpoint."""
        self.key = object()
        memory = (self.undated, scheduler.host_buffers, self.key)
        weakref.finalize(self, _wait_out, {raw, twin or raw}, *memory, os.getpid()).atexit = False

    def gather_in(self, batch: Gathered) -> None:
        self.send_batch()
        self.gathered, self.busy = batch, True
        del self.handle

    def send_batch(self) -> None:
        if self.gathered:
            self.gathered.send()

    def stop_gathering(self) -> None:
        self.handle, self.gathered = self.current_handle, None

    def close_fence(self) -> None:
        fence = self.fence
        if self.busy:
            fence.event = native.marker(self.handle)
        self.fence = Fence(self, None, fence.faults)

    def mark(self) -> Fence:
        """A fence with an event, after everything submitted so far."""
        fence, self.busy = self.fence, True
        self.close_fence()
        return fence

    def use_timed_queue(self) -> None:
        self._untimed_commands = 0
        if self._twin and not self._twin_is_idle:
            self._switch_to(self.raw)

    def _consider_twin(self) -> None:
        """After a command that nobody timed."""
        self._untimed_commands += 1
        if self._untimed_commands > _WORTH_A_SWITCH:
            self._use_twin()

    def _use_twin(self) -> None:
        if self._twin and not (self.shared or self.scheduler.timings.observers):
            self._switch_to(self._twin)

    def _switch_to(self, queue: context.RawQueue) -> None:
        handle = queue.int_ptr
        if self.busy:
            native.barrier(handle, [native.marker(self.current_handle)])
        self.current_handle, self._twin_is_idle = handle, queue is self.raw
        if not self.gathered:
            self.handle = handle

    def share(self) -> None:
        with self.scheduler.lock:
            self.send_batch()
            self.use_timed_queue()
            self.shared = self.busy = True
            for witness in self.scheduler.timings.witnesses:
                witness.shared()

    def keep(self, snapshot: bytes) -> None:
        """Keep host memory alive for a command that has no event."""
        self.undated.append(snapshot)
        self.backlog += len(snapshot) // KiB

    def throttle(self) -> None:
        """Wait until the device is less than two windows behind. Call without the lock."""
        if self.backlog < WINDOW:
            return
        scheduler = self.scheduler
        with scheduler.lock:
            previous, self._checkpoint = self._checkpoint, native.marker(self.handle)
            self.backlog = 0
            if self.undated:
                scheduler.host_buffers.keep(self.key, self._checkpoint, self.undated.copy())
                self.undated.clear()
            scheduler.host_buffers.release_finished()
        if previous is not None and not scheduler.gated:
            scheduler.linger(previous, perf_counter() + _LONGEST_THROTTLE)

    def make_room_for(self, host: object) -> None:
        """Wait until the device holds little enough host memory. Call without the lock."""
        scheduler = self.scheduler
        deadline = perf_counter() + _LONGEST_THROTTLE if self.shared else NEVER
        while not scheduler.gated:
            with scheduler.lock:
                oldest = scheduler.host_buffers.obstacle_to(host)
            if oldest is None or not scheduler.linger(oldest, deadline):
                return

    def wait_for_fence(self, fence: Fence, deadline: float) -> None:
        with self.scheduler.lock:
            event = fence.close()
        if event is not None:
            self.scheduler.wait(event, deadline)

    def drain(self, deadline: float = NEVER, last: steps.Read | None = None) -> None:
        """Wait for every command submitted so far, and for `last` after them."""
        scheduler = self.scheduler
        with scheduler.lock:
            if not self.busy and last is None:
                return
            self.interruptions += 1
            # Any command that another thread submits meanwhile replaces the token.
            token = self.busy = object()
            if last is None:
                event = native.marker(self.handle)
            else:
                self.undated.append(last.host)
                event = steps.run_with_event(last, self.handle, "A read")
                native.flush(self.handle)
        scheduler.wait(event, deadline)
        with scheduler.lock:
            if self.busy is token:
                self.busy = self.shared
                self.backlog = 0
                self.undated.clear()
                scheduler.host_buffers.release(self.key)
                if self._twin_is_idle:
                    self._use_twin()
            elif last is not None:
                self.undated[:] = [each for each in self.undated if each is not last.host]


def _wait_out(
    queues: Collection[context.RawQueue],
    undated: Collection[object],
    dated: PendingHostBuffers,
    key: object,
    process: int,
) -> None:
    """For a queue that is being dropped with its device."""
    if (undated or key in dated.by_queue) and os.getpid() == process:
        for queue in queues:
            native.lib.clFinish(queue.int_ptr)
