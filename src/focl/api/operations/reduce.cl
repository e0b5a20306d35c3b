// Combines each part into one result. Terms meet in a fixed tree, so the bits are the same on every
// run, and no chain of additions is longer than in NumPy's pairwise sum.

#if FINDS_PLACE
typedef struct { T value; long place; } Total;

static inline Total found(T value, long place) {
    Total total = {value, place};
    return total;
}

// The first NaN wins, and otherwise the first of the best.
static inline Total combine(Total one, Total other) {
    T a = one.value, b = other.value;
    bool is_tied = a == b || (a != a && b != b);
    bool keeps = is_tied ? one.place < other.place : IS_BETTER || a != a;
    return found(keeps ? a : b, keeps ? one.place : other.place);
}
#else
typedef T Total;

static inline Total combine(Total a, Total b) { return COMBINED; }
#endif

static inline T multiplied(T a, T b) { return PRODUCT; }

#define TWO(at) combine(TERM(at), TERM(at + LANES))
#define FOUR(at) combine(TWO(at), TWO(at + 2 * LANES))

kernel void NAME(SHAPE, OPERANDS, RESULTS) {
#if LANES == 1
    if (PART >= items) return;
#endif
    LOCATE_PART;
    Total total = IDENTITY, rest = IDENTITY;
    index at = start + LANE;
    for (; at + 7 * LANES < stop; at += 8 * LANES)
        total = combine(total, combine(FOUR(at), FOUR(at + 4 * LANES)));
    for (; at < stop; at += LANES) rest = combine(rest, TERM(at));
    total = combine(total, rest);
#if LANES > 1
    local Total totals[LANES];
    totals[LANE] = total;
    for (int width = LANES / 2; width > 0; width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (LANE < width) totals[LANE] = total = combine(total, totals[LANE + width]);
    }
#endif
    if (LANE == 0) {
        STORE;
    }
}
