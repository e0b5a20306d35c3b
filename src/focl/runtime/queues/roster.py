"""A device's streams. They outlive the queues that users drop, whose work may still run."""

import itertools
import weakref
from typing import TYPE_CHECKING

from focl.driver import native
from focl.driver.context import RawQueue
from focl.runtime.queues.queue import Queue
from focl.runtime.queues.stream import Stream

if TYPE_CHECKING:
    from focl.runtime.engine import Engine

_SHARED_STREAMS_KEPT = 32


class Roster:
    def __init__(self, engine: "Engine", default: RawQueue | None) -> None:
        self._engine = engine
        self.streams: list[Stream] = []
        """Replaced and never changed, so it can be read without the lock."""
        self._queues: weakref.WeakValueDictionary[Stream, Queue] = weakref.WeakValueDictionary()
        self._endings: dict[Stream, native.EventHandle] = {}
        self._numbers, self._adoptions = itertools.count(1), itertools.count(1)
        self.default = self._queue_of(self._new()) if default is None else self.adopt(default)
        self.default.stream.name = "default"

    def create(self, name: str | None, *, out_of_order: bool) -> Queue:
        out_of_order = out_of_order and self._engine.info.out_of_order
        with self._engine.lock:
            stream = self._spare(out_of_order) or self._new(out_of_order)
            stream.name = f"queue {next(self._numbers)}" if name is None else str(name)
            for each in self._queues:
                each.fence.close()
            self._engine.expect_handovers()
            return self._queue_of(stream)

    def adopt(self, raw: RawQueue) -> Queue:
        """The queue behind a PyOpenCL queue of this context."""
        with self._engine.lock:
            stream = next((each for each in self.streams if each.raw == raw), None)
            if stream is None:
                stream = Stream(self._engine, raw, f"PyOpenCL queue {next(self._adoptions)}")
                self._enlist(stream)
            stream.share()
            return self._queue_of(stream)

    def _queue_of(self, stream: Stream) -> Queue:
        self._endings.pop(stream, None)
        return self._queues.setdefault(stream, Queue(stream))

    def _dropped(self) -> list[Stream]:
        return [stream for stream in self.streams if stream not in self._queues]

    def _spare(self, out_of_order: bool) -> Stream | None:
        for stream in self._dropped():
            stream.gates.forget_passed()
            if stream.out_of_order == out_of_order and not (stream.gates or stream.shared):
                return stream
        return None

    def _new(self, out_of_order: bool = False) -> Stream:
        context = self._engine.context
        raw = context.queue(out_of_order=out_of_order)
        twin = context.queue(timed=False) if context.info.discrete and not out_of_order else None
        self._enlist(stream := Stream(self._engine, raw, twin=twin))
        return stream

    def _enlist(self, stream: Stream) -> None:
        # A shared stream cannot be reused, as PyOpenCL may still hold it. So old ones are let go.
        shared = [each for each in self._dropped() if each.shared]
        ended = {each for each in shared[:-_SHARED_STREAMS_KEPT] if self._has_ended(each)}
        self.streams = [*(each for each in self.streams if each not in ended), stream]
        for each in ended:
            del self._endings[each]

    def _has_ended(self, dropped: Stream) -> bool:
        if dropped not in self._endings:
            self._endings[dropped] = dropped.mark().event
        return not native.is_pending(self._endings[dropped])
