"""Which queue a `with queue:` block has made current.

A block belongs to its thread or asyncio task, through a context variable. A generator shares its
caller's context, so a block that is opened in one belongs to that generator's frame instead, and
counts only while the frame is on the stack.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

from focl.runtime.queues.command_queue import CommandQueue

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_MANAGER_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


class _Block(NamedTuple):
    queue: CommandQueue
    holder: object
    """What keeps the queue from being given to someone else."""
    frame: int
    """The identity of the frame that opened it."""


class CurrentQueue:
    def __init__(self) -> None:
        self._blocks: ContextVar[tuple[_Block, ...]] = ContextVar("focl blocks", default=())
        self._queue: ContextVar[CommandQueue | None] = ContextVar("focl queue", default=None)
        self._in_generators: dict[FrameType, list[_Block]] = {}
        self.get: Callable[[], CommandQueue | None] = self._queue.get
        """None outside all blocks. Every command asks, so it is a C call whenever it can be."""

    def enter(self, queue: CommandQueue, holder: object) -> None:
        frame = _opening_frame()
        block = _Block(queue, holder, id(frame))
        if frame.f_code.co_flags & _GENERATOR:
            self._in_generators.setdefault(frame, []).append(block)
            self.get = self._search_stack
        else:
            self._set((*self._blocks.get(), block))

    def exit(self, queue: CommandQueue) -> None:
        frame, blocks = _opening_frame(), list(self._blocks.get())
        if self._exit_in_generator(frame, queue):
            return
        if _remove_last(blocks, queue):
            self._set(tuple(blocks))
        else:  # An ExitStack was filled in a generator, and is closed outside it.
            any(self._exit_in_generator(each, queue) for each in list(self._in_generators))

    def stand_in_for(self, queue: CommandQueue, default: CommandQueue) -> CommandQueue | None:
        """Where commands went that the caller may take to be on a generator's `queue`.

        That generator may have yielded the queue, or handed work to another task or thread.
        """
        for frame, blocks in list(self._in_generators.items()):
            if any(block.queue is queue for block in blocks):
                is_async = frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR
                current = self.get() or default
                if current is queue and is_async:
                    current = self._queue.get() or default
                return None if current is queue else current
        return None

    def _exit_in_generator(self, frame: FrameType, queue: CommandQueue) -> bool:
        blocks = self._in_generators.get(frame, [])
        if not _remove_last(blocks, queue):
            return False
        if not blocks:
            del self._in_generators[frame]
        self.get = self._queue.get
        if self._in_generators:  # Asked last, as another thread may be entering a block.
            self.get = self._search_stack
        return True

    def _set(self, blocks: tuple[_Block, ...]) -> None:
        self._blocks.set(blocks)
        self._queue.set(blocks[-1].queue if blocks else None)

    def _search_stack(self) -> CommandQueue | None:
        """The innermost block of a running generator, unless a plain one lies further in."""
        plain = self._blocks.get()[-1:]
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if blocks := self._in_generators.get(frame):
                return blocks[-1].queue
            if plain and plain[0].frame == id(frame):
                break
            frame = frame.f_back
        return self._queue.get()


def _remove_last(blocks: list[_Block], queue: CommandQueue) -> bool:
    for place in reversed(range(len(blocks))):
        if blocks[place].queue is queue:
            del blocks[place]
            return True
    return False


def _opening_frame() -> FrameType:
    """The frame with the `with` statement. A context manager opens blocks for its user."""
    frame = sys._getframe(2)
    while (caller := frame.f_back) and _is_manager(frame, caller):
        frame = caller
    return frame


def _is_manager(frame: FrameType, caller: FrameType) -> bool:
    if frame.f_code.co_name in _MANAGER_METHODS or frame.f_globals is vars(contextlib):
        return True
    return caller.f_globals is vars(contextlib) and caller.f_code.co_name in _MANAGER_METHODS
