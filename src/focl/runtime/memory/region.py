"""Device memory, from the driver's buffer down to the range that one command touches."""

from collections.abc import Callable, Collection, Hashable

from focl.driver import context, native
from focl.errors import ArgumentError
from focl.runtime.memory.sub_buffers import SubBuffers
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.hazards import Hazards
from focl.runtime.queues.scheduler import Scheduler


class Block:
    """One buffer of the driver's. Its hazards outlive each array that the pool puts in it."""

    def __init__(self, buffer: context.Buffer | None, capacity: int, aligned: bool = True) -> None:
        self.buffer = buffer
        self.aligned = aligned
        """False for a PyOpenCL buffer that lies in the user's own host memory."""
        self.capacity = capacity
        self.kind: Hashable = capacity
        """Blocks of one kind can stand in for each other."""
        self.handle: int = 0 if buffer is None else buffer.int_ptr
        self.pointer = native.handle_bytes(self.handle)
        self.hazards: Hazards[Fence] = Hazards()
        self.guests: Collection[CommandQueue] = ()
        """Queues on which PyOpenCL may touch this block at any time."""
        self.reusable = buffer is not None
        self.name = ""
        self.sub_buffers = SubBuffers()


class Allocation:
    """The use of a block by one array and its views."""

    __slots__ = ("__weakref__", "block", "nbytes", "on_release", "scheduler", "sliced")

    def __init__(
        self,
        scheduler: Scheduler,
        block: Block | None,
        nbytes: int,
        on_release: Callable[[Block], None] | None = None,
    ) -> None:
        self.scheduler = scheduler
        self.block = block
        self.nbytes = nbytes
        self.on_release = on_release
        self.sliced = False

    def release(self) -> None:
        block, self.block = self.block, None
        if block is not None and self.on_release:
            self.on_release(block)

    __del__ = release


class Region:
    """A range of an allocation, in bytes.

    `read_at` and `written_at` name a fence at which such an access is already on record.
    """

    __slots__ = (
        "aligned", "allocation", "base", "nbytes", "pointer", "read_at", "start", "view",
        "written_at",
    )  # fmt: skip

    def __init__(
        self, allocation: Allocation, start: int, nbytes: int, pointer: bytes | None = None
    ) -> None:
        self.allocation = allocation
        self.start = start
        self.nbytes = nbytes
        self.pointer = pointer
        """What `clSetKernelArg` takes. A view has none until `make_pointer`."""
        self.base: tuple[bytes, int] | None = None
        """A pointer and an offset, for a kernel that adds them. See `make_base`."""
        self.aligned = False
        """It starts at the device's base alignment, so any variant of a kernel can take it."""
        self.view: object = None
        """What keeps `pointer` valid, if the block does not."""
        self.read_at: Fence | None = None
        self.written_at: Fence | None = None

    @property
    def block(self) -> Block:
        if (block := self.allocation.block) is None:
            raise ArgumentError("This array was freed, and can no longer be used.")
        return block

    @property
    def stop(self) -> int:
        return self.start + self.nbytes

    def part(self, offset: int, nbytes: int) -> "Region":
        if nbytes == self.nbytes:
            return self
        self.allocation.sliced = True
        part = Region(self.allocation, self.start + offset, nbytes)
        if self.aligned and (known := self.block.sub_buffers.find(part.start, nbytes)):
            part.view, part.pointer = known, known.pointer
            part.aligned, part.read_at, part.written_at = True, self.read_at, self.written_at
        return part

    def overlaps(self, other: "Region") -> bool:
        allocation = self.allocation
        # An allocation of no bytes stands for memory that focl cannot tell apart.
        if allocation is not other.allocation or not allocation.nbytes:
            return False
        return self.start < other.stop and other.start < self.stop

    def make_pointer(self) -> None:
        """Give a view a handle, unless its offset is odd or a sub-buffer is in the way."""
        block, info = self.block, self.allocation.scheduler.info
        if block.buffer is None or not self.nbytes:
            self.pointer, self.aligned = native.handle_bytes(0), True
        elif self.start % info.alignment == 0:
            # The whole buffer serves for its first part, but may be too large for `constant`.
            if self.start or self.nbytes <= info.constant_memory < block.capacity:
                self.view = view = block.sub_buffers.obtain(block.buffer, self.start, self.nbytes)
                if view:
                    self.pointer, self.aligned = view.pointer, block.aligned
                    return
                block.reusable = False  # Its sub-buffers would be in the next array's way too.
            if not self.start:
                self.pointer, self.aligned = block.pointer, block.aligned

    def make_base(self, is_constant: bool) -> None:
        block, info = self.block, self.allocation.scheduler.info
        self.base = block.pointer, self.start
        if is_constant and block.capacity > info.constant_memory:  # The whole is past the limit.
            start = self.start - self.start % info.alignment
            near = Region(self.allocation, start, self.stop - start)
            near.make_pointer()
            if near.pointer is not None:
                self.base = near.pointer, self.start - start

    def conflicts(self, writes: bool) -> list[Fence]:
        block = self.allocation.block or self.block  # The property only raises.
        if self.allocation.sliced and not self.allocation.scheduler.info.quirks.concurrent_views:
            found = block.hazards.conflicts(0, block.capacity, writes)
        else:
            found = block.hazards.conflicts(self.start, self.start + self.nbytes, writes)
        return found + [guest.fence for guest in block.guests] if block.guests else found

    def record(self, writes: bool, fence: Fence) -> Collection[CommandQueue]:
        """Put an access on record, and return the guests that must wait for it."""
        block = self.allocation.block or self.block
        if self.nbytes:
            block.hazards.record(self.start, self.start + self.nbytes, writes, fence)
        if self.aligned:
            self.read_at = fence
            if writes:
                self.written_at = fence
        return block.guests

    def free(self) -> None:
        allocation = self.allocation
        with allocation.scheduler.lock:
            self.read_at = self.written_at = None
            if allocation.block and allocation.sliced:
                # Views would otherwise stay on the launcher's fast path.
                for *_, fence in allocation.block.hazards.accesses:
                    fence.close()
            allocation.release()
