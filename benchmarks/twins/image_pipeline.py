from itertools import cycle

import numpy as np
import pyopencl as cl

from examples import image_pipeline as example


def run(peer, frames, dark, gain, edges=None):
    height, width = dark.shape
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    calibrate = peer.kernel(program, "calibrate", [np.int32] * 2 + [None] * 4)
    blur = peer.kernel(program, "blur", [np.int32] * 4 + [None] * 3)
    sobel = peer.kernel(program, "sobel", [np.int32] * 2 + [None] * 2)
    size, group = peer.grid(width, height)
    lanes = [_lane(peer, width * height) for _ in range(example.QUEUES)]
    dark, gain, weights = map(peer.upload, (dark, gain, example.WEIGHTS))
    edges = np.empty(frames.shape, "float32") if edges is None else edges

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


def pinned(peer, frames, dark, gain):
    """A run whose frames and results already lie in pinned memory, which is not timed."""
    stack, edges = _pinned(peer, frames.shape, frames.dtype), _pinned(peer, frames.shape, "float32")
    stack[...] = frames
    return lambda: run(peer, stack, dark, gain, edges)


def _pinned(peer, shape, dtype):
    nbytes = np.prod(shape) * np.dtype(dtype).itemsize
    buffer = cl.Buffer(peer.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    return cl.enqueue_map_buffer(peer.queue, buffer, flags, 0, shape, dtype)[0]


def _lane(peer, pixels):
    """A queue, and the buffers that its frames reuse."""
    buffers = [peer.empty(pixels * itemsize) for itemsize in (2, 4, 4)]
    return cl.CommandQueue(peer.context), *buffers
