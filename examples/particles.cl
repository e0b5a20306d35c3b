// Soft spheres of diameter 1 in a periodic box, whose cells are as wide as a sphere.
#include <pyopencl-random123/philox.cl>

int cell_at(int3 place) {
    place = (place + SIDE) % SIDE;
    return (place.z * SIDE + place.y) * SIDE + place.x;
}

int3 place_of(float4 position) { return convert_int3_rtn(position.xyz); }

// Each particle's number is its counter, so its random numbers do not depend on the launch.
kernel void scatter(global float4 *positions, uint seed) {
    philox4x32_ctr_t counter = {{get_global_id(0)}};
    philox4x32_key_t key = {{seed}};
    philox4x32_ctr_t bits = philox4x32(counter, key);
    float4 fraction = convert_float4((uint4)(bits.v[0], bits.v[1], bits.v[2], 0) >> 8) / (1 << 24);
    positions[get_global_id(0)] = SIDE * fraction;
}

kernel void find_cells(global const float4 *positions, global int *cells, global int *counts) {
    int cell = cells[get_global_id(0)] = cell_at(place_of(positions[get_global_id(0)]));
    atomic_inc(&counts[cell + 1]);
}

// The particles of a cell are order[starts[cell]] up to order[starts[cell + 1]].
// A force has its particle's share of the energy as its last component.
kernel void push(global const float4 *positions, global const long *order,
                 global const int *starts, global float4 *forces) {
    long own = order[get_global_id(0)];
    float4 here = positions[own], total = 0;
    for (int near = 0; near < 27; near++) {
        int cell = cell_at(place_of(here) + (int3)(near % 3, near / 3 % 3, near / 9) - 1);
        for (int i = starts[cell]; i < starts[cell + 1]; i++) {
            float3 apart = here.xyz - positions[order[i]].xyz;
            apart -= SIDE * rint(apart / SIDE);
            float distance = length(apart), overlap = 1 - distance;
            if (overlap > 0 && order[i] != own)
                total += (float4)(overlap / distance * apart, overlap * overlap / 4);
        }
    }
    forces[own] = total;
}
