"""Kernels over two and three dimensions. Some take the row from axis 0, as NumPy users do."""

from numpy import float32, int32

from .case import Problem, case, zeros


@case("""
kernel void heat(global const float *u, global float *next, float k, int w, int h) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    int i = y * w + x;
    if (x == 0 || y == 0 || x == w - 1 || y == h - 1)
        next[i] = u[i];
    else
        next[i] = u[i] + k * (u[i - 1] + u[i + 1] + u[i - w] + u[i + w] - 4 * u[i]);
}""")
def heat(draw):
    w, h = draw.extent(6000, power=1 / 2), draw.extent(6000, power=1 / 2)
    return Problem((w, h), [draw.floats(h, w), zeros(h, w), float32(0.2), int32(w), int32(h)])


@case("""
kernel void transpose(global const float *a, global float *t, int rows, int cols) {
    int i = get_global_id(0), j = get_global_id(1);
    if (i < rows && j < cols) t[j * rows + i] = a[i * cols + j];
}""")
def transpose(draw):
    rows, cols = draw.extent(6000, power=1 / 2), draw.extent(6000, power=1 / 2)
    a, t = draw.floats(rows, cols), zeros(cols, rows)
    return Problem((rows, cols), [a, t, int32(rows), int32(cols)])


@case("""
kernel void matmul(global const float *a, global const float *b, global float *c,
                   int m, int n, int k) {
    int row = get_global_id(0), col = get_global_id(1);
    if (row >= m || col >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++)
        sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum;
}""")
def matmul(draw):
    m, n, k = (draw.extent(1000, power=1 / 2) for _ in range(3))
    a, b = draw.floats(m, k), draw.floats(k, n)
    return Problem((m, n), [a, b, zeros(m, n), *map(int32, (m, n, k))])


@case("""
kernel void convolve(global const float *image, global const float *weights, global float *out,
                     int w, int h, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            int sx = clamp(x + dx, 0, w - 1), sy = clamp(y + dy, 0, h - 1);
            sum += image[sy * w + sx] * weights[(dy + radius) * (2 * radius + 1) + dx + radius];
        }
    out[y * w + x] = sum;
}""")
def convolve(draw):
    w, h = draw.extent(4000, power=3 / 4), draw.extent(4000, power=3 / 4)
    radius = draw.between(2, 3)
    image, weights = draw.floats(h, w), draw.floats(2 * radius + 1, 2 * radius + 1)
    return Problem((w, h), [image, weights, zeros(h, w), *map(int32, (w, h, radius))])


@case("""
#define AT(r, c) image[(r) * cols + (c)]
kernel void sobel(global const uchar *image, global float *edges, int rows, int cols) {
    int r = get_global_id(0), c = get_global_id(1);
    if (r < 1 || c < 1 || r >= rows - 1 || c >= cols - 1) return;
    float gx = AT(r - 1, c + 1) + 2 * AT(r, c + 1) + AT(r + 1, c + 1)
             - AT(r - 1, c - 1) - 2 * AT(r, c - 1) - AT(r + 1, c - 1);
    float gy = AT(r + 1, c - 1) + 2 * AT(r + 1, c) + AT(r + 1, c + 1)
             - AT(r - 1, c - 1) - 2 * AT(r - 1, c) - AT(r - 1, c + 1);
    edges[r * cols + c] = sqrt(gx * gx + gy * gy);
}""")
def sobel(draw):
    rows, cols = draw.extent(6000, power=1 / 2), draw.extent(6000, power=1 / 2)
    image = draw.integers(rows, cols, below=256, dtype="uint8")
    return Problem((rows, cols), [image, zeros(rows, cols), int32(rows), int32(cols)])


@case("""
kernel void mandelbrot(global int *counts, int w, int h, int limit) {
    int px = get_global_id(0), py = get_global_id(1);
    if (px >= w || py >= h) return;
    float cx = -2.0f + 3.0f * px / w, cy = -1.5f + 3.0f * py / h;
    float x = 0, y = 0;
    int n = 0;
    while (n < limit && x * x + y * y < 4) {
        float t = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = t;
        n++;
    }
    counts[py * w + px] = n;
}""")
def mandelbrot(draw):
    w, h = draw.extent(3000, power=3 / 4), draw.extent(3000, power=3 / 4)
    return Problem((w, h), [zeros(h, w, dtype="int32"), int32(w), int32(h), int32(200)])


@case("""
kernel void wave(global const float *before, global const float *now, global float *after,
                 float c2, int nx, int ny, int nz) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;
    int i = (z * ny + y) * nx + x;
    float laplacian = now[i - 1] + now[i + 1] + now[i - nx] + now[i + nx]
                    + now[i - nx * ny] + now[i + nx * ny] - 6 * now[i];
    after[i] = 2 * now[i] - before[i] + c2 * laplacian;
}""")
def wave(draw):
    nx, ny, nz = (draw.extent(320, power=1 / 3) for _ in range(3))
    before, now = draw.floats(2, nz, ny, nx)
    extents = map(int32, (nx, ny, nz))
    return Problem((nx, ny, nz), [before, now, zeros(nz, ny, nx), float32(0.1), *extents])


CASES = [heat, transpose, matmul, convolve, sobel, mandelbrot, wave]
