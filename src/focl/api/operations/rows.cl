// What reductions, scans and sorts share. An array is taken as (rows, count, columns), and its
// middle axis is cut into `parts` of `chunk` elements. LANES work-items take each part.

#if LANES > 1
#define LANE ((index)get_local_id(0))
#define PART ((index)get_group_id(0))
#elif IS_WIDE
// Some drivers' global ids end at 2^31.
#define LANE 0
#define PART ((index)get_group_id(0) * (index)get_local_size(0) + (index)get_local_id(0))
#else
#define LANE 0
#define PART ((index)get_global_id(0))
#endif

#define SHAPE index items, index count, index chunk, index parts, index columns

#define LOCATE_PART \
    index column = PART % columns, part = PART / columns % parts, row = PART / columns / parts; \
    index start = part * chunk, stop = min(start + chunk, count)

// A work-group's inclusive scan of `values`, which has an entry for each lane.
#define SCAN_LANES(type, values, combine) \
    for (int distance = 1; distance < LANES; distance *= 2) { \
        barrier(CLK_LOCAL_MEM_FENCE); \
        type own = values[LANE]; \
        if (LANE >= distance) own = combine(values[LANE - distance], own); \
        barrier(CLK_LOCAL_MEM_FENCE); \
        values[LANE] = own; \
    } \
    barrier(CLK_LOCAL_MEM_FENCE)
