// Stable sorts of contiguous rows. T is an unsigned type with the elements' bits.

#define SIGN ((T)1 << (8 * sizeof(T) - 1))
#define DIGITS 256
#define DIGIT(bits) ((uint)(key_of(bits) >> shift) % DIGITS)
#define ADD(a, b) ((a) + (b))

// Keys are in NumPy's order: both zeros are equal, and every NaN comes last.
static inline T key_of(T bits) {
#if KIND == 'f'
    T size = bits & ~SIGN;
    return size > INFINITY_BITS ? (T)-1 : bits > SIGN ? (T)~bits : (T)(bits | SIGN);
#else
    return KIND == 'i' ? bits ^ SIGN : bits;
#endif
}

// An element moves to any of these that is not null. Until the last pass, places may be narrow.
#define OUTPUTS global T *sorted, global index *new_places, global long *order
#define PUT_PLACE(at, place) \
    if (new_places) new_places[at] = place; \
    else if (order) order[at] = place

#if STEP == 'r'
// For short rows, each element counts those that belong before it.
kernel void NAME(index items, index count, global const T *elements, OUTPUTS) {
    index item = PART;
    if (item >= items) return;
    index place = item % count, first = item - place, rank = first;
    T own = key_of(elements[item]);
    for (index i = 0; i < count; i++) {
        T other = key_of(elements[first + i]);
        rank += other < own || (other == own && i < place);
    }
    if (sorted) sorted[rank] = elements[item];
    PUT_PLACE(rank, place);
}
#else

// Long rows take a pass for each digit. The counts are laid out by row, digit and part, so that
// their running sums say where each part's elements of each digit go.
#define COUNTER(digit) ((row * DIGITS + (digit)) * parts + part)
#define FIRST(digit) (COUNTER(digit) ? ends[COUNTER(digit) - 1] : 0)
#define PARAMETERS index count, index chunk, index parts, int shift, global const T *elements
#define LOCATE_IN_ROW \
    const index columns = 1; \
    LOCATE_PART; \
    elements += row * count

#if STEP == 'c'
kernel void NAME(PARAMETERS, global index *counts) {
    LOCATE_IN_ROW;
#if LANES == 1
    uint seen[DIGITS] = {0};
    for (index at = start; at < stop; at++) seen[DIGIT(elements[at])]++;
#else
    local uint seen[DIGITS];
    for (int digit = LANE; digit < DIGITS; digit += LANES) seen[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (index at = start + LANE; at < stop; at += LANES) atomic_inc(&seen[DIGIT(elements[at])]);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    for (int digit = LANE; digit < DIGITS; digit += LANES) counts[COUNTER(digit)] = seen[digit];
}

#elif LANES == 1
kernel void NAME(PARAMETERS, global const index *places, global const index *ends, OUTPUTS) {
    LOCATE_IN_ROW;
    index next[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) next[digit] = FIRST(digit);
    for (index at = start; at < stop; at++) {
        index goal = next[DIGIT(elements[at])]++;
        if (sorted) sorted[goal] = elements[at];
        PUT_PLACE(goal, places ? places[row * count + at] : at);
    }
}

#else
// A part is first sorted in local memory, so that neighbouring lanes write neighbouring elements.
#define TILE (EACH * LANES)
#define NIBBLES 16
// One unused counter after every sixteen keeps the lanes on different banks.
#define PADDED(i) ((i) + (i) / NIBBLES)
#define FOR_EACH _Pragma("unroll") for (int i = 0; i < EACH; i++)
#define STRIPED (i * LANES + LANE)

kernel void NAME(PARAMETERS, global const index *places, global const index *ends, OUTPUTS) {
    local WORD tile[TILE];
    local ushort counters[(NIBBLES + 1) * LANES];
    local uint totals[LANES];
    local index offsets[DIGITS];
    LOCATE_IN_ROW;
    int length = stop - start;

    // An entry has a digit in its upper half, and the element's place in the tile below that.
    uint entries[EACH];
    FOR_EACH {
        uint digit = STRIPED < length ? DIGIT(elements[start + STRIPED]) : DIGITS - 1;
        tile[STRIPED] = digit << 16 | STRIPED;
    }
    for (int bit = 16; bit < 24; bit += 4) {
        uint ranks[EACH], sum = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
#define OWN_COUNTER counters[PADDED((entries[i] >> bit) % NIBBLES * LANES + LANE)]
        for (int i = 0; i < NIBBLES; i++) counters[PADDED(STRIPED)] = 0;
        FOR_EACH {
            entries[i] = tile[LANE * EACH + i];
            ranks[i] = OWN_COUNTER++;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < NIBBLES; i++) sum += counters[LANE * (NIBBLES + 1) + i];
        totals[LANE] = sum;
        SCAN_LANES(uint, totals, ADD);
        sum = totals[LANE] - sum;
        for (int i = 0; i < NIBBLES; i++) {
            uint seen = counters[LANE * (NIBBLES + 1) + i];
            counters[LANE * (NIBBLES + 1) + i] = sum;
            sum += seen;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH tile[OWN_COUNTER + ranks[i]] = entries[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int digit = LANE; digit < DIGITS; digit += LANES) offsets[digit] = FIRST(digit);
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH {
        entries[i] = tile[STRIPED];
        uint digit = entries[i] >> 16;
        if (STRIPED == 0 || tile[STRIPED - 1] >> 16 != digit) offsets[digit] -= STRIPED;
    }

#define GOAL (offsets[entries[i] >> 16] + STRIPED)
#define SLOT (entries[i] & 0xFFFF)
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH if (sorted && STRIPED < length) tile[STRIPED] = elements[start + STRIPED];
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH if (sorted && STRIPED < length) sorted[GOAL] = tile[SLOT];
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH if (places && STRIPED < length) tile[STRIPED] = places[row * count + start + STRIPED];
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH if (STRIPED < length) {
        PUT_PLACE(GOAL, places ? (index)tile[SLOT] : start + (index)SLOT);
    }
}
#endif
#endif
