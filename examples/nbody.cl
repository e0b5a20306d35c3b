// Gravity between all pairs of bodies. A body is (x, y, z, mass).

kernel void kick(int n, float dt, float softening, global const float4 *body,
                 global float4 *velocity) {
    int i = get_global_id(0);
    if (i >= n) return;

    float3 acceleration = 0;
    for (int j = 0; j < n; j++) {
        float3 apart = body[j].xyz - body[i].xyz;
        float inverse = rsqrt(dot(apart, apart) + softening * softening);
        acceleration += body[j].w * inverse * inverse * inverse * apart;
    }
    velocity[i].xyz += dt * acceleration;
}

kernel void drift(int n, float dt, global const float4 *velocity, global float4 *body) {
    int i = get_global_id(0);
    if (i >= n) return;

    body[i].xyz += dt * velocity[i].xyz;
}
