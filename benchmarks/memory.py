"""Memory and queues.

To "use" an allocation is to launch one item that writes to it. The driver's rate for pinned memory
is that of a mapped `ALLOC_HOST_PTR` buffer. The pipeline takes 1 GiB from one NumPy array, through
a kernel, into another: in chunks of 32 MiB on three queues, or in one piece for the peer. Host
memory is the growth of the resident set after a warm-up, with a wait every 1,000 launches.
"""

from functools import partial

import numpy as np
import psutil
import pyopencl as cl
import pyopencl.array
from pyopencl.tools import ImmediateAllocator, MemoryPool

from benchmarks.harness import NO_SLOWER, AtLeast, AtMost, Peer, Row, race
from focl.units import GiB, MiB

SOURCE = """
kernel void touch(global float *x) { x[0] = 1; }

kernel void invert(global float *x) {
    size_t i = get_global_id(0);
    x[i] = 1 - x[i];
}"""


def rows(dev):
    peer = Peer(dev)
    prog, program = dev.compile(SOURCE), peer.build(SOURCE)
    yield from _allocation(dev, prog, peer, peer.kernel(program, "touch", [None]))
    yield _slicing(dev, peer)
    yield from _pinned(dev, peer)
    dev.memory.trim()
    yield _pipeline(dev, prog, peer, peer.kernel(program, "invert", [None]))
    dev.memory.trim()
    yield _host_memory(dev, prog)


def _allocation(dev, prog, peer, touch):
    nbytes = 64 * MiB
    against = partial(
        race,
        "allocate, use and free 64 MiB",
        lambda: prog.touch[1](dev.empty(nbytes // 4, "float32")),
        sync=peer.sync,
        calls=100,
    )
    yield against(
        lambda: touch(peer.queue, (1,), None, peer.empty(nbytes)),
        target=AtLeast(gpu=5, cpu=NO_SLOWER),
    )
    pool = MemoryPool(ImmediateAllocator(peer.queue))
    yield against(
        lambda: touch(peer.queue, (1,), None, pool.allocate(nbytes)),
        peer="PyOpenCL's pool",
        target=AtLeast(gpu=1 / 1.2),
    )


def _slicing(dev, peer):
    ours, theirs = dev.empty(MiB, "float32"), cl.array.empty(peer.queue, MiB, "float32")
    return race(
        "take a slice",
        lambda: ours[1024:4096],
        lambda: theirs[1024:4096],
        sync=peer.sync,
        peer="`pyopencl.array`",
        target=AtLeast(gpu=5, cpu=NO_SLOWER),
    )


def _pinned(dev, peer):
    nbytes = 256 * MiB
    array, host = dev.zeros(nbytes, "uint8"), dev.pinned(nbytes, "uint8")
    buffer = peer.empty(nbytes)
    pinned = cl.Buffer(peer.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    mapped, _ = cl.enqueue_map_buffer(peer.queue, pinned, flags, 0, nbytes, "uint8")
    host[:] = mapped[:] = 1
    transfer = partial(
        race, sync=peer.sync, calls=1, nbytes=nbytes, target=AtLeast(gpu=0.95, cpu=NO_SLOWER)
    )
    yield transfer(
        "pinned upload, 256 MiB",
        lambda: array.write(host),
        lambda: cl.enqueue_copy(peer.queue, buffer, mapped),
    )
    yield transfer(
        "pinned download, 256 MiB",
        lambda: array.numpy(out=host),
        lambda: cl.enqueue_copy(peer.queue, mapped, buffer),
    )


def _pipeline(dev, prog, peer, invert):
    source = np.ones((32, GiB // 4 // 32), "float32")
    result = np.ones_like(source)
    queues, buffer = dev.queue_pool(3), peer.empty(GiB)

    def pipelined():
        for piece, out in zip(source, result, strict=True):
            with queues.next():
                chunk = dev.empty(piece.shape, "float32")
                chunk.write_async(piece)
                prog.invert[chunk.size](chunk)
                chunk.read_async(out)

    def serial():
        cl.enqueue_copy(peer.queue, buffer, source)
        invert(peer.queue, *peer.grid(source.size), buffer)
        cl.enqueue_copy(peer.queue, result, buffer)

    pipelined()
    dev.sync()
    assert not result.any()
    return race(
        "upload, kernel and download of 1 GiB",
        pipelined,
        serial,
        sync=peer.sync,
        budget=3,
        calls=1,
        peer="serial PyOpenCL",
        target=AtLeast(gpu=3, cpu=NO_SLOWER),
    )


def _host_memory(dev, prog):
    def churn(thousands):
        for _ in range(thousands):
            for size in range(1, 201):
                array = dev.empty(64 * size, "float32")
                for _ in range(5):
                    prog.touch[1](array)
            dev.sync()

    process = psutil.Process()
    churn(thousands=20)
    before = process.memory_info().rss
    churn(thousands=5000)
    return Row(
        "host memory gained over 5 million launches and 1 million allocations",
        process.memory_info().rss - before,
        "B",
        target=AtMost(gpu=10 * MiB, cpu=10 * MiB),
    )
