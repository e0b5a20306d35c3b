"""Moving bytes between the host and a region, by whichever route is fastest."""

from collections.abc import Collection
from functools import partial
from typing import Literal

import numpy as np

from focl.driver import context, steps
from focl.profiling.records import Command
from focl.runtime.memory import host_memory
from focl.runtime.memory.host import HostArray, as_bytes, contiguous, is_direct
from focl.runtime.memory.host_memory import HostMemory
from focl.runtime.memory.region import Region
from focl.runtime.memory.staged_job import Job
from focl.runtime.memory.staging import Stager
from focl.runtime.queues.command_queue import CommandQueue, HostQueue, faults_of
from focl.runtime.queues.fence import NO_FAULTS, Fence
from focl.runtime.queues.timings import command_for
from focl.units import KiB, MiB

# Up to here, copying the data aside costs less than waiting for the device.
_SNAPSHOT = 64 * KiB
_WORTH_PINNING = 32
_BETWEEN_DEVICES = 256 * MiB

Direction = Literal["read", "write"]
_Accesses = tuple[tuple[Region, bool], ...]


class Transfers:
    """Those of one device. The caller of a blocking one has awaited the host memory."""

    def __init__(self, host_queue: HostQueue) -> None:
        self._scheduler = scheduler = host_queue.scheduler
        self._host_queue = host_queue
        self._host_memory = HostMemory(scheduler)
        self.stager = Stager(scheduler.driver)
        self._pinned: list[HostArray] = []
        self._unpinned_reads = 0

    def write(self, queue: CommandQueue, region: Region, host: HostArray, name: str) -> None:
        """Upload a contiguous array, which may be changed as soon as this returns."""
        if not region.nbytes:
            return
        if self._scheduler.timings.witnesses:
            self._scheduler.timings.transferred(Command("write", name, region.nbytes), host, True)
        if region.nbytes > _SNAPSHOT and not self._scheduler.gated:
            self._move(queue, "write", name, region, host)
            return
        queue.throttle()
        with self._scheduler.lock:
            queue.keep(snapshot := host.tobytes())
            step = steps.Write(region.block.handle, region.start, snapshot)
            queue.submit(command_for("write", name, region.nbytes), ((region, True),), (step,))

    def read(self, queue: CommandQueue, region: Region, host: HostArray, name: str) -> None:
        spoilt = NO_FAULTS
        if self._scheduler.faults.watched:
            with self._scheduler.lock:
                spoilt = faults_of(((region, False),))
        self._move(queue, "read", name, region, host)
        if self._scheduler.timings.witnesses:
            self._scheduler.timings.transferred(Command("read", name, region.nbytes), host, True)
        queue.conclude(spoilt)

    def copy_from(
        self,
        other: "Transfers",
        queues: tuple[CommandQueue, CommandQueue],
        source: Region,
        target: Region,
        name: str,
    ) -> None:
        """Copy from another device, through the host. `queues` are its queue and this one's."""
        host = np.empty(min(source.nbytes, _BETWEEN_DEVICES), np.uint8)
        for offset in range(0, source.nbytes, host.size or 1):
            piece = host[: source.nbytes - offset]
            other.read(queues[0], source.part(offset, piece.size), piece, name)
            self.write(queues[1], target.part(offset, piece.size), piece, name)

    def start(
        self, queue: CommandQueue, command: Command, region: Region, host: HostArray
    ) -> Fence:
        """Begin a read or write that goes on in the background, in its turn on `queue`."""
        uploading = command.kind == "write"
        if self._scheduler.timings.witnesses:
            self._scheduler.timings.transferred(command, host, False)
        queue.throttle()
        queue.make_room_for(host)
        elsewhere = host_memory.pending_elsewhere(host, not uploading, self._host_memory)
        with self._scheduler.lock:
            on_host = self._host_memory.region_of(host)
            accesses: _Accesses = ((region, uploading), (on_host, not uploading))
            must_wait = elsewhere or (uploading and _would_be_read_early(on_host, host))
            if must_wait or self.stager.suits(host):
                job = self._stage(queue, queue, command, accesses, host, [queue.fence], elsewhere)
                self._scheduler.host_buffers.keep_array(queue.key, job.gate.handle, host)
                return job.gate
            if not is_direct(host):
                host, accesses = contiguous(host), accesses[:1]
            return self._enqueue(queue, command, accesses, host)

    def _move(
        self, queue: CommandQueue, kind: Direction, name: str, region: Region, host: HostArray
    ) -> None:
        """Read or write, and wait for it: with no ordering if the queue's own order is enough."""
        scheduler, stager, uploading = self._scheduler, self.stager, kind == "write"
        accesses = ((region, uploading),)
        staged = region.nbytes >= stager.smallest and stager.suits(host)
        # An upload has to go on record if it could take the place of spoilt data.
        is_watched = scheduler.timings.observers or (uploading and scheduler.faults.watched)
        if staged:
            command = command_for(kind, name, region.nbytes)
            self._move_staged(queue, command, accesses, host, bool(is_watched))
        elif is_watched or queue.out_of_order or queue.conflicts(accesses):
            self._enqueue(queue, command_for(kind, name, region.nbytes), accesses, host).wait()
        elif queue.busy and region.nbytes <= _SNAPSHOT and not scheduler.gated:
            self._read_small(queue, region, host)
        else:
            queue.drain()
            step = (steps.Write if uploading else steps.Read)(
                region.block.handle, region.start, host, True
            )
            steps.run(step, queue.handle, "A transfer")

    def _read_small(self, queue: CommandQueue, region: Region, host: HostArray) -> None:
        """One wait for the queue and the read. A GPU is quicker if that goes to pinned memory."""
        try:
            pinned = self._pinned.pop()
        except IndexError:
            queue.drain(last=steps.Read(region.block.handle, region.start, host))
            self._unpinned_reads += 1
            if self._unpinned_reads == _WORTH_PINNING and self._scheduler.info.discrete:
                self._pinned.append(self._scheduler.driver.pinned(_SNAPSHOT))
            return
        # After Ctrl-C the read may still be pending, so only success gives the memory back.
        part = pinned[: region.nbytes]
        queue.drain(last=steps.Read(region.block.handle, region.start, part))
        as_bytes(host)[:] = part
        self._pinned.append(pinned)

    def _move_staged(
        self,
        queue: CommandQueue,
        command: Command,
        accesses: _Accesses,
        host: HostArray,
        is_watched: bool,
    ) -> None:
        for fence in self._host_queue.conflicts(accesses):
            fence.wait()
        if not is_watched:
            region, uploading = accesses[0]
            block = region.block  # Keeps the buffer, should another thread free the array.
            step = partial(steps.buffer_transfer, block.handle, region.start, uploading)
            self.stager.move(as_bytes(host), step, uploading=uploading)
            return
        with self._scheduler.lock:
            job = self._stage(self._host_queue, queue, command, accesses, host)
        job.wait()
        if job.gate.fault.error:
            self._scheduler.faults.raise_due((), [job.gate.fault])

    def _enqueue(
        self, queue: CommandQueue, command: Command, accesses: _Accesses, host: HostArray
    ) -> Fence:
        region, uploading = accesses[0]
        step = (steps.Write if uploading else steps.Read)(region.block.handle, region.start, host)
        with self._scheduler.lock:
            queue.send_batch()  # Or its list would be kept after `host`, and dropped in its place.
            queue.undated.append(host)  # An error may come after the enqueue.
            fence = queue.submit(command, accesses, (step,), needs_event=True)
            self._scheduler.host_buffers.keep_array(queue.key, fence.event, host)
            queue.undated.pop()
            return fence

    def _stage(
        self,
        owner: CommandQueue,
        queue: CommandQueue,
        command: Command,
        accesses: _Accesses,
        host: HostArray,
        turn: Collection[Fence] = (),
        elsewhere: Collection[Fence] = (),
    ) -> Job:
        """Have threads move the bytes. `owner` waits for that, and profiles name `queue`."""
        conflicts = {*turn, *self._host_queue.conflicts(accesses)}
        after = [fence.event for fence in conflicts if not fence.is_reached()]
        after += [event for fence in elsewhere if (event := fence.event) is not None]
        gate = owner.gate(behind=[*conflicts, *elsewhere])
        job = Job(gate, after, self.stager, command, accesses[0][0], host, queue.name)
        owner.run_on_host(job, accesses)
        self._scheduler.timings.count(command)
        return job


def _would_be_read_early(on_host: Region, host: HostArray) -> bool:
    """NVIDIA's driver may copy ordinary memory at the enqueue, before a download has filled it.

    So does focl, to make it contiguous.
    """
    pending = not all(map(Fence.is_reached, on_host.conflicts(writes=False)))
    return pending and not (context.is_pinned(host) and is_direct(host))
