"""Time loops and small commands.

Two stencil kernels take turns on a few thousand items, so that each launch needs the one before.
With new sizes, each launch has another size than the 3,000 before it. A round trip is an upload of
2 KiB, five launches and a download; with eight threads, each has its own queue and arrays. focl
runs each loop for two seconds before it is timed. The longest hold is the slowest call of a loop
whose kernel is being tuned from an empty cache, less what its slowest call takes with tuning off.
With tuning off, the time loops are given groups of 256 too.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyopencl as cl

import focl
from benchmarks.harness import TUNING_OFF, AtLeast, AtMost, Peer, Row, pairs_of, seconds_of

SOURCE = """
kernel void smooth(int n, global const float *x, global float *y) {
    int i = get_global_id(0);
    if (i > 0 && i < n - 1) y[i] = 0.25f * (x[i - 1] + x[i + 1]) + 0.5f * x[i];
}
kernel void relax(int n, global const float *x, global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += 0.5f * (x[i] - y[i]);
}
kernel void row_sums(int n, global const float *x, global float *y) {
    int row = get_global_id(0);
    if (row < n) for (int i = 0; i < n; i++) y[row] += x[row * n + i];
}"""
TYPES = [np.int32, None, None]
LAUNCHES, ITEMS, TRIP_ITEMS, TRIPS = 3000, 4000, 512, 100


def rows(dev):
    peer = Peer(dev)
    program = peer.build(SOURCE)
    for what, sizes, target in (
        ("3,000 dependent launches", [ITEMS] * LAUNCHES, AtLeast(gpu=3, cpu=1.2)),
        ("the same with new sizes", range(5500, 5500 - LAUNCHES, -1), AtLeast(gpu=2.5, cpu=1)),
    ):
        theirs = _their_loop(peer, program, sizes)
        yield _row(what, partial(_loop, dev, sizes), theirs, LAUNCHES, target)
    for count, what in ((1, "a round trip"), (8, "round trips on eight threads")):
        theirs = _in_threads([_their_trips(peer, program) for _ in range(count)])
        ours = partial(_trips_in_threads, dev, count)
        yield _row(what, ours, theirs, count * TRIPS, AtLeast(gpu=1, cpu=0.9))
    hold = _longest_call(dev) - _untuned(_longest_call, dev)
    yield Row("the longest that tuning holds one call", max(hold, 0), target=AtMost(gpu=0.02))


def _row(what, make_ours, theirs, count, target):
    def timed(function):
        return lambda: seconds_of(function) / count

    ours, deadline = make_ours(), time.perf_counter() + 2
    while time.perf_counter() < deadline:
        ours()
    tuned = pairs_of(timed(ours), timed(theirs), seconds=0.5)
    untuned = pairs_of(timed(_untuned(make_ours)), timed(theirs))
    return Row.compared(
        what, tuned, peer="PyOpenCL", target=target, more={TUNING_OFF: untuned.ratio}
    )


def _untuned(function, *arguments):
    focl.configure(tune=False)
    try:
        return function(*arguments)
    finally:
        focl.configure(tune=True)


def _loop(dev, sizes):
    local = None if focl.configure().tune else 256
    prog, x, y = dev.compile(SOURCE), dev.zeros(max(sizes)), dev.zeros(max(sizes))

    def loop():
        for one, other in zip(sizes[::2], sizes[1::2], strict=True):
            prog.smooth[one](one, x, y, local=local)
            prog.relax[other](other, y, x, local=local)
        dev.sync()

    return loop


def _their_loop(peer, program, sizes):
    smooth, relax = (peer.kernel(program, name, TYPES) for name in ("smooth", "relax"))
    x, y = (peer.upload(np.zeros(max(sizes), "float32")) for _ in range(2))
    queue = peer.queue

    def loop():
        for one, other in zip(sizes[::2], sizes[1::2], strict=True):
            smooth(queue, (one + 255 & -256,), (256,), one, x, y)
            relax(queue, (other + 255 & -256,), (256,), other, y, x)
        queue.finish()

    return loop


def _in_threads(functions):
    if len(functions) == 1:
        return functions[0]
    pool = ThreadPoolExecutor(len(functions))
    return lambda: [each.result() for each in list(map(pool.submit, functions))]


def _trips_in_threads(dev, count):
    prog = dev.compile(SOURCE)
    return _in_threads([_trips(dev, prog) for _ in range(count)])


def _trips(dev, prog):
    n, queue, host = TRIP_ITEMS, dev.queue(), np.ones(TRIP_ITEMS, "float32")
    with queue:
        x, y = dev.zeros(n), dev.zeros(n)

    def trips():
        with queue:
            for _ in range(TRIPS):
                x.write(host)
                for _ in range(5):
                    prog.relax[n](n, x, y)
                y.numpy(out=host)

    return trips


def _their_trips(peer, program):
    n, queue, host = TRIP_ITEMS, cl.CommandQueue(peer.context), np.ones(TRIP_ITEMS, "float32")
    relax, x, y = peer.kernel(program, "relax", TYPES), peer.upload(host), peer.upload(host)

    def trips():
        for _ in range(TRIPS):
            upload = cl.enqueue_copy(queue, x, host, is_blocking=False)
            for _ in range(5):
                relax(queue, (n,), (256,), n, x, y)
            cl.enqueue_copy(queue, host, y)
            del upload  # Any sooner, this would wait.

    return trips


def _longest_call(dev):
    n = 1501 if dev.type == "cpu" else 6007
    row_sums, x, y = dev.compile(SOURCE).row_sums, dev.zeros((n, n)), dev.zeros(n)

    def step():
        row_sums[n](n, x, y)
        dev.sync()

    step()
    longest, deadline = 0, time.perf_counter() + (4 if focl.configure().tune else 0.5)
    while time.perf_counter() < deadline:
        longest = max(longest, seconds_of(step))
    return longest
