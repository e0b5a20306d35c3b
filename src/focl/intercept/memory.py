"""The program's buffers and images, from the pool.

A block is reused only for the same size and access, so the driver still answers every question and
refuses every wrong range. It is never reused once it can be reached by other means than its object.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from focl.driver import patching
from focl.driver.context import RawContext
from focl.driver.hooks import memory
from focl.driver.hooks.memory import MemoryRequest
from focl.errors import Error
from focl.intercept import transfers
from focl.intercept.queues import ForeignContext
from focl.intercept.session import Session, giving_way, session_of
from focl.intercept.summary import tally
from focl.runtime.memory.region import Block, Region
from focl.units import KiB

_LOAN = "_focl_loan"
# On a CPU, smaller buffers come from the C library's own pool.
_SMALLEST_ON_CPU = 128 * KiB
# Other libraries and processes cannot ask for the cache back, so it takes this part at most.
_CACHED_SHARE = 8
_ALLOCATORS_KEPT = 4096

_allocators: dict[int, tuple[int, int]] = {}
"""The context's handle and the flags of each, by its `id`. They take no attributes."""


class _Loan:
    """Lives as long as the program's object for a block."""

    __slots__ = ("_context", "_give_back", "_session", "block", "extra_flags")

    def __init__(
        self, session: Session, context: ForeignContext, region: Region, extra_flags: int
    ) -> None:
        self._session = session
        self._context = context
        # The collector could finalise the allocation first, before the block's use is on record.
        self._give_back, region.allocation.on_release = region.allocation.on_release, None
        self.block = region.block
        self.extra_flags = extra_flags

    def expose(self) -> None:
        """Whoever can now reach the block may use it on any queue, and for any time."""
        self._session.regions.pop(self.block.handle, None)
        self.block.reusable = False
        with contextlib.suppress(Error):
            for *_, fence in self.block.hazards.accesses:
                if not fence.is_reached():
                    fence.wait()
        self.block.hazards.accesses = []

    def __del__(self) -> None:
        """It may run at any moment, so it takes no lock."""
        session, context, block = self._session, self._context, self.block
        session.regions.pop(block.handle, None)
        has_room = (session.spare_bytes + block.capacity) * _CACHED_SHARE <= context.info.memory
        if block.reusable and has_room:
            session.spare_bytes += block.capacity
            busy = (queue for queue in context.foreign_queues if queue.busy)
            block.hazards.accesses = [(0, block.capacity, True, queue.fence) for queue in busy]
        else:
            block.reusable, block.buffer = False, None
        if self._give_back:
            self._give_back(block)


def _from_pool(request: MemoryRequest) -> Any | None:
    if not isinstance(request.context, RawContext):
        return None
    session = session_of(request.context)
    context = session.context
    if not context or (request.nbytes < _SMALLEST_ON_CPU and not context.info.discrete):
        return None
    if context.gated:
        tally.left_alone("some buffers", "they were made while a user event was pending")
        return None
    with context.lock:
        block = context.reuse(request.kind, is_urgent=request.host is not None)
        (tally.reused if block else tally.created).add(request.nbytes)
        region = context.pool.lend(block or _new_block(context, request), request.nbytes, "")
        session.spare_bytes = context.pool.cached
    loan = _Loan(session, context, region, memory.COPY_HOST_PTR * (request.host is not None))
    made = memory.another_handle(loan.block.handle)
    vars(made)[_LOAN] = loan
    if request.host is not None:
        transfers.fill(context, memory.whole(made), request.host)
    if request.is_buffer:
        session.regions[loan.block.handle] = region
    return made


def _new_block(context: ForeignContext, request: MemoryRequest) -> Block:
    if request.nbytes > context.pool.room:
        context.pool.trim()
    block = Block(request.create(), request.nbytes)
    block.kind = request.kind
    return block


def _new(name: str, request_for: Callable[..., MemoryRequest | None], _: Any) -> Any:
    own = patching.unhooked(name)

    def new(kind: type, *arguments: Any, **named: Any) -> Any:
        try:
            request = request_for(*arguments, **named) if kind is own else None
            made = request and _from_pool(request)
        except (*memory.UNUSUAL, Error):  # PyOpenCL's own attempt has the error to raise.
            made = None
        return patching.blank(kind) if made is None else made

    return new


def _unless_pooled(initialise: Any) -> Any:
    initialise = giving_way(initialise)

    def init(made: Any, *arguments: Any, **named: Any) -> None:
        if _LOAN not in vars(made):
            initialise(made, *arguments, **named)

    return init


def _remembering(initialise: Any) -> Any:
    def init(allocator: Any, queue: Any, *arguments: Any, **named: Any) -> None:
        initialise(allocator, queue, *arguments, **named)
        if len(_allocators) >= _ALLOCATORS_KEPT:
            _allocators.clear()
        context, flags = memory.allocator_of(queue, *arguments, **named)
        session_of(context)  # From now on the context holds it.
        _allocators[id(allocator)] = context.int_ptr, flags

    return init


def _allocating(allocate: Any) -> Any:
    allocate = giving_way(allocate)

    def call(allocator: Any, size: Any) -> Any:
        made = None
        if (known := _allocators.get(id(allocator))) and type(size) is int:
            with contextlib.suppress(*memory.UNUSUAL, Error):
                request = memory.buffer_request(RawContext.from_int_ptr(known[0]), known[1], size)
                create = partial(allocate, allocator, size)
                made = request and size > 0 and _from_pool(request._replace(create=create))
        return made or allocate(allocator, size)

    return call


def expose(value: Any) -> None:
    if loan := getattr(value, _LOAN, None):
        loan.expose()


def _exposing(method: Any) -> Any:
    def exposing(value: Any, *arguments: Any, **named: Any) -> Any:
        expose(value)
        return method(value, *arguments, **named)

    return exposing


def _backing_an_image(original: Any) -> property:
    def set_buffer(descriptor: Any, buffer: Any) -> None:
        expose(buffer)
        original.fset(descriptor, buffer)

    return property(original.fget, set_buffer)


def _release(original: Any) -> Any:
    def release(value: Any) -> None:
        original(value)
        vars(value).pop(_LOAN, None)

    return release


def _get_info(original: Any) -> Any:
    def get_info(value: Any, *arguments: Any, **named: Any) -> Any:
        answer = original(value, *arguments, **named)
        loan = getattr(value, _LOAN, None)
        is_flags = loan and memory.FLAGS in (*arguments, *named.values())
        return answer | loan.extra_flags if loan and is_flags else answer

    return get_info


HOOKS: dict[str, patching.Hook] = {
    "Buffer.__new__": partial(_new, "Buffer", memory.buffer_request),
    "Buffer.__init__": _unless_pooled,
    "Image.__new__": partial(_new, "Image", memory.image_request),
    "Image._custom_init": lambda original: staticmethod(_unless_pooled(original)),
    "DeferredAllocator.__init__": _remembering,
    "ImmediateAllocator.__init__": _remembering,
    "AllocatorBase.__call__": _allocating,
    "MemoryPool.__call__": giving_way,
    "MemoryPool.allocate": giving_way,
    "Buffer.get_sub_region": _exposing,
    "Buffer.__getitem__": _exposing,
    "ImageDescriptor.buffer": _backing_an_image,
    "MemoryObject.release": _release,
    "MemoryObjectHolder.int_ptr": lambda original: property(_exposing(original.fget)),
    "MemoryObjectHolder.get_info": _get_info,
    "MemoryObjectHolder.flags": lambda _: property(lambda value: value.get_info(memory.FLAGS)),
}
