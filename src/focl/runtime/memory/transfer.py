"""Moving bytes between the host and a region, by whichever route is fastest."""

from focl.driver import context, native
from focl.profiling.records import Command, Kind
from focl.runtime.memory.host import HostArray
from focl.runtime.memory.region import Region
from focl.runtime.memory.staged_job import Job
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.stream import Accesses, Stream
from focl.runtime.queues.timings import command_for
from focl.units import KiB

# Up to here, copying the data aside costs less than waiting for the device.
_SNAPSHOT = 64 * KiB


def write(region: Region, host: HostArray, name: str) -> None:
    """Upload a contiguous array, which may be changed as soon as this returns."""
    if not region.nbytes:
        return
    engine = region.allocation.engine
    stream = engine.current.stream
    if engine.host_hazards.accesses:
        _await_host_array(stream, host, writes=False)
    if region.nbytes > _SNAPSHOT and not engine.gated:
        _move(stream, "write", name, region, host)
        return
    stream.throttle()
    with engine.lock:
        stream.keep(snapshot := host.tobytes())
        step = native.write(region.block.handle, region.start, snapshot)
        stream.submit(command_for("write", name, region.nbytes), ((region, True),), (step,))


def read(region: Region, host: HostArray, name: str) -> None:
    engine = region.allocation.engine
    stream = engine.current.stream
    if engine.host_hazards.accesses:
        _await_host_array(stream, host, writes=True)
    _move(stream, "read", name, region, host)
    stream.conclude()


def start(command: Command, region: Region, host: HostArray) -> Fence:
    """Begin a read or write that goes on in the background, in its turn on the current queue."""
    engine = region.allocation.engine
    stream = engine.current.stream
    uploading = command.kind == "write"
    on_host = _host_region(stream, host)
    accesses = ((region, uploading), (on_host, not uploading))
    with engine.lock:
        staged = engine.stager.suits(host, awaited=False)
        if staged or (uploading and _would_be_read_early(on_host, host)):
            stream.follow([_stage(command, accesses, host, [stream.fence]).gate])
            return stream.mark()
        return _enqueue(stream, command, accesses, host)


def _move(stream: Stream, kind: Kind, name: str, region: Region, host: HostArray) -> None:
    """Read or write, and wait for it: with no event if the queue's own order is enough."""
    engine = stream.engine
    uploading = kind == "write"
    accesses = ((region, uploading),)
    staged = region.nbytes >= engine.stager.smallest and engine.stager.suits(host, awaited=True)
    in_line = not (staged or stream.out_of_order or stream.conflicts(accesses))
    if in_line and not engine.timings.observers:
        make_step = native.write if uploading else native.read
        stream.drain(last=make_step(region.block.handle, region.start, host, blocking=True))
    elif staged:
        _move_staged(stream, command_for(kind, name, region.nbytes), accesses, host)
    else:
        _enqueue(stream, command_for(kind, name, region.nbytes), accesses, host).wait()


def _move_staged(stream: Stream, command: Command, accesses: Accesses, host: HostArray) -> None:
    for fence in stream.engine.host_stream.conflicts(accesses):
        fence.wait()
    job = _stage(command, accesses, host, [])
    job.wait()
    job.gate.raise_failure()
    stream.report_failures()


def _enqueue(stream: Stream, command: Command, accesses: Accesses, host: HostArray) -> Fence:
    region, uploading = accesses[0]
    make_step = native.write if uploading else native.read
    with stream.engine.lock:
        step = make_step(region.block.handle, region.start, host)
        stream.loans.undated.append(host)  # An error may come after the enqueue.
        fence = stream.submit(command, accesses, (step,), needs_event=True)
        stream.loans.date_last(fence.event, region.nbytes)
        return fence


def _stage(command: Command, accesses: Accesses, host: HostArray, turn: list[Fence]) -> Job:
    region = accesses[0][0]
    engine = region.allocation.engine
    with engine.lock:
        conflicts = {*turn, *engine.host_stream.conflicts(accesses)}
        after = [fence.event for fence in conflicts if not fence.is_reached()]
        job = Job(command, region, host, after)

        def commit() -> None:
            engine.stager.start(job)
            engine.host_stream.record(accesses, job.gate, ())

        try:
            commit()
        except KeyboardInterrupt:  # Half a start would never end, or would run out of its turn.
            commit()
            raise
        engine.current.stream.inherit_gates(conflicts)
        engine.timings.count(command)
        return job


def _host_region(stream: Stream, host: HostArray) -> Region:
    return Region(stream.engine.host_memory, native.address_of(host), host.nbytes)


def _would_be_read_early(on_host: Region, host: HostArray) -> bool:
    """NVIDIA's driver may copy ordinary memory at the enqueue, before a download has filled it."""
    pending = not all(map(Fence.is_reached, on_host.conflicts(writes=False)))
    return pending and not context.is_pinned(host)


def _await_host_array(stream: Stream, host: HostArray, *, writes: bool) -> None:
    """Let non-blocking transfers that use the same host memory finish first."""
    for fence in _host_region(stream, host).conflicts(writes):
        fence.wait()
    with stream.engine.lock:
        stream.engine.host_hazards.forget_reached()
