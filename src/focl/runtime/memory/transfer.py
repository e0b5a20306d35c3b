"""Moving bytes between the host and a region, by whichever route is fastest."""

from focl.driver import native
from focl.profiling.records import Command
from focl.runtime.memory.region import Region
from focl.runtime.memory.staging import Bytes, Job
from focl.runtime.queues.fence import Fence
from focl.runtime.queues.stream import Accesses, Stream
from focl.units import KiB

# Up to here, copying the data aside costs less than waiting for the device.
_SNAPSHOT = 64 * KiB


def write(region: Region, host: Bytes, name: str) -> None:
    """Upload. The host may change its array as soon as this returns."""
    engine = region.allocation.engine
    stream = engine.current.stream
    command = Command("write", name, host.size)
    _await_host_array(stream, host, writes=False)
    if host.size > _SNAPSHOT and not engine.gated:
        _move(stream, command, region, host)
        return
    stream.throttle()
    with engine.lock:
        step = native.write(region.block.handle, region.start, snapshot := host.tobytes())
        stream.keep(snapshot)
        stream.submit(command, ((region, True),), (step,))


def read(region: Region, host: Bytes, name: str) -> None:
    stream = region.allocation.engine.current.stream
    _await_host_array(stream, host, writes=True)
    _move(stream, Command("read", name, host.size), region, host)
    stream.conclude()


def start(command: Command, region: Region, host: Bytes) -> Fence:
    """Begin a read or write that goes on in the background, in its turn on the current queue."""
    engine = region.allocation.engine
    stream = engine.current.stream
    uploading = command.kind == "write"
    accesses = ((region, uploading), (_host_region(stream, host), not uploading))
    with engine.lock:
        if engine.stager.suits(host):
            stream.follow([_stage(command, accesses, host, [stream.fence]).gate])
            return stream.mark()
        return _enqueue(stream, command, accesses, host)


def _move(stream: Stream, command: Command, region: Region, host: Bytes) -> None:
    engine = stream.engine
    uploading = command.kind == "write"
    accesses = ((region, uploading),)
    if host.size < engine.stager.smallest and stream.is_clear_for(accesses):
        # Brief enough for the driver's blocking call, which holds the device's lock.
        make_step = native.write if uploading else native.read
        step = make_step(region.block.handle, region.start, host, blocking=True)
        stream.run_now(command, accesses, step)
    elif engine.stager.suits(host):
        job = _stage(command, accesses, host, [])
        job.done.wait()
        job.gate.raise_failure()
        stream.report_failures()
    elif stream.is_clear_for(accesses):
        stream.drain()  # What is left takes a bounded time, so the driver's own wait will do.
        native.wait(_enqueue(stream, command, accesses, host).event)
    else:
        _enqueue(stream, command, accesses, host).wait()


def _enqueue(stream: Stream, command: Command, accesses: Accesses, host: Bytes) -> Fence:
    region, uploading = accesses[0]
    make_step = native.write if uploading else native.read
    with stream.engine.lock:
        step = make_step(region.block.handle, region.start, host)
        stream.loans.undated.append(host)  # An error may come after the enqueue.
        fence = stream.submit(command, accesses, (step,), needs_event=True)
        stream.loans.add(stream.loans.undated.pop(), until=fence.event)
        return fence


def _stage(command: Command, accesses: Accesses, host: Bytes, turn: list[Fence]) -> Job:
    region = accesses[0][0]
    engine = region.allocation.engine
    with engine.lock:
        conflicts = {*turn, *engine.host_stream.conflicts(accesses)}
        after = [event for fence in conflicts if (event := fence.close()) is not None]
        job = Job(command, region, host, after)
        engine.stager.start(job)
        engine.current.stream.inherit_gates(conflicts)
        engine.host_stream.record(accesses, job.gate, ())
        engine.timings.count(command)
        return job


def _host_region(stream: Stream, host: Bytes) -> Region:
    return Region(stream.engine.host_memory, host.ctypes.data, host.size)


def _await_host_array(stream: Stream, host: Bytes, *, writes: bool) -> None:
    """Let non-blocking transfers that use the same host memory finish first."""
    hazards = stream.engine.host_hazards
    if hazards.accesses:
        for fence in _host_region(stream, host).conflicts(writes):
            fence.wait()
        with stream.engine.lock:
            hazards.forget_reached()
