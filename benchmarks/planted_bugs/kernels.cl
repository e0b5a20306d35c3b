// Correct kernels. bugs.py plants one mistake at a time in them.
#define GROUP 16
#define TILE 4
#define BINS 8

kernel void heat(global const float *u, global float *next, int w, int h) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || x >= w - 1) return;
    if (y < 1 || y >= h - 1) return;
    int at = y * w + x;
    float around = u[at - 1] + u[at + 1] + u[at - w] + u[at + w];
    next[at] = 0.25f * around;
}

kernel void spmv(global const int *starts, global const int *columns, global const float *values,
                 global const float *x, global float *y, int rows) {
    int row = get_global_id(0);
    if (row >= rows) return;
    float dot = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++)
        dot += values[k] * x[columns[k]];
    y[row] = dot;
}

kernel void matmul(global const float *a, global const float *b, global float *c, int n) {
    local float left[TILE][TILE], right[TILE][TILE];
    int i = get_local_id(1), j = get_local_id(0), row = get_global_id(1), col = get_global_id(0);
    float product = 0;
    for (int t = 0; t < n; t += TILE) {
        left[i][j] = a[row * n + t + j];
        right[i][j] = b[(t + i) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE); // loaded
        for (int k = 0; k < TILE; k++) product += left[i][k] * right[k][j];
        barrier(CLK_LOCAL_MEM_FENCE); // used
    }
    c[row * n + col] = product;
}

kernel void total(global const float *x, global float *sums, local float *partial, int n) {
    int me = get_local_id(0), id = get_global_id(0);
    partial[me] = id < n ? x[id] : 0;
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE); // halved
        if (me < step) partial[me] += partial[me + step];
    }
    if (me == 0) sums[get_group_id(0)] = partial[0];
}

kernel void histogram(global const float *x, global int *counts, int n) {
    local int mine[BINS];
    int lane = get_local_id(0), sample = get_global_id(0);
    if (lane < BINS) mine[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (sample < n) atomic_inc(&mine[min((int)(x[sample] * BINS), BINS - 1)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < BINS) atomic_add(counts + lane, mine[lane]);
}

float pixel(global const float *image, int x, int y, int w, int h) {
    global const float *line = image + clamp(y, 0, h - 1) * w;
    return line[clamp(x, 0, w - 1)];
}

void sort(float *items, int count) {
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && items[j - 1] > items[j]; j--) {
            float moved = items[j];
            items[j] = items[j - 1];
            items[j - 1] = moved;
        }
}

kernel void median(global const float *image, global float *out, int w, int h) {
    int px = get_global_id(0), py = get_global_id(1), filled = 0;
    float window[9];
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            window[filled++] = pixel(image, px + dx, py + dy, w, h);
    sort(window, 9);
    out[py * w + px] = window[4];
}

constant float taps[3] = {0.25f, 0.5f, 0.25f};

kernel void smooth(global const float *points, global float *out, int n) {
    int p = get_global_id(0);
    float3 sum = 0;
    for (int tap = 0; tap < 3; tap++)
        sum += taps[tap] * vload3((p + tap) % n, points);
    vstore3(sum, p, out);
}

typedef struct { int count, members[3]; } Cell;

kernel void bin(global const int *cell_of, global Cell *cells) {
    global Cell *cell = cells + cell_of[get_global_id(0)];
    int slot = atomic_inc(&cell->count);
    if (slot < 3) cell->members[slot] = get_global_id(0);
}

kernel void split(global const float *x, global float *even, global float *odd) {
    int source = get_global_id(0);
    global float *halves[] = {even, odd};
    halves[source % 2][source / 2] = x[source] + halves[source % 2][source / 2];
}

kernel void join(global const float *first, global const float *second, global float *x, int n) {
    global const float *from = get_global_id(0) ? second : first;
    global float *to = x + get_global_id(0) * n;
    for (global const float *end = from + n; from < end;) *to++ = *from++;
}
