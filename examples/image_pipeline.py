"""Edges in a stack of detector frames. Shows a pool of queues overlapping transfers and kernels."""

from pathlib import Path

import numpy as np
from scipy import ndimage

import focl

KERNELS = Path(__file__).with_suffix(".cl")
WEIGHTS = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1], "float32") / 256
QUEUES = 3


def run(dev, frames, dark, gain):
    """The strength of the edge at each pixel of each frame."""
    height, width = dark.shape
    size = width, height
    prog = dev.compile(KERNELS)
    dark, gain, weights = (dev.array(host, access="r") for host in (dark, gain, WEIGHTS))
    edges = np.empty(frames.shape, "float32")

    # focl orders the work across the queues, and hands each frame's arrays on to a later frame.
    queues = dev.queue_pool(QUEUES)
    for frame, out in zip(frames, edges, strict=True):
        with queues.next():
            raw = dev.empty(frame.shape, "uint16")
            a = dev.empty(frame.shape, "float32")
            b = dev.empty(frame.shape, "float32")
            raw.write_async(frame)
            prog.calibrate[size](width, height, raw, dark, gain, a)
            prog.blur[size](width, height, 1, 0, weights, a, b)
            prog.blur[size](width, height, 0, 1, weights, b, a)
            prog.sobel[size](width, height, a, b)
            b.read_async(out)
    dev.sync()
    return edges


def problem(count, width, height):
    """A bright disc that crosses a noisy detector."""
    rng = np.random.default_rng(0)
    dark = rng.uniform(90, 110, (height, width)).astype("float32")
    gain = rng.uniform(0.9, 1.1, (height, width)).astype("float32")
    y, x = np.ogrid[:height, :width]
    disc = np.hypot(x - width / 2, y - height / 2) < height / 5
    frames = rng.integers(100, 150, (count, height, width), "uint16")
    for index, frame in enumerate(frames):
        frame[np.roll(disc, 3 * index, axis=1)] += 1000
    return frames, dark, gain


def reference(frames, dark, gain):
    def edges(image):
        for axis in (1, 0):
            image = ndimage.correlate1d(image, WEIGHTS, axis, mode="nearest")
        return np.hypot(*(ndimage.sobel(image, axis, mode="nearest") for axis in (0, 1)))

    return np.stack([edges((frame - dark) * gain) for frame in frames])


def main():
    inputs = problem(count=11, width=487, height=195)
    edges = run(focl.device(), *inputs)
    np.testing.assert_allclose(edges, reference(*inputs), atol=0.02)
    print(f"{(edges > 1000).mean():.2%} of the pixels lie on an edge. SciPy agrees.")


if __name__ == "__main__":
    main()
