typedef struct { float by; int turns; } Step;

// Multiplies each element, several times.
kernel void scale(global float *x, Step step) {
    for (int turn = 0; turn < step.turns; turn++) x[get_global_id(0)] *= step.by * SIGN;
    x[get_global_id(0)] += sizeof(NAME) + TILE;
}
