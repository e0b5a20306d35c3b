"""The cost of a launch.

A kernel of four arguments runs on 256 items, so that the host's work is all there is to time. A
sample is 1,000 launches and one wait, except in the last row. focl checks every argument, and
tuning is on. "At its best", PyOpenCL reuses the kernel and has its scalar types declared. The bare
loop calls `clEnqueueNDRangeKernel` through cffi, with no event and its arguments set beforehand.
"""

from functools import partial
from itertools import cycle

import cffi
import numpy as np
import pyopencl as cl

from benchmarks.harness import NO_SLOWER, AtLeast, Peer, race

SOURCE = """
kernel void saxpy(int n, float a, global const float *x, global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}"""
TYPES = [np.int32, np.float32, None, None]
N = 256
BEST = {"peer": "PyOpenCL at its best", "target": AtLeast(gpu=1.15, cpu=NO_SLOWER)}


def rows(dev):
    peer = Peer(dev)
    prog, program = dev.compile(SOURCE), peer.build(SOURCE)
    typed, untyped = peer.kernel(program, "saxpy", TYPES), cl.Kernel(program, "saxpy")
    queue, size = peer.queue, (N,)
    x, y = dev.zeros(N, "float32"), dev.zeros(N, "float32")
    their_x, their_y = (peer.upload(np.zeros(N, "float32")) for _ in range(2))
    launches = partial(race, sync=peer.sync, calls=1000)

    def unchanged():
        prog.saxpy[N](N, 2.0, x, y)

    yield launches(
        "unchanged arguments",
        unchanged,
        lambda: typed(queue, size, size, N, 2.0, their_x, their_y),
        **BEST,
    )
    yield launches(
        "unchanged arguments",
        unchanged,
        _bare_enqueue(queue, typed),
        peer="bare enqueue loop",
        target=AtLeast(gpu=1 / 1.2),
    )
    yield launches(
        "unchanged arguments",
        unchanged,
        lambda: untyped(queue, size, size, np.int32(N), np.float32(2), their_x, their_y),
        peer="PyOpenCL with NumPy scalars",
        target=AtLeast(gpu=4, cpu=4),
    )

    ours = cycle([(N, 2.0, x, y), (N - 1, -2.0, y, x)])
    theirs = cycle([(N, 2.0, their_x, their_y), (N - 1, -2.0, their_y, their_x)])
    yield launches(
        "all four arguments change on every call",
        lambda: prog.saxpy[N](*next(ours)),
        lambda: typed(queue, size, size, *next(theirs)),
        **BEST,
    )

    def launch_and_wait():
        prog.saxpy[N](N, 2.0, x, y)
        dev.sync()

    def their_launch_and_wait():
        typed(queue, size, size, N, 2.0, their_x, their_y)
        queue.finish()

    yield launches(
        "a wait after every launch",
        launch_and_wait,
        their_launch_and_wait,
        peer=BEST["peer"],
        calls=50,
    )


def _bare_enqueue(queue, kernel):
    ffi = cffi.FFI()
    ffi.cdef("""
        int clEnqueueNDRangeKernel(void *, void *, unsigned, size_t *, size_t *, size_t *,
                                   unsigned, void *, void *);""")
    enqueue = ffi.dlopen(cl._cl.__file__).clEnqueueNDRangeKernel
    handles = [ffi.cast("void *", owner.int_ptr) for owner in (queue, kernel)]
    size, null = ffi.new("size_t[]", [N]), ffi.NULL
    launch = partial(enqueue, *handles, 1, null, size, size, 0, null, null)
    if status := launch():
        raise RuntimeError(f"The bare enqueue failed with status {status}.")
    return launch
