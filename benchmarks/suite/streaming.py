"""Kernels that stream through arrays or do arithmetic on each element."""

from numpy import float32, float64, int32

from .case import Problem, case, zeros


@case("""
kernel void saxpy(float a, global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}""")
def saxpy(draw):
    n = draw.extent(32_000_000)
    return Problem((n,), [float32(0.001), draw.floats(n), draw.floats(n), int32(n)])


@case("""
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void triad(global double *a, global const double *b, global const double *c,
                  double s, int n) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    a[i] = b[i] + s * c[i];
}""")
def triad(draw):
    n = draw.extent(16_000_000)
    b, c = draw.rng.random((2, n))
    return Problem((n,), [zeros(n, dtype="float64"), b, c, float64(3), int32(n)])


@case("""
kernel void calibrate(global const ushort *raw, global const float *dark,
                      global const float *flat, global float *out, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float signal = raw[i] - dark[i];
    out[i] = signal > 0 ? signal / flat[i] : 0;
}""")
def calibrate(draw):
    n = draw.extent(24_000_000)
    raw = draw.integers(n, below=4096, dtype="uint16")
    dark, flat = draw.floats(n, high=100), draw.floats(n, low=0.8, high=1.2)
    return Problem((n,), [raw, dark, flat, zeros(n), int32(n)])


@case("""
kernel void grayscale(global const uchar *rgb, global uchar *gray, int n) {
    int i = get_global_id(0);
    if (i < n)
        gray[i] = 0.299f * rgb[3 * i] + 0.587f * rgb[3 * i + 1] + 0.114f * rgb[3 * i + 2];
}""")
def grayscale(draw):
    n = draw.extent(48_000_000)
    rgb = draw.integers(n, 3, below=256, dtype="uint8")
    return Problem((n,), [rgb, zeros(n, dtype="uint8"), int32(n)])


@case("""
kernel void leapfrog(global float *position, global float *velocity, global const float *force,
                     float dt, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    for (int k = 0; k < 3; k++) {
        velocity[3 * i + k] += dt * force[3 * i + k];
        position[3 * i + k] += dt * velocity[3 * i + k];
    }
}""")
def leapfrog(draw):
    n = draw.extent(8_000_000)
    position, velocity, force = draw.floats(3, n, 3, low=-1)
    return Problem((n,), [position, velocity, force, float32(1e-3), int32(n)])


@case("""
float normal_cdf(float x) { return 0.5f * erfc(-x * M_SQRT1_2_F); }

kernel void black_scholes(global const float *spot, global const float *strike,
                          global const float *years, global float *call,
                          float rate, float sigma, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float spread = sigma * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
    call[i] = spot[i] * normal_cdf(d1)
            - strike[i] * exp(-rate * years[i]) * normal_cdf(d1 - spread);
}""")
def black_scholes(draw):
    n = draw.extent(8_000_000, power=1.5)
    spot, strike = draw.floats(2, n, low=5, high=100)
    years = draw.floats(n, low=0.25, high=10)
    return Problem((n,), [spot, strike, years, zeros(n), float32(0.02), float32(0.3), int32(n)])


@case("""
kernel void logistic_map(global const float *rate, global float *out, int steps, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float x = 0.5f;
    for (int t = 0; t < steps; t++)
        x = rate[i] * x * (1 - x);
    out[i] = x;
}""")
def logistic_map(draw):
    n = draw.extent(4_000_000, power=2)
    rate = draw.floats(n, low=2.5, high=4)
    return Problem((n,), [rate, zeros(n), int32(draw.between(200, 400)), int32(n)])


CASES = [saxpy, triad, calibrate, grayscale, leapfrog, black_scholes, logistic_map]
