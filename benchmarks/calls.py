"""Every other public call.

The peer is the cheapest way to get the same effect in PyOpenCL: a plain `Buffer` where one will
do, and `pyopencl.array` where the call is about shapes. Work that a call queues is waited for
inside the clock. These rows have no targets; they show where focl's checks and ordering cost time.
"""

import numpy as np
import pyopencl as cl
import pyopencl.array

import focl
from benchmarks.harness import Peer, race
from benchmarks.launches import SOURCE, TYPES, N
from focl.units import KiB, MiB, format_bytes


def rows(dev):
    peer = Peer(dev)
    calls = _object_calls(dev, peer) | _queue_calls(dev, peer) | _view_calls(dev, peer)
    for nbytes in (4 * KiB, 64 * MiB):
        sized = _array_calls(dev, peer, np.ones(nbytes // 4, "float32"))
        calls |= {f"{what}, {format_bytes(nbytes)}": pair for what, pair in sized.items()}
    for what, (ours, theirs) in calls.items():
        yield race(what, ours, theirs, sync=peer.sync, budget=0.25, precision=0.03)


def _object_calls(dev, peer):
    def list_devices():
        return [device for platform in cl.get_platforms() for device in platform.get_devices()]

    return {
        "`focl.devices()`": (focl.devices, list_devices),
        "`dev.compile(text)`, built before": (
            lambda: dev.compile(SOURCE).saxpy[N],
            lambda: peer.kernel(peer.build(SOURCE), "saxpy", TYPES),
        ),
        "`dev.queue()`": (dev.queue, lambda: cl.CommandQueue(peer.context)),
        "`dev.user_event().complete()`": (
            lambda: dev.user_event().complete(),
            lambda: cl.UserEvent(peer.context).set_status(cl.command_execution_status.COMPLETE),
        ),
    }


def _queue_calls(dev, peer):
    first, second = dev.queue(), dev.queue()
    their_first, their_second = peer.queue, cl.CommandQueue(peer.context)
    prog, saxpy = dev.compile(SOURCE), peer.kernel(peer.build(SOURCE), "saxpy", TYPES)
    x, y = dev.zeros(N, "float32"), dev.zeros(N, "float32")
    args = (N,), (N,), N, 2.0, *(peer.upload(np.zeros(N, "float32")) for _ in range(2))

    def hand_over():
        for queue in (first, second):
            with queue:
                prog.saxpy[N](N, 2.0, x, y)
        second.sync()

    def their_hand_over():
        event = saxpy(their_first, *args)
        their_first.flush()
        saxpy(their_second, *args, wait_for=[event]).wait()

    def wait_across():
        second.wait_for(first.record())
        second.sync()

    def their_wait_across():
        event = cl.enqueue_marker(their_first)
        their_first.flush()
        cl.enqueue_barrier(their_second, wait_for=[event]).wait()

    return {
        "`q.sync()`, idle": (first.sync, their_first.finish),
        "`q.record().wait()`": (
            lambda: first.record().wait(),
            lambda: cl.enqueue_marker(their_first).wait(),
        ),
        "`q.wait_for(event)`, and a wait": (wait_across, their_wait_across),
        "dependent launches on two queues, and a wait": (hand_over, their_hand_over),
    }


def _view_calls(dev, peer):
    ours, theirs = dev.zeros(MiB, "float32"), cl.array.zeros(peer.queue, MiB, "float32")
    one = np.ones(1, "float32")

    def assign():
        ours[5] = 1

    return {
        "`a.reshape(shape)`": (lambda: ours.reshape((KiB, KiB)), lambda: theirs.reshape(KiB, KiB)),
        "`a.view(dtype)`": (lambda: ours.view("int32"), lambda: theirs.view("int32")),
        "`a.cl`": (
            lambda: ours.cl,
            lambda: cl.array.Array(peer.queue, MiB, "float32", data=theirs.data),
        ),
        "`a[i] = value`": (
            assign,
            lambda: cl.enqueue_copy(peer.queue, theirs.data, one, dst_offset=20),
        ),
    }


def _array_calls(dev, peer, host):
    queue, shape, nbytes = peer.queue, host.shape, host.nbytes
    array, other = dev.array(host), dev.array(host)
    buffer, their_other = peer.upload(host), peer.upload(host)

    def fill(target, value):
        cl.enqueue_fill_buffer(queue, target, np.float32(value), 0, nbytes)

    def pin():
        pinned = cl.Buffer(peer.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        cl.enqueue_map_buffer(queue, pinned, cl.map_flags.WRITE, 0, shape, "float32")

    return {
        "`dev.array(host)`": (lambda: dev.array(host), lambda: peer.upload(host)),
        "`dev.empty(...).free()`": (
            lambda: dev.empty(shape, "float32").free(),
            lambda: peer.empty(nbytes).release(),
        ),
        "`dev.zeros`": (lambda: dev.zeros(shape, "float32"), lambda: fill(peer.empty(nbytes), 0)),
        "`dev.full`": (lambda: dev.full(shape, 2, "float32"), lambda: fill(peer.empty(nbytes), 2)),
        "`dev.pinned`": (lambda: dev.pinned(shape, "float32"), pin),
        "`a.fill(value)`": (lambda: array.fill(2), lambda: fill(buffer, 2)),
        "`a.copy()`": (array.copy, lambda: cl.enqueue_copy(queue, peer.empty(nbytes), buffer)),
        "`a.write(b)`": (
            lambda: array.write(other),
            lambda: cl.enqueue_copy(queue, buffer, their_other),
        ),
        "`a.write_async(host).wait()`": (
            lambda: array.write_async(host).wait(),
            lambda: cl.enqueue_copy(queue, buffer, host, is_blocking=False).wait(),
        ),
        "`a.read_async(out).wait()`": (
            lambda: array.read_async(host).wait(),
            lambda: cl.enqueue_copy(queue, host, buffer, is_blocking=False).wait(),
        ),
    }
