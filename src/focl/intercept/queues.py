"""A PyOpenCL program's own contexts and queues, as the runtime sees them.

The program orders its commands itself, and nothing here adds to that order. The one exception is
memory that the pool hands out again while commands may still use it: see `ForeignContext.reuse`.
"""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from focl.driver import context, discovery, native
from focl.driver.context import RawContext, RawEvent, RawQueue
from focl.driver.steps import Step
from focl.errors import Error
from focl.profiling.records import Command
from focl.runtime.context import DeviceContext
from focl.runtime.memory.region import Block
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.submission import Accesses
from focl.runtime.queues.timings import Reader

timing_queues: weakref.WeakValueDictionary[int, "ForeignQueue"] = weakref.WeakValueDictionary()
"""The program's queue for the handle of each that focl times launches on."""


class ForeignContext(DeviceContext):
    def __init__(self, raw: RawContext) -> None:
        super().__init__(discovery.describe(raw.devices[0]), RawContext.from_int_ptr(raw.int_ptr))
        self.foreign_queues: tuple[ForeignQueue, ...] = ()
        self._user_events: list[native.EventHandle] = []
        self._borrower: ForeignQueue | None = None
        """The queue whose unfinished commands may use memory that has been handed out again."""
        self._debt: Fence | None = None
        """The end of such commands, which every other queue has to wait for."""

    @property
    def gated(self) -> bool:
        if self._user_events:
            with self.lock:
                self._user_events = [*filter(native.is_pending, self._user_events)]
        return bool(self._user_events)

    def add_user_event(self, event: RawEvent) -> None:
        with self.lock:
            self._close_debt()  # No queue must wait for a command behind the event.
            self._user_events = [*filter(native.is_pending, self._user_events)]
            self._user_events.append(native.from_pyopencl(event))

    def queue_for(self, raw: RawQueue) -> "ForeignQueue":
        with self.lock:
            handle = raw.int_ptr
            found = next((each for each in self.foreign_queues if each.handle == handle), None)
            if found is None:
                found = ForeignQueue(self, raw)
                kept = (each for each in self.foreign_queues if each.users or not each.is_idle())
                self.foreign_queues = (*kept, found)
            found.users.add(user := _User())
            vars(raw)["_focl_user"] = user
            return found

    def reuse(self, kind: Hashable, *, is_urgent: bool) -> Block | None:
        """A cached block, which the host may write at once if it `is_urgent`. Needs the lock.

        Which queue will use it is not known. While only one is at work, it is taken to be that one,
        so the block need not be idle. Any other queue then waits once, before its next command.
        """
        busy = [each for each in self.foreign_queues if each.busy]
        if len(busy) > 1:
            busy = [each for each in busy if not each.is_idle()]
        queue = busy[0] if len(busy) == 1 and not is_urgent else None
        block = self.pool.reuse(queue or self.host_queue, kind)
        if block and block.hazards.accesses and queue is not self._borrower:
            self._close_debt()
            self._borrower = queue
            for each in self.foreign_queues:
                each.owes |= each is not queue
        return block

    def settle(self, queue: "ForeignQueue") -> None:
        with self.lock, contextlib.suppress(Error):
            queue.owes = False
            if self._borrower is not queue:
                self._close_debt()
            if self._debt and self._debt.queue is not queue:
                queue.follow([self._debt])

    def _close_debt(self) -> None:
        if borrower := self._borrower:
            self._debt, self._borrower = borrower.fence, None
            self._debt.close()


class _User:
    """Lives as long as one of the program's objects for a queue."""


class ForeignQueue(CommandQueue):
    """The hooks `settle` it before a command if it `owes`, and set `busy` afterwards."""

    scheduler: ForeignContext

    def __init__(self, scheduler: ForeignContext, raw: RawQueue) -> None:
        super().__init__(scheduler, context.another_handle(raw), f"PyOpenCL queue {raw.int_ptr}")
        self.has_timestamps, self.timed = self.timed, True
        self.shared = self.owes = True
        self.takes_parts = False
        self.users: weakref.WeakSet[_User] = weakref.WeakSet()
        self.turn = threading.RLock()
        """Held from before a launch until its event has been taken from `launched`."""
        self.launched: native.EventHandle | None = None
        self._probe: native.EventHandle | None = None
        self._probed: object = None

    def is_idle(self) -> bool:
        """It may take a second call to find out. Needs the lock."""
        if self.busy and self.busy is not self._probed and not self.scheduler.gated:
            self._probed = self.busy = object()  # A later command replaces the token.
            self._probe = native.marker(self.handle)
        if self.busy and self._probe and not native.is_pending(self._probe):
            self.busy = self.busy is not self._probed and self.busy
        return not self.busy

    def conflicts(self, accesses: Accesses) -> set[Fence]:
        return set()

    def record(self, accesses: Accesses, fence: Fence, conflicts: Collection[Fence]) -> None:
        pass

    def throttle(self) -> None:
        self.backlog = 0

    def submit(
        self,
        command: Command,
        accesses: Accesses,
        steps: Sequence[Step],
        arguments: Sequence[object] = (),
        reader: Reader | None = None,
        *,
        needs_event: bool = False,
    ) -> Fence:
        is_programs = command.kind == "kernel" and bool(command.name)
        with self.scheduler.lock:
            if self.out_of_order:  # Only debug mode comes here.
                native.barrier(self.handle, ())
            try:
                fence = super().submit(
                    command,
                    accesses,
                    steps,
                    arguments,
                    reader,
                    needs_event=needs_event or is_programs,
                )
                if is_programs:
                    self.launched = fence.event
            finally:
                self._return()
            return fence

    def timed_launch(self, launch: Callable[[RawQueue], Any]) -> Any:
        with self.scheduler.lock:
            self.use_timed_queue()
            try:
                return launch(self.raw if self.has_timestamps else self._timing_queue)
            finally:
                self._return()

    def use_timed_queue(self) -> None:
        """Turning timestamps on for the program's own queue would slow each of its commands."""
        if not self.has_timestamps:
            self._move_to(self._timing_queue)

    def _return(self) -> None:
        if self.handle != self.raw.int_ptr:
            self._move_to(self.raw)

    def _move_to(self, queue: RawQueue) -> None:
        native.barrier(queue.int_ptr, [native.marker(self.handle)])
        self.handle = self.current_handle = queue.int_ptr

    @functools.cached_property
    def _timing_queue(self) -> RawQueue:
        queue = self.scheduler.driver.queue()
        timing_queues[queue.int_ptr] = self
        return queue
