"""The enqueues that commands consist of, as plain data. Buffers and queues are raw handles."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from focl.driver.native import NULL, EventHandle, check, event_from, ffi, lib


class Step(Protocol):
    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *arguments: Any) -> int:
        """Takes a wait list and a place for the event as OpenCL does, and returns its status."""


class Read(NamedTuple):
    buffer: int
    offset: int
    host: Any
    blocking: bool = False

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        buffer, offset, host, blocking = self
        memory = ffi.from_buffer(host)
        return lib.clEnqueueReadBuffer(  # type: ignore[no-any-return]
            queue, buffer, blocking, offset, len(memory), memory, count, waits, event
        )


class Write(NamedTuple):
    buffer: int
    offset: int
    host: Any
    blocking: bool = False

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        buffer, offset, host, blocking = self
        memory = ffi.from_buffer(host)
        return lib.clEnqueueWriteBuffer(  # type: ignore[no-any-return]
            queue, buffer, blocking, offset, len(memory), memory, count, waits, event
        )


class ImageTransfer(NamedTuple):
    """A box of pixels to or from host memory that has no gaps. A read blocks."""

    image: int
    origin: Sequence[int]
    region: Sequence[int]
    host: Any
    uploading: bool

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        image, origin, region, host, uploading = self
        call = lib.clEnqueueWriteImage if uploading else lib.clEnqueueReadImage
        box = origin, region, 0, 0, ffi.from_buffer(host)
        return call(queue, image, not uploading, *box, count, waits, event)  # type: ignore[no-any-return]


class Copy(NamedTuple):
    source: int
    target: int
    source_offset: int
    target_offset: int
    nbytes: int

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        return lib.clEnqueueCopyBuffer(queue, *self, count, waits, event)  # type: ignore[no-any-return]


class Fill(NamedTuple):
    buffer: int
    offset: int
    nbytes: int
    pattern: bytes

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        buffer, offset, nbytes, pattern = self
        return lib.clEnqueueFillBuffer(  # type: ignore[no-any-return]
            queue, buffer, pattern, len(pattern), offset, nbytes, count, waits, event
        )


class Launch(NamedTuple):
    """A kernel whose arguments are set already. `size` and `local` come from `native.sizes`."""

    kernel: int
    size: Any
    local: Any

    def enqueue(self, queue: int, count: int, waits: Any, event: Any, /, *_: Any) -> int:
        return lib.clEnqueueNDRangeKernel(  # type: ignore[no-any-return]
            queue, self.kernel, 3, NULL, self.size, self.local, count, waits, event
        )


def buffer_transfer(buffer: int, start: int, uploading: bool, offset: int, host: Any) -> Step:
    """The part at `offset` of a transfer that begins at `start`. A read blocks."""
    if uploading:
        return Write(buffer, start + offset, host)
    return Read(buffer, start + offset, host, blocking=True)


def run(step: Step, queue: int, operation: str) -> None:
    check(step.enqueue(queue, 0, NULL, NULL), operation)


def run_with_event(
    step: Step,
    queue: int,
    operation: str,
    waits: Sequence[EventHandle] = (),
    arguments: Sequence[object] = (),
) -> EventHandle:
    return event_from(step.enqueue, queue, operation, waits, arguments)
