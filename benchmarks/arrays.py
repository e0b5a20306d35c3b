"""Operations on arrays.

Each operation runs on float32 arrays of 10 thousand and of 30 million elements, or 3 million on a
CPU. It makes a new result each time. A sample is about a millisecond of calls and one wait, and a
sum is read back on each call. The peers are `pyopencl.array`, which gets a memory pool, and CuPy
where it is installed. Where `pyopencl.array` has no such operation, the peer is PyOpenCL's radix
sort, or a plain kernel that is launched with no checks and sets no target.
The matrices are as square as the size allows.
"""

import importlib.util
import math
import time
from functools import partial

import numpy as np
import pyopencl.array as cla
from pyopencl.algorithm import RadixSort
from pyopencl.tools import ImmediateAllocator, MemoryPool

from benchmarks.harness import NO_SLOWER, AtLeast, Peer, Row, geometric_mean, pairs_of, seconds_of

HEADLINE = ("sum to the host", "add", "cast", "scan")
# Both focl and CuPy spell them so. `m` is a matrix, and `x` and `y` are vectors.
FORMULAS = {
    "sum to the host": "float(x.sum())",
    "add": "x + y",
    "cast": "x.astype('float64')",
    "scan": "x.cumsum()",
    "dot": "x.dot(y)",
    "sums of rows": "m.sum(axis=1)",
    "sums of columns": "m.sum(axis=0)",
    "strided copy": "m[:, ::2].copy()",
    "transpose": "m.T.copy()",
    "argsort": "x.argsort()",
}
PLAIN_KERNELS = """
kernel void sums(int n, int down, int along, global const float *m, global float *out) {
    int i = get_global_id(0);
    float sum = 0;
    if (i >= n) return;
    for (int j = 0; j < n; j++) sum += m[i * down + j * along];
    out[i] = sum;
}
kernel void gather(int w, int h, int down, int along, global const float *m, global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) out[y * w + x] = m[y * down + x * along];
}"""


def rows(dev):
    peer, measured = Peer(dev), {}
    for size in (10_000, 3_000_000 if dev.type == "cpu" else 30_000_000):
        x, y = np.random.default_rng(0).random((2, size), "float32")
        side = math.isqrt(size)
        data = {"x": x, "y": y, "m": x[: side * side].reshape(side, side)}
        ours = _calls({name: dev.array(each) for name, each in data.items()})
        rivals = {"`pyopencl.array`": (_with_pyopencl(peer, **data), peer.queue.finish)}
        if dev.info.is_nvidia and importlib.util.find_spec("cupy"):
            import cupy

            arrays = {name: cupy.asarray(each) for name, each in data.items()}
            rivals["CuPy"] = _calls(arrays), cupy.cuda.Device().synchronize
        for name, call in ours.items():
            own = _sampler(call, dev.sync, warm_up=1)
            for rival, (calls, sync) in rivals.items():
                target = AtLeast(gpu=0.7) if rival == "CuPy" else AtLeast(NO_SLOWER, NO_SLOWER)
                if rival != "CuPy" and isinstance(calls[name], partial):
                    rival, target = "a plain kernel", None
                times = pairs_of(own, _sampler(calls[name], sync), seconds=0.1)
                row = Row.compared(f"{name}, {size:,}", times, peer=rival, target=target)
                if name in HEADLINE:
                    measured.setdefault(rival, []).append(row)
                yield row
    for rival, each in measured.items():
        target = AtLeast(gpu=1 if rival == "CuPy" else 2)
        yield geometric_mean(
            f"geometric mean: {', '.join(HEADLINE)}", each, peer=rival, target=target
        )


def _calls(arrays):
    return {name: eval(f"lambda: {formula}", arrays) for name, formula in FORMULAS.items()}


def _sampler(call, sync, warm_up=0.02):
    def repeat(count):
        for _ in range(count):
            call()
        sync()

    repeat(1)
    count = max(int(1e-3 / seconds_of(repeat, 3) * 3), 1)
    deadline = time.perf_counter() + warm_up
    while time.perf_counter() < deadline:
        repeat(count)
    return lambda: seconds_of(repeat, count) / count


def _with_pyopencl(peer, x, y, m):
    queue, n = peer.queue, len(m)
    pool = MemoryPool(ImmediateAllocator(queue))
    x, y, m = (cla.to_device(queue, each, allocator=pool) for each in (x, y, m))
    program = peer.build(PLAIN_KERNELS)
    sums = peer.kernel(program, "sums", [np.int32] * 3 + [None] * 2)
    gather = peer.kernel(program, "gather", [np.int32] * 4 + [None] * 2)
    # The numbers are not negative, so their bits sort as they do.
    sort = RadixSort(peer.context, "uint *keys, long *places", "keys[i]", ["keys", "places"])

    def launch(kernel, shape, *steps):
        out = pool.allocate(4 * math.prod(shape))
        kernel(queue, *peer.grid(*shape), *shape, *steps, m.data, out)

    def argsort():
        places = cla.arange(queue, x.size, dtype=np.int64, allocator=pool)
        sort(x.view(np.uint32), places, key_bits=32, allocator=pool)

    return {
        "sum to the host": lambda: cla.sum(x).get(),
        "add": lambda: x + y,
        "cast": lambda: x.astype(np.float64),
        "scan": lambda: cla.cumsum(x),
        "dot": lambda: cla.dot(x, y),
        "sums of rows": partial(launch, sums, (n,), n, 1),
        "sums of columns": partial(launch, sums, (n,), 1, n),
        "strided copy": partial(launch, gather, ((n + 1) // 2, n), n, 2),
        "transpose": partial(launch, gather, (n, n), 1, n),
        "argsort": argsort,
    }
