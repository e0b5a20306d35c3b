import numpy as np
import pyopencl as cl

from benchmarks.jobs.device import new_queue, noise

_FLAGS = cl.mem_flags
_ADD = """
__kernel void add(__global const float *a, __global const float *b, __global float *sum) {
    int i = get_global_id(0);
    sum[i] = a[i] + b[i];
}"""
_HEAT = """
__kernel void diffuse(__global const float *u, __global float *next, int n, float rate) {
    int i = get_global_id(0), j = get_global_id(1);
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1) {
        int at = i * n + j;
        next[at] = u[at] + rate * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4 * u[at]);
    }
}"""


def addition(on_gpu):
    queue = new_queue()
    a, b = (noise(10_000_000 if on_gpu else 4_000_000, seed=seed) for seed in range(2))

    def one_pass():
        inputs = [
            cl.Buffer(queue.context, _FLAGS.READ_ONLY | _FLAGS.COPY_HOST_PTR, hostbuf=each)
            for each in (a, b)
        ]
        output = cl.Buffer(queue.context, _FLAGS.WRITE_ONLY, a.nbytes)
        cl.Program(queue.context, _ADD).build().add(queue, a.shape, None, *inputs, output)
        cl.enqueue_copy(queue, result := np.empty_like(a), output)
        return result

    return one_pass


def _two_copies(queue, start):
    flags = _FLAGS.READ_WRITE | _FLAGS.COPY_HOST_PTR
    return [cl.Buffer(queue.context, flags, hostbuf=start) for _ in range(2)]


def heat(on_gpu):
    queue, size = new_queue(), 2000 if on_gpu else 400
    program, start = cl.Program(queue.context, _HEAT).build(), noise(size, size)

    def one_pass():
        u, v = _two_copies(queue, start)
        for _ in range(200):
            program.diffuse(queue, start.shape, None, u, v, np.int32(size), np.float32(0.2))
            u, v = v, u
        cl.enqueue_copy(queue, result := np.empty_like(start), u)
        return result

    return one_pass


def careful(on_gpu):
    """It leaves nothing to gain, and so shows what the hooks cost."""
    queue, start = new_queue(), noise(64, 64)
    diffuse = cl.Kernel(cl.Program(queue.context, _HEAT).build(), "diffuse")
    diffuse.set_scalar_arg_dtypes([None, None, np.int32, np.float32])
    buffers, result = _two_copies(queue, start), np.empty_like(start)

    def one_pass():
        u, v = buffers
        cl.enqueue_copy(queue, u, start)
        for _ in range(2000):
            diffuse(queue, start.shape, (16, 16), u, v, 64, 0.2)
            u, v = v, u
        cl.enqueue_copy(queue, result, u)
        return result

    return one_pass


def everything(on_gpu):
    """A thousand commands of every usual kind, with new objects for each."""
    queue, start = new_queue(), noise(16, 16)
    program = cl.Program(queue.context, _HEAT).build()

    def one_pass():
        for turn in range(250):
            u, v = _two_copies(queue, start)
            scratch = cl.Buffer(queue.context, _FLAGS.READ_WRITE, (128 << 10) + 64 * turn)
            cl.enqueue_copy(queue, scratch, start)
            cl.enqueue_copy(queue, v, scratch, byte_count=start.nbytes)
            program.diffuse(queue, start.shape, None, u, v, np.int32(16), np.float32(0.2))
            cl.enqueue_copy(queue, result := np.empty_like(start), v)
        return result

    return one_pass
