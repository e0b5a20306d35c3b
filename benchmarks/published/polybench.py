"""The launches of twelve programs of PolyBench/GPU."""

import numpy as np

TILE = 32, 8
SCALES = 32412.0, 2123.0


def convolution_2d(host, n, passes):
    image, result = host.random(n, n), host.zeros(n, n)
    for _ in range(passes):
        host.launch("Convolution2D_kernel", (n, n), TILE, image, result, n, n)


def convolution_3d(host, n, passes):
    volume, result = host.random(n, n, n), host.zeros(n, n, n)
    for plane in [*range(1, n - 1)] * passes:
        host.launch("Convolution3D_kernel", (n, n), TILE, volume, result, n, n, n, plane)


def two_products(host, n):
    a, b, c, d = (host.random(n, n) for _ in range(4))
    ab = host.zeros(n, n)
    host.launch("mm2_kernel1", (n, n), TILE, ab, a, b, n, n, n, n, *SCALES)
    host.launch("mm2_kernel2", (n, n), TILE, ab, c, d, n, n, n, n, *SCALES)


def atax(host, n):
    a, x, y, ax = host.random(n, n), host.random(n), host.zeros(n), host.zeros(n)
    host.launch("atax_kernel1", n, 32, a, x, ax, n, n)
    host.launch("atax_kernel2", n, 32, a, y, ax, n, n)


def correlation(host, n):
    data, means, deviations = host.random(n, n), host.zeros(n), host.zeros(n)
    host.launch("mean_kernel", n, 256, means, data, float(n), n, n)
    host.launch("std_kernel", n, 256, means, deviations, data, float(n), 0.005, n, n)
    host.launch("reduce_kernel", (n, n), TILE, means, deviations, data, float(n), n, n)
    host.launch("corr_kernel", n, 256, host.zeros(n, n), data, n, n)


def fdtd(host, n, steps):
    waves = [host.random(n, n) for _ in range(3)]
    source = host.array(np.arange(steps, dtype="float32"))
    for step in range(steps):
        host.launch("fdtd_kernel1", (n, n), TILE, source, *waves, step, n, n)
        host.launch("fdtd_kernel2", (n, n), TILE, *waves, n, n)
        host.launch("fdtd_kernel3", (n, n), TILE, *waves, n, n)


def gemm(host, n):
    matrices = [host.random(n, n) for _ in range(3)]
    host.launch("gemm", (n, n), TILE, *matrices, *SCALES, n, n, n)


def gemver(host, n):
    a, x, w = host.random(n, n), host.zeros(n), host.zeros(n)
    *factors, y, z = (host.random(n) for _ in range(6))
    alpha, beta = SCALES
    host.launch("gemver_kernel1", (n, n), TILE, a, *factors, n)
    host.launch("gemver_kernel2", n, 256, a, x, y, z, beta, n)
    host.launch("gemver_kernel3", n, 256, a, x, w, alpha, n)


def jacobi(host, n, steps):
    a, b = host.random(n), host.random(n)
    for _ in range(steps):
        host.launch("runJacobi1D_kernel1", n, 256, a, b, n)
        host.launch("runJacobi1D_kernel2", n, 256, a, b, n)


def lu(host, n):
    a = host.nonsingular(n)
    for column in range(n):
        rest = n - column - 1
        host.launch("lu_kernel1", rest, 256, a, column, n)
        host.launch("lu_kernel2", (rest, rest), TILE, a, column, n)


def mvt(host, n):
    a = host.random(n, n)
    for kernel in ("mvt_kernel1", "mvt_kernel2"):
        host.launch(kernel, n, 32, a, host.random(n), host.random(n), n)


def syrk(host, n):
    host.launch("syrk_kernel", (n, n), TILE, host.random(n, n), host.random(n, n), *SCALES, n, n)
