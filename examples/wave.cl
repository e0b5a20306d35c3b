// One leapfrog step of the wave equation. `older` becomes the newest field.
kernel void step_wave(int nx, int ny, global const real *courant2, global const real *now,
                      global real *older) {
    long row = nx, plane = row * ny;
    long at = get_global_id(2) * plane + get_global_id(1) * row + get_global_id(0);
    real around = now[at - 1] + now[at + 1] + now[at - row] + now[at + row]
                + now[at - plane] + now[at + plane];
    older[at] = 2 * now[at] - older[at] + courant2[at] * (around - 6 * now[at]);
}
