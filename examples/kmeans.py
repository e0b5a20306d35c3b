"""Clusters in a cloud of points. Shows a loop that stays on the device, and its profile."""

import math
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2

import focl

KERNELS = Path(__file__).with_suffix(".cl")


def run(dev, points, guesses, rounds):
    """The centres of the clusters, after `rounds` rounds that start from `guesses`."""
    n, dims = points.shape
    k = len(guesses)
    blocks = math.isqrt(n)
    prog = dev.compile(KERNELS)
    points = dev.array(points, name="points", access="r")
    centres = dev.array(guesses, name="centres")
    labels = dev.empty(n, "int32")
    totals = dev.empty((blocks, k, dims + 1), "float32")

    for _ in range(rounds):
        prog.assign[n](n, dims, k, points, centres, labels)
        totals.fill(0)
        prog.add_up[dims + 1, blocks](n, dims, k, blocks, points, labels, totals)
        prog.move_centres[dims, k](dims, k, blocks, totals, centres)
    return centres.numpy()


def problem(n, dims, k, rounds):
    rng = np.random.default_rng(0)
    truth = 3 * rng.standard_normal((k, dims), "float32")
    points = truth[np.arange(n) % k] + rng.standard_normal((n, dims), "float32")
    return points, points[:k].copy(), rounds


def main():
    points, guesses, rounds = problem(n=20_011, dims=13, k=7, rounds=10)
    dev = focl.device()
    with dev.profile() as prof:
        centres = run(dev, points, guesses, rounds)
    print(prof)
    expected, _ = kmeans2(points, guesses, rounds, minit="matrix")
    np.testing.assert_allclose(centres, expected, atol=5e-3)
    print(f"Found {len(centres)} centres among {len(points):,} points. SciPy agrees.")


if __name__ == "__main__":
    main()
