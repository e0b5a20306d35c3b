// A call option on the geometric mean of a share's daily prices over a year. The share starts at 1.

// The PCG hash, which also serves as the step of a small random generator.
uint scramble(uint x) {
    x = x * 747796405u + 2891336453u;
    x = ((x >> ((x >> 28) + 4)) ^ x) * 277803737u;
    return (x >> 22) ^ x;
}

// Uniform in (0, 1]. Each draw hashes the path's key and a count, so paths share no state.
float uniform(uint key, uint draw) {
    return ((scramble(key ^ scramble(draw)) >> 8) + 1) * 0x1p-24f;
}

float normal(uint key, uint draw) {
    return sqrt(-2 * log(uniform(key, 2 * draw))) * cos(2 * M_PI_F * uniform(key, 2 * draw + 1));
}

kernel void simulate(int paths, int days, float rate, float volatility, float strike,
                     global float *payoff) {
    int path = get_global_id(0);
    if (path >= paths) return;

    uint key = scramble(path);
    float dt = 1.0f / days, log_price = 0, sum = 0;
    for (int day = 0; day < days; day++) {
        log_price += (rate - volatility * volatility / 2) * dt;
        log_price += volatility * sqrt(dt) * normal(key, day);
        sum += log_price;
    }
    payoff[path] = exp(-rate) * fmax(exp(sum / days) - strike, 0);
}

// Each work-group leaves one partial sum. Its size must be a power of two.
kernel void partial_sums(int n, global const float *x, local float *shared, global float *partial) {
    int me = get_local_id(0);
    float sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        sum += x[i];

    shared[me] = sum;
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < reach) shared[me] += shared[me + reach];
    }
    if (me == 0) partial[get_group_id(0)] = shared[0];
}
