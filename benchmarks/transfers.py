"""Transfers between NumPy and the device.

Both sides reuse one device buffer, and the host's array is ordinary memory that may be changed as
soon as the call returns. The peer is a blocking `pyopencl.enqueue_copy`. `.numpy()` makes a new
array each time, and so does its peer.
"""

import numpy as np
import psutil
import pyopencl as cl

from benchmarks.harness import NO_SLOWER, AtLeast, Peer, Row, race
from focl.units import GiB, KiB, MiB, format_bytes

SIZES = [4, 4 * KiB, 256 * KiB, 4 * MiB, 8 * MiB, 16 * MiB, 32 * MiB, 64 * MiB, 256 * MiB, 4 * GiB]
NEVER_MUCH_SLOWER = AtLeast(gpu=1 / 1.1, cpu=1 / 1.1)


def rows(dev):
    peer = Peer(dev)
    for nbytes in SIZES:
        if _fits(dev, nbytes):
            yield from _transfers(dev, peer, nbytes)
            dev.memory.trim()
        else:
            yield Row(f"any transfer, {format_bytes(nbytes)}", note="too large for this machine")


def _fits(dev, nbytes):
    # On a CPU device, two buffers and two host arrays all share the host's memory.
    return nbytes <= dev.info.max_allocation and 5 * nbytes <= psutil.virtual_memory().available


def _transfers(dev, peer, nbytes):
    host = np.ones(nbytes // 4, "float32")
    array, buffer = dev.array(host), peer.upload(host)

    def transfer(what, ours, theirs, gain, gain_from):
        return race(
            f"{what}, {format_bytes(nbytes)}",
            ours,
            theirs,
            sync=peer.sync,
            budget=1.5 if nbytes >= 256 * MiB else 0.4,
            calls=1 if nbytes >= 32 * MiB else None,
            nbytes=nbytes if nbytes >= MiB else None,
            target=AtLeast(gpu=gain, cpu=NO_SLOWER) if nbytes >= gain_from else NEVER_MUCH_SLOWER,
        )

    yield transfer(
        "`.write(host)`",
        lambda: array.write(host),
        lambda: cl.enqueue_copy(peer.queue, buffer, host),
        gain=3,
        gain_from=8 * MiB,
    )
    yield transfer(
        "`.numpy()`",
        array.numpy,
        lambda: peer.download(buffer, np.empty_like(host)),
        gain=3,
        gain_from=8 * MiB,
    )
    yield transfer(
        "`.numpy(out=)`",
        lambda: array.numpy(out=host),
        lambda: cl.enqueue_copy(peer.queue, host, buffer),
        gain=1.5,
        gain_from=256 * MiB,
    )
