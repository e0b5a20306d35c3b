// Lloyd's algorithm. Points and centres are rows of `dims` coordinates.

kernel void assign(int n, int dims, int k, global const float *points,
                   global const float *centres, global int *labels) {
    int i = get_global_id(0);
    if (i >= n) return;

    int nearest = 0;
    float shortest = INFINITY;
    for (int c = 0; c < k; c++) {
        float squared = 0;
        for (int d = 0; d < dims; d++) {
            float apart = points[i * dims + d] - centres[c * dims + d];
            squared += apart * apart;
        }
        if (squared < shortest) {
            shortest = squared;
            nearest = c;
        }
    }
    labels[i] = nearest;
}

// OpenCL cannot add floats atomically, so each block of points has totals of its own:
// totals[block][cluster] holds the sum of each coordinate, and then the number of points.
kernel void add_up(int n, int dims, int k, int blocks, global const float *points,
                   global const int *labels, global float *totals) {
    int d = get_global_id(0), block = get_global_id(1);
    if (d > dims || block >= blocks) return;

    for (int i = block; i < n; i += blocks)
        totals[(block * k + labels[i]) * (dims + 1) + d] += d < dims ? points[i * dims + d] : 1;
}

kernel void move_centres(int dims, int k, int blocks, global const float *totals,
                         global float *centres) {
    int d = get_global_id(0), c = get_global_id(1);
    if (d >= dims || c >= k) return;

    float sum = 0, count = 0;
    for (int block = 0; block < blocks; block++) {
        sum += totals[(block * k + c) * (dims + 1) + d];
        count += totals[(block * k + c) * (dims + 1) + dims];
    }
    if (count > 0) centres[c * dims + d] = sum / count;
}
