// Each of these runs as fast as one part of a device allows.

kernel void copy(global const uint4 *from, global uint4 *to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}

// Eight chains that do not wait for each other keep the arithmetic units full.
kernel void chains(int turns, SCALAR seed, global VECTOR *out) {
    VECTOR addend = seed * get_local_id(0), x[8];
    for (int k = 0; k < 8; k++) x[k] = out[get_global_id(0)] + (SCALAR)k;
    #pragma unroll 8
    for (int turn = 0; turn < turns; turn++) {
        #pragma unroll
        for (int k = 0; k < 8; k++) x[k] = x[k] * x[k] + addend;
    }
    out[get_global_id(0)] = x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7];
}
