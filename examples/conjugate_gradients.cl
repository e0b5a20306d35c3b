// The steps of conjugate gradients, for a matrix in compressed sparse rows.

kernel void multiply(int n, global const int *row_start, global const int *column,
                     global const double *value, global const double *x, global double *y) {
    int row = get_global_id(0);
    if (row >= n) return;

    double sum = 0;
    for (int k = row_start[row]; k < row_start[row + 1]; k++)
        sum += value[k] * x[column[k]];
    y[row] = sum;
}

// y = a x + b y
kernel void combine(int n, double a, global const double *x, double b, global double *y) {
    int i = get_global_id(0);
    if (i >= n) return;

    y[i] = a * x[i] + b * y[i];
}

// Each work-group leaves one partial sum of x . y. Its size must be a power of two.
kernel void partial_dots(int n, global const double *x, global const double *y,
                         local double *shared, global double *partial) {
    int me = get_local_id(0);
    double sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        sum += x[i] * y[i];

    shared[me] = sum;
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < reach) shared[me] += shared[me + reach];
    }
    if (me == 0) partial[get_group_id(0)] = shared[0];
}
