// Each kernel fails in the work-item whose x is negative, at a different place among its barriers.
#define ID get_global_id(0)
#define LID get_local_id(0)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

int natural(int value) {
    assert(value >= 0);
    return value;
}

int total(local int *sums, int value) {
    sums[LID] = natural(value);
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        SYNC;
        if (LID >= step) continue;
        sums[LID] += sums[LID + step];
    }
    SYNC;
    return sums[0];
}

kernel void in_a_helper(global const int *x, global int *y) {
    local int sums[32];
    int sum = total(sums, x[ID]);
    if (LID != 0) return;
    y[get_group_id(0)] = sum;
}

kernel void in_an_argument(global const int *x, global int *y) {
    local int sums[32];
    y[ID] = total(sums, LID < 32 ? natural(x[ID]) : 0);
}

kernel void beside_jumps(global const int *x, global int *y) {
    local int shared[32];
    int sum = 0;
    for (int turn = 0;; turn++) {
        shared[LID] = turn + LID;
        SYNC;
        sum += shared[31 - LID];
        if (turn == 3) {
            sum += natural(x[ID]);
            break;
        }
        SYNC;
    }
    SYNC;
    y[ID] = sum;
}

kernel void in_a_condition(global const int *x, global int *y) {
    local int shared[32];
    shared[LID] = 0;
#pragma unroll 1
    for (int turn = 0; turn < 3 + 0 * natural(x[ID]); turn++) {
        shared[LID] += x[ID];
        SYNC;
    }
    if (get_group_id(0) % 2) SYNC;
    else shared[LID] += 1;
    SYNC;
    y[ID] = shared[31 - LID];
}

kernel void in_a_switch(global const int *x, global int *y) {
    local int shared[32];
    int value = 1;
    switch (get_group_id(0) % 3) {
    case 0:
        value = 2;
    case 1:
        shared[LID] = natural(x[ID]);
        SYNC;
        value += shared[31 - LID];
        break;
    default:
        assert(x[ID] >= 0);
    }
    y[ID] = value;
}

kernel void around_a_copy(global const int *x, global int *y) {
    local int shared[32];
    assert(x[ID] >= 0);
    event_t copied = async_work_group_copy(shared, x + ID - LID, 32, 0);
    wait_group_events(1, &copied);
    y[ID] = shared[31 - LID];
}

kernel void behind_an_operator(global const int *x, global int *y) {
    local int sums[32], more[32];
    int sum = get_group_id(0) % 2 ? natural(x[ID]) : total(sums, x[ID]), count = total(more, 1);
    SYNC;
    if (count > 1 && total(sums, total(more, 2)) > LID) y[ID] = sum;
}
