"""Programs with a planted slowness, and their healthy twins: `planted.py NAME slow|healthy`."""

import sys
import time

import numpy as np
import pyopencl as cl

import focl

SLOW = sys.argv[2] == "slow"
dev = focl.device()
ON_CPU = dev.type == "cpu"
SIDE = 1024 if ON_CPU else 4096
N = SIDE * SIDE
TYPES = [None, None, np.int32]
OPTIONS = {"SLOW": int(SLOW), "BY_COLUMN": int(SLOW == ON_CPU)}
KERNELS = """
#define KERNEL(name) kernel void name(global const float *x, global float *y, int n)
KERNEL(orbit) {
    float z = x[get_global_id(0)];
    for (int turn = 0; turn < n; turn++) z = 3.7f * z * (1 - z);
    y[get_global_id(0)] = z;
}
KERNEL(decay) {
    float z = x[get_global_id(0)];
#if SLOW
    for (int t = 0; t < n; t++) z = 0.3 / (z + 0.7);  // stray_literal: double precision
#else
    for (int t = 0; t < n; t++) z = 0.3f / (z + 0.7f);
#endif
    y[get_global_id(0)] = z;
}
float wave(float phase) {
#if SLOW
    return sin(2 * M_PI * phase) * cos(phase / M_PI);  // stray_constant: double precision
#else
    return sin(2 * M_PI_F * phase) * cos(phase / M_PI_F);
#endif
}
KERNEL(waves) { y[get_global_id(0)] = wave(wave(x[get_global_id(0)])); }
KERNEL(smooth) {
    int row = get_global_id(1 - SLOW), at = row * n + get_global_id(SLOW);
    if (row > 0) y[at] = x[at] + x[at - n];  // crossed_ids: neighbouring accesses
}
KERNEL(multiply) {
    int i = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < n; j++)
        sum += x[BY_COLUMN ? j * n + i : i * n + j] * x[j];  // wrong_layout: neighbouring accesses
    y[i] = sum;
}
KERNEL(strided) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] = sqrt(x[i]) + 1;
}
KERNEL(scale) { y[n + get_global_id(0)] = 2 * x[n + get_global_id(0)]; }
"""
TURNS = 10 if ON_CPU else 2000
host = np.random.default_rng(0).random(N, "float32")


def for_a_while(seconds=0.4):
    """Yields about as many steps as take that long, to a caller who waits in each."""
    yield
    deadline, steps = time.perf_counter() + seconds, 0
    while (steps := steps + 1) < 10 or time.perf_counter() < deadline:
        yield


def with_focl():
    return dev.compile(KERNELS, defines=OPTIONS), dev.array(host), dev.zeros(N)


def repeat(launch, wait):
    for _ in for_a_while():
        for _ in range(10):
            launch()
        wait()


class WithPyOpenCL:
    def __init__(self):
        self.context = cl.Context([dev.cl])
        self.queue, self.program = cl.CommandQueue(self.context), self.build()
        self.x, self.y = self.upload(host), self.upload(host)
        self.orbit = self.kernel("orbit")

    def build(self):
        options = [f"-D{name}={value}" for name, value in OPTIONS.items()]
        return cl.Program(self.context, KERNELS).build(options)  # rebuilt: was built

    def upload(self, data):
        flags = cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=data)  # new_buffers: uploaded again

    def kernel(self, name):
        kernel = cl.Kernel(self.program, name)
        kernel.set_scalar_arg_dtypes(TYPES)
        return kernel

    def repeat(self, name, size, local, n):
        kernel, given = self.kernel(name), (self.queue, size, local, self.x, self.y, n)
        launch = lambda: kernel(*given)  # noqa: E731  # tiny_groups: work-groups of 1
        repeat(launch, self.queue.finish)

    def work(self):
        self.orbit(self.queue, (N,), None, self.x, self.y, TURNS)


def stray_literal():
    prog, x, y = with_focl()
    repeat(lambda: prog.decay[N](x, y, TURNS // 5), dev.sync)


def stray_constant():
    WithPyOpenCL().repeat("waves", (N // 64 if ON_CPU else N,), None, 0)


def crossed_ids():
    WithPyOpenCL().repeat("smooth", (SIDE, SIDE), (64, 1), SIDE)


def wrong_layout():
    side = 2048 if ON_CPU else 20480
    prog, matrix, y = with_focl()[0], dev.zeros((side, side)), dev.zeros(side)
    repeat(lambda: prog.multiply[side](matrix, y, side, local=64), dev.sync)


def tiny_groups():
    WithPyOpenCL().repeat("orbit", (N,), (1 if SLOW else 256,), TURNS // 10)


def one_item():
    prog, x, y = with_focl()
    items, n = (1, N if ON_CPU else N // 256) if SLOW else (N, N)
    repeat(lambda: prog.strided[items](x, y, n), dev.sync)  # one_item: 1 work-item


def row_by_row():
    ours = WithPyOpenCL()
    scale, size = ours.kernel("scale"), 256 if SLOW else N
    for _ in for_a_while():
        for start in range(0, 200 * size, size):
            scale(ours.queue, (size,), None, ours.x, ours.y, start % N)  # row_by_row: launching
        ours.queue.finish()


def element_reads():
    prog, x, y = with_focl()
    for _ in for_a_while():
        prog.orbit[N](x, y, TURNS)
        if SLOW:
            sum(y[i] for i in range(1200))  # element_reads: blocking reads of 4 B
        else:
            y[:1200].numpy().sum()


def probe_reads():
    ours, value = WithPyOpenCL(), np.empty(1, "float32")
    for _ in for_a_while():
        ours.work()
        for at in range(0, 4000 if SLOW else 4, 4):
            cl.enqueue_copy(ours.queue, value, ours.y, src_offset=at)  # probe_reads: blocking reads


def same_weights():
    prog, x, y = with_focl()
    for _ in for_a_while():
        for _ in range(10):
            if SLOW:
                x.write(host)  # same_weights: uploaded again
            prog.scale[N](x, y, 0)
        dev.sync()


def new_buffers():
    ours = WithPyOpenCL()
    scale = ours.kernel("scale")
    weights = lambda: ours.upload(host) if SLOW else ours.x  # noqa: E731
    repeat(lambda: scale(ours.queue, (N,), None, weights(), ours.y, 0), ours.queue.finish)


def round_trip():
    prog, x, y = with_focl()
    for _ in for_a_while():
        for _ in range(5):
            prog.orbit[N](x, y, 1)
            if SLOW:
                x.write(y.numpy(out=host))  # round_trip: just been downloaded
            else:
                focl.swap(x, y)
        dev.sync()


def recompiled():
    prog, x, y = with_focl()
    for step in range(8):
        if SLOW:
            prog = dev.compile(KERNELS, defines=OPTIONS | {"STEP": step})  # recompiled: was built
        prog.orbit[N](x, y, TURNS)


def rebuilt():
    ours = WithPyOpenCL()
    for _ in range(8):
        ours.work()
        ours.program = ours.build() if SLOW else ours.program
    ours.queue.finish()


def fetched():
    ours = WithPyOpenCL()
    program, given = ours.program, (ours.queue, (4096,), None, ours.x, ours.y, np.int32(1))
    if not SLOW:
        repeat(ours.work, ours.queue.finish)
    for _ in range(2000 * SLOW):
        program.orbit(*given)  # fetched: was created


def host_analysis():
    prog, x, y = with_focl()
    for _ in for_a_while():
        prog.orbit[N](x, y, TURNS)
        dev.sync()
        if SLOW:
            np.sort(host)  # host_analysis: while the host ran `np.sort(host)
        _ = len(host)


def python_loop():
    ours = WithPyOpenCL()
    for _ in for_a_while():
        ours.work()
        ours.queue.finish()
        sum(range(1_000_000 * SLOW))  # python_loop: while the host ran `sum(


def unpinned_on_a_gpu():
    prog, x, y = with_focl()
    frame = np.empty(1 << 19, "float32") if SLOW else dev.pinned(1 << 19)
    for step in range(2000):
        prog.orbit[frame.size](x, y, 200 + step % 50)
        y[: frame.size].numpy(out=frame)  # unpinned_on_a_gpu: pinned memory


globals()[sys.argv[1]]()
