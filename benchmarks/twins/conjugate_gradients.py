import math

import numpy as np
import pyopencl as cl

from examples import conjugate_gradients as example
from examples.conjugate_gradients import GROUP, MOST_GROUPS, TOLERANCE


def run(peer, matrix, rhs):
    n = rhs.size
    groups = min(math.ceil(n / GROUP), MOST_GROUPS)
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    multiply = peer.kernel(program, "multiply", [np.int32] + [None] * 5)
    combine = peer.kernel(program, "combine", [np.int32, np.float64, None, np.float64, None])
    partial_dots = peer.kernel(program, "partial_dots", [np.int32] + [None] * 4)
    queue, (size, group) = peer.queue, peer.grid(n)
    csr = [peer.upload(part) for part in (matrix.indptr, matrix.indices, matrix.data)]
    x, direction, product = (peer.empty(rhs.nbytes) for _ in range(3))
    residual = peer.upload(rhs)
    cl.enqueue_fill_buffer(queue, x, np.float64(0), 0, rhs.nbytes)
    cl.enqueue_copy(queue, direction, residual)
    shared, partial, sums = cl.LocalMemory(GROUP * 8), peer.empty(groups * 8), np.empty(groups)

    def dot(a, b):
        partial_dots(queue, (groups * GROUP,), (GROUP,), n, a, b, shared, partial)
        return peer.download(partial, sums).sum()

    error = dot(residual, residual)
    goal = TOLERANCE**2 * error
    while error > goal:
        multiply(queue, size, group, n, *csr, direction, product)
        stride = error / dot(direction, product)
        combine(queue, size, group, n, stride, direction, 1, x)
        combine(queue, size, group, n, -stride, product, 1, residual)
        previous, error = error, dot(residual, residual)
        combine(queue, size, group, n, 1, residual, error / previous, direction)
    return peer.download(x, np.empty_like(rhs))
