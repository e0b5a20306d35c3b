// The frame of a batch: one kernel that runs a list of launches, each after the one before.

#define FOCL_CLOSED 0x80000000u
// Each counter has a cache line to itself.
#define FOCL_ROLL 0
#define FOCL_ARRIVED 32
// How often the first group looks for the others before it goes on without them.
#define FOCL_PATIENCE 64

// Groups answer a roll call, and only those that have done so take part. So no group ever waits
// for one that the device has not started. `seats` gets this group's number, and how many there are.
static inline void focl_roll_call(volatile __global uint *head, __local uint *seats) {
    uint seat = 0, count = 1;
    if (get_num_groups(0) > 1) {
        seat = atomic_inc(head + FOCL_ROLL);
        if (seat == 0) {
            for (int i = 0; i < FOCL_PATIENCE && head[FOCL_ROLL] < get_num_groups(0); i++) {}
            count = atomic_or(head + FOCL_ROLL, FOCL_CLOSED);
            atomic_xchg(head + FOCL_ROLL + 1, count);
        } else if (seat < FOCL_CLOSED) {
            while (!(count = head[FOCL_ROLL + 1])) {}
        }
    }
    seats[0] = seat;
    seats[1] = count;
}

// Wait until `expected` groups have arrived, counted over all steps.
static inline void focl_meet(volatile __global uint *head, uint expected) {
    FOCL_DEVICE_FENCE;
    atomic_inc(head + FOCL_ARRIVED);
    while (head[FOCL_ARRIVED] < expected) {}
    FOCL_DEVICE_FENCE;
}

// Each of these runs `call` for this work-item's share of one step.

// On a CPU there is one work-item, whose inner loop the compiler can vectorise.
#define FOCL_IN_ROWS(call) \
    for (int z = 0; z < size2; z++) \
        for (int y = 0; y < size1; y++) \
            for (int x = 0; x < size0; x++) call;

// Divisions are slow, so the position moves on by sums.
#define FOCL_ITEMS(call) { \
    uint x = seat * width + lane, y = 0, z = 0, dx = seats * width, dy = 0, dz = 0; \
    if (size1 > 1 || size2 > 1) { \
        y = x / size0, x -= y * size0, z = y / size1, y -= z * size1; \
        dy = dx / size0, dx -= dy * size0, dz = dy / size1, dy -= dz * size1; \
    } else if (x >= size0) z = 1; \
    _Pragma("unroll 1") \
    while (z < size2) { \
        call; \
        x += dx, y += dy, z += dz; \
        if (x >= size0) x -= size0, y++; \
        if (y >= size1) y -= size1, z++; \
    } }

// The batch's groups are as large as the step's, and each stands in for several of those.
#define FOCL_GROUPS(call) { \
    uint groups0 = size0 / local0, groups1 = size1 / local1, groups2 = size2 / local2; \
    uint lane0 = lane % local0, lane1 = lane / local0 % local1, lane2 = lane / local0 / local1; \
    _Pragma("unroll 1") \
    for (uint tile = seat; tile < groups0 * groups1 * groups2; tile += seats) { \
        uint group0 = tile % groups0, group1 = tile / groups0 % groups1; \
        uint group2 = tile / groups0 / groups1; \
        uint x = group0 * local0 + lane0, y = group1 * local1 + lane1, z = group2 * local2 + lane2; \
        call; \
        barrier(CLK_LOCAL_MEM_FENCE); \
    } }

#if FOCL_ON_CPU
#define FOCL_BATCH(cases) \
    __global char *table[] = {FOCL_BUFFERS}; \
    for (uint at = 0; at < words; at += FOCL_WORDS) { \
        __global const uint *step = head + FOCL_HEAD + at; \
        switch (step[0]) { cases } \
    }
#else
#define FOCL_BATCH(cases) \
    __global char *__local table[FOCL_BUFFER_COUNT]; \
    __local uint steps[FOCL_MOST_WORDS], roll[2]; \
    uint lane = get_local_id(0), width = get_local_size(0); \
    if (lane == 0) { \
        FOCL_FILL_TABLE \
        focl_roll_call(head, roll); \
    } \
    for (uint at = lane; at < words; at += width) steps[at] = head[FOCL_HEAD + at]; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    uint seat = roll[0], seats = roll[1], arrivals = 0; \
    for (uint at = seat < FOCL_CLOSED ? 0 : words; at < words; at += FOCL_WORDS) { \
        __local const uint *step = steps + at; \
        uint kind = step[0]; \
        cases \
        barrier(CLK_GLOBAL_MEM_FENCE); \
        if (seats > 1) { \
            if (lane == 0) focl_meet(head, arrivals += seats); \
            barrier(CLK_GLOBAL_MEM_FENCE); \
        } \
    }
#endif
