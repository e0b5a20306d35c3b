// Two-dimensional flow by the D2Q9 lattice-Boltzmann method, in a box that wraps around.
// Populations are stored as f[direction][y][x], and velocities as u[component][y][x].

constant int CX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
constant int CY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
constant int OPPOSITE[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
constant float WEIGHT[9] = {4.f / 9,  1.f / 9,  1.f / 9,  1.f / 9, 1.f / 9,
                            1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

float equilibrium(int k, float density, float ux, float uy) {
    float along = 3 * (CX[k] * ux + CY[k] * uy);
    return WEIGHT[k] * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
}

kernel void start(int nx, int ny, global const float *u, global float *f) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= nx || y >= ny) return;

    int cell = y * nx + x;
    for (int k = 0; k < 9; k++)
        f[k * nx * ny + cell] = equilibrium(k, 1, u[cell], u[nx * ny + cell]);
}

// Pull in what the neighbours sent. Fluid relaxes it towards equilibrium; a solid sends it back.
kernel void advance(int nx, int ny, float omega, global const uchar *solid,
                    global const float *f, global float *next) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= nx || y >= ny) return;

    float arrived[9], density = 0, ux = 0, uy = 0;
    for (int k = 0; k < 9; k++) {
        int from_x = (x - CX[k] + nx) % nx, from_y = (y - CY[k] + ny) % ny;
        arrived[k] = f[(k * ny + from_y) * nx + from_x];
        density += arrived[k];
        ux += CX[k] * arrived[k];
        uy += CY[k] * arrived[k];
    }
    ux /= density;
    uy /= density;

    int cell = y * nx + x;
    for (int k = 0; k < 9; k++) {
        float relaxed = arrived[k] + omega * (equilibrium(k, density, ux, uy) - arrived[k]);
        next[k * nx * ny + cell] = solid[cell] ? arrived[OPPOSITE[k]] : relaxed;
    }
}

kernel void measure(int nx, int ny, global const float *f, global float *u) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= nx || y >= ny) return;

    int cell = y * nx + x;
    float density = 0, ux = 0, uy = 0;
    for (int k = 0; k < 9; k++) {
        float population = f[k * nx * ny + cell];
        density += population;
        ux += CX[k] * population;
        uy += CY[k] * population;
    }
    u[cell] = ux / density;
    u[nx * ny + cell] = uy / density;
}
