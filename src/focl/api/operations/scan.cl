// Running sums within each part. If there are several, `carries` has the running sums of their totals.

// An odd number, so that lanes which each walk through their own elements use different banks.
#define EACH 7
#define TILE (EACH * LANES)
#define PLACE(at) ((row * count + (at)) * columns + column)

static inline T add(T a, T b) { return COMBINED; }

kernel void NAME(SHAPE, OPERANDS, global const T *carries, RESULTS) {
#if LANES == 1
    if (PART >= items) return;
#endif
    LOCATE_PART;
    T carry = part ? carries[PART - columns] : IDENTITY;
#if LANES == 1
    for (index at = start; at < stop; at++) {
        carry = add(carry, TERM(at));
        STORE(PLACE(at), carry);
    }
#else
    local T tile[TILE], totals[LANES];
    for (; start < stop; start += TILE) {
        for (int i = LANE; i < TILE; i += LANES)
            tile[i] = start + i < stop ? TERM(start + i) : IDENTITY;
        barrier(CLK_LOCAL_MEM_FENCE);
        T sums[EACH], sum = IDENTITY;
        for (int i = 0; i < EACH; i++) sums[i] = sum = add(sum, tile[LANE * EACH + i]);
        totals[LANE] = sum;
        SCAN_LANES(T, totals, add);
        T before = LANE ? add(carry, totals[LANE - 1]) : carry;
        for (int i = 0; i < EACH; i++) tile[LANE * EACH + i] = add(before, sums[i]);
        carry = add(carry, totals[LANES - 1]);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = LANE; i < TILE; i += LANES)
            if (start + i < stop) STORE(PLACE(start + i), tile[i]);
    }
#endif
}
