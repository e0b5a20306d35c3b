"""Kernels in which each item loops over a row or a record."""

import numpy as np
from numpy import int32

from .case import Problem, case, zeros


@case("""
kernel void matvec(global const float *a, global const float *x, global float *y,
                   int rows, int cols) {
    int i = get_global_id(0);
    if (i >= rows) return;
    float sum = 0;
    for (int j = 0; j < cols; j++)
        sum += a[i * cols + j] * x[j];
    y[i] = sum;
}""")
def matvec(draw):
    rows, cols = draw.extent(200_000), draw.between(200, 400)
    a, x = draw.floats(rows, cols), draw.floats(cols)
    return Problem((rows,), [a, x, zeros(rows), int32(rows), int32(cols)])


@case("""
kernel void softmax(global const float *logits, global float *p, int rows, int classes) {
    int i = get_global_id(0);
    if (i >= rows) return;
    global const float *row = logits + i * classes;
    float top = row[0];
    for (int j = 1; j < classes; j++) top = fmax(top, row[j]);
    float sum = 0;
    for (int j = 0; j < classes; j++) sum += exp(row[j] - top);
    for (int j = 0; j < classes; j++) p[i * classes + j] = exp(row[j] - top) / sum;
}""")
def softmax(draw):
    rows, classes = draw.extent(400_000, power=1.5), draw.between(30, 100)
    logits = draw.floats(rows, classes, low=-4, high=4)
    return Problem((rows,), [logits, zeros(rows, classes), int32(rows), int32(classes)])


@case("""
kernel void nearest_centre(global const float *points, global const float *centres,
                           global int *label, int n, int k, int dims) {
    int i = get_global_id(0);
    if (i >= n) return;
    float best = INFINITY;
    int nearest = 0;
    for (int c = 0; c < k; c++) {
        float distance = 0;
        for (int d = 0; d < dims; d++) {
            float gap = points[i * dims + d] - centres[c * dims + d];
            distance += gap * gap;
        }
        if (distance < best) { best = distance; nearest = c; }
    }
    label[i] = nearest;
}""")
def nearest_centre(draw):
    n, k, dims = draw.extent(1_000_000, power=1.5), draw.between(10, 30), draw.between(12, 40)
    points, centres = draw.floats(n, dims), draw.floats(k, dims)
    return Problem((n,), [points, centres, zeros(n, dtype="int32"), *map(int32, (n, k, dims))])


@case("""
kernel void spmv(global const int *starts, global const int *columns, global const float *values,
                 global const float *x, global float *y, int rows) {
    int i = get_global_id(0);
    if (i >= rows) return;
    float sum = 0;
    for (int j = starts[i]; j < starts[i + 1]; j++)
        sum += values[j] * x[columns[j]];
    y[i] = sum;
}""")
def spmv(draw):
    rows = draw.extent(1_000_000)
    lengths = draw.rng.integers(16, 48, rows)
    starts = np.concatenate([[0], lengths.cumsum()]).astype("int32")
    band = draw.integers(starts[-1], below=2000, dtype="int32")
    columns = (np.arange(rows, dtype="int32").repeat(lengths) + band) % int32(rows)
    values, x = draw.floats(starts[-1]), draw.floats(rows)
    return Problem((rows,), [starts, columns, values, x, zeros(rows), int32(rows)])


@case("""
kernel void gravity(global const float4 *bodies, global float4 *acceleration, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float3 sum = 0;
    for (int j = 0; j < n; j++) {
        float3 r = bodies[j].xyz - bodies[i].xyz;
        float inverse = rsqrt(r.x * r.x + r.y * r.y + r.z * r.z + 1e-4f);
        sum += bodies[j].w * inverse * inverse * inverse * r;
    }
    acceleration[i] = (float4)(sum, 0);
}""")
def gravity(draw):
    n = draw.extent(24_000)
    return Problem((n,), [draw.floats(n, 4), zeros(n, 4), int32(n)])


@case("""
#define BANDS 32
kernel void spectral_angle(global const float *pixels, global const float *reference,
                           global float *angle, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    float both = 0, own = 0, other = 0;
    for (int b = 0; b < BANDS; b++) {
        float value = pixels[i * BANDS + b];
        both += value * reference[b];
        own += value * value;
        other += reference[b] * reference[b];
    }
    angle[i] = acos(both / sqrt(own * other));
}""")
def spectral_angle(draw):
    n = draw.extent(2_000_000)
    return Problem((n,), [draw.floats(n, 32), draw.floats(32), zeros(n), int32(n)])


@case("""
kernel void running_mean(global const float *series, global float *smooth, float alpha,
                         int channels, int samples) {
    int c = get_global_id(0);
    if (c >= channels) return;
    float level = series[c * samples];
    for (int t = 0; t < samples; t++) {
        level += alpha * (series[c * samples + t] - level);
        smooth[c * samples + t] = level;
    }
}""")
def running_mean(draw):
    channels, samples = draw.extent(150_000), draw.between(100, 300)
    series, smooth = draw.floats(channels, samples), zeros(channels, samples)
    return Problem((channels,), [series, smooth, np.float32(0.1), int32(channels), int32(samples)])


CASES = [matvec, softmax, nearest_centre, spmv, gravity, spectral_angle, running_mean]
