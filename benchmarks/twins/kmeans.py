import math

import numpy as np
import pyopencl as cl

from examples import kmeans as example


def run(peer, points, guesses, rounds):
    n, dims = points.shape
    k = len(guesses)
    blocks = math.isqrt(n)
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    assign = peer.kernel(program, "assign", [np.int32] * 3 + [None] * 3)
    add_up = peer.kernel(program, "add_up", [np.int32] * 4 + [None] * 3)
    move_centres = peer.kernel(program, "move_centres", [np.int32] * 3 + [None] * 2)
    queue = peer.queue
    per_point, per_block, per_centre = peer.grid(n), peer.grid(dims + 1, blocks), peer.grid(dims, k)
    points, centres = peer.upload(points), peer.upload(guesses)
    labels, totals = peer.empty(n * 4), peer.empty(blocks * k * (dims + 1) * 4)

    for _ in range(rounds):
        assign(queue, *per_point, n, dims, k, points, centres, labels)
        cl.enqueue_fill_buffer(queue, totals, np.float32(0), 0, totals.size)
        add_up(queue, *per_block, n, dims, k, blocks, points, labels, totals)
        move_centres(queue, *per_centre, dims, k, blocks, totals, centres)
    return peer.download(centres, np.empty_like(guesses))
