import numpy as np
import pyopencl.array as cla
from pyopencl import clmath
from pyopencl.algorithm import copy_if
from pyopencl.elementwise import ElementwiseKernel

from benchmarks.jobs.device import new_queue, noise


def formula(on_gpu):
    queue, size = new_queue(), 30_000_000 if on_gpu else 2_000_000
    x, y = (cla.to_device(queue, noise(size, seed=seed)) for seed in range(2))

    def one_pass():
        radius = clmath.sqrt(x * x + y * y)
        return cla.sum(clmath.exp(-radius) * clmath.cos(3 * radius) + 0.5 * x).get()

    return one_pass


def solver(on_gpu):
    queue, size = new_queue(), 2_000_000 if on_gpu else 200_000
    b = cla.to_device(queue, noise(size))
    apply = ElementwiseKernel(
        queue.context,
        "float *out, float *p",
        "out[i] = 2.1f * p[i] - (i ? p[i - 1] : 0) - (i + 1 < n ? p[i + 1] : 0)",
    )

    def one_pass():
        x, r, p = cla.zeros_like(b), b.copy(), b.copy()
        norm = cla.dot(r, r).get()
        for _ in range(30):
            apply(q := cla.empty_like(p), p)
            step = norm / cla.dot(p, q).get()
            x, r = x + step * p, r - step * q
            norm, previous = cla.dot(r, r).get(), norm
            p = r + (norm / previous) * p
        return x.get()

    return one_pass


def selection(on_gpu):
    queue, values = new_queue(), (1000 * noise(12_000_000 if on_gpu else 2_000_000)).astype("int32")

    def one_pass():
        chosen, count, _ = copy_if(cla.to_device(queue, values), "ary[i] > 300")
        return cla.cumsum(chosen[: int(count.get())], np.int64).get()

    return one_pass
