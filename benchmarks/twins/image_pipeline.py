from itertools import cycle

import numpy as np
import pyopencl as cl

from examples import image_pipeline as example


def run(peer, frames, dark, gain):
    height, width = dark.shape
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    calibrate = peer.kernel(program, "calibrate", [np.int32] * 2 + [None] * 4)
    blur = peer.kernel(program, "blur", [np.int32] * 4 + [None] * 3)
    sobel = peer.kernel(program, "sobel", [np.int32] * 2 + [None] * 2)
    size, group = peer.grid(width, height)
    lanes = [_lane(peer, width * height) for _ in range(example.QUEUES)]
    dark, gain, weights = map(peer.upload, (dark, gain, example.WEIGHTS))
    edges = np.empty(frames.shape, "float32")

    # Dropping the event of a transfer would wait for it.
    transfers = []
    for frame, out, (queue, raw, a, b) in zip(frames, edges, cycle(lanes), strict=False):
        transfers.append(cl.enqueue_copy(queue, raw, frame, is_blocking=False))
        calibrate(queue, size, group, width, height, raw, dark, gain, a)
        blur(queue, size, group, width, height, 1, 0, weights, a, b)
        blur(queue, size, group, width, height, 0, 1, weights, b, a)
        sobel(queue, size, group, width, height, a, b)
        transfers.append(cl.enqueue_copy(queue, out, b, is_blocking=False))
    cl.wait_for_events(transfers)
    return edges


def _lane(peer, pixels):
    """A queue, and the buffers that its frames reuse."""
    buffers = [peer.empty(pixels * itemsize) for itemsize in (2, 4, 4)]
    return cl.CommandQueue(peer.context), *buffers
