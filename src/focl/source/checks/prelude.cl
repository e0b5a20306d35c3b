// What a checked kernel is built on. instrument.py defines the FOCL_ numbers, and report.py reads
// the record.

typedef struct {
    uint claimed, launch, site, dimensions, depth;
    uint callers[FOCL_MAX_CALLERS];
    uint kinds[FOCL_MAX_VALUES];
    ulong item[3];
    ulong values[FOCL_MAX_VALUES];
} focl_record;

// PoCL mishandles a branch straight after a barrier. A volatile load keeps the two apart.
#if FOCL_HAS_BARRIERS && defined(POCL_DEVICE_ADDRESS_BITS)
typedef volatile bool focl_flag;
#else
typedef bool focl_flag;
#endif

// One per work-item. Once helpers are inlined it lives in registers.
typedef struct {
    __global focl_record *record;
    __local uint *group_failed;  // Null in a kernel with no barriers.
    uint launch;
    focl_flag failed;
    bool first;
} focl_state;

// Marks this item as failed. Returns whether it is the first, and so owns the record.
static inline bool focl_fail(focl_state *state, uint site) {
    __global focl_record *record = state->record;
    state->failed = true;
    if (state->group_failed) atomic_or(state->group_failed, 1u);
    state->first = atomic_cmpxchg(&record->claimed, 0u, 1u) == 0u;
    if (!state->first) return false;
    record->launch = state->launch;
    record->site = site;
    record->dimensions = get_work_dim();
    record->item[0] = get_global_id(0);
    record->item[1] = get_global_id(1);
    record->item[2] = get_global_id(2);
    return true;
}

// The chain of calls is noted on the way out, so it costs nothing until a check fails.
static inline void focl_unwind(focl_state *state, uint site) {
    __global focl_record *record = state->record;
    if (state->first && record->depth < FOCL_MAX_CALLERS) record->callers[record->depth++] = site;
}

// Tells every item of a group whether any has failed. All of them must call it.
static inline void focl_meet(focl_state *state) {
    barrier(CLK_LOCAL_MEM_FENCE);
    state->failed = *state->group_failed;
    barrier(CLK_LOCAL_MEM_FENCE);  // Or a quick item could fail before a slow one has looked.
}

// The record can change while a group starts, so one item reads it for all.
static inline void focl_enter(focl_state *state) {
    if ((get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0)
        *state->group_failed = state->record->claimed;
    focl_meet(state);
}

// Zero if the item has failed, or fails in the expression and so jumps to the label.
#define FOCL_UNLESS_FAILED(expression, label, meeting) ({ \
    struct { __typeof__((0, expression)) value; } label##_kept = {}; \
    if (!focl->failed) label##_kept.value = expression; \
    label: meeting; \
    label##_kept.value; \
})

static inline size_t focl_along(uint dimension, ulong4 extents) {
    if (dimension < 2) return dimension == 0 ? extents.x : extents.y;
    return dimension == 2 ? extents.z : extents.w;
}

// Notes a value with its size, and whether it is a float (16) and signed (32).
#define FOCL_NOTE(slot, expression) { \
    typedef __typeof__(+(expression)) focl_type; \
    union { ulong bits; focl_type value; } focl_value = {0}; \
    focl_value.value = (expression); \
    focl->record->values[slot] = focl_value.bits; \
    focl->record->kinds[slot] = \
        sizeof(focl_type) + 16 * ((focl_type)0.5f != 0) + 32 * ((focl_type)-1 < 0); \
}

// Where there is a generic address space, one place has several addresses. Compare generic ones.
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
static inline size_t __attribute__((overloadable)) focl_address(const volatile void *pointer) {
    return (size_t)pointer;
}
static inline size_t __attribute__((overloadable)) focl_address(const __constant void *pointer) {
    return (size_t)pointer;
}
#else
#define focl_address(pointer) ((size_t)(pointer))
#endif

typedef struct {
    size_t start, size;
    uint name;
} focl_bounds;

static inline focl_bounds focl_extent(size_t start, size_t size, uint name) {
    focl_bounds bounds = {start, size, name};
    return bounds;
}

static inline size_t focl_distance(size_t address, focl_bounds bounds) {
    size_t end = bounds.start + bounds.size;
    return address < bounds.start ? bounds.start - address : address < end ? 0 : address - end + 1;
}

// For a pointer that may be into either of two arrays. Where they overlap, the one that ends last.
static inline focl_bounds focl_nearer(size_t address, focl_bounds a, focl_bounds b) {
    size_t from_a = focl_distance(address, a), from_b = focl_distance(address, b);
    return from_a < from_b || (from_a == from_b && a.start + a.size > b.start + b.size) ? a : b;
}

static inline void focl_out_of_bounds(focl_state *state, uint site, long index, ulong count,
                                      uint name) {
    if (!focl_fail(state, site)) return;
    state->record->values[0] = index;
    state->record->values[1] = count;
    state->record->values[2] = name;
}

static inline bool focl_is_outside(focl_state *state, uint site, focl_bounds bounds, size_t address,
                                   size_t element, size_t elements) {
    size_t offset = address - bounds.start, size = element * elements;
    if (__builtin_expect((bounds.size >= size) & (offset <= bounds.size - size), 1)) return false;
    // An access that starts inside the array is reported at its first element outside.
    long index = offset < bounds.size ? bounds.size / element : (ptrdiff_t)offset / (long)element;
    focl_out_of_bounds(state, site, index, bounds.size / element, bounds.name);
    return true;
}

// `escape` jumps past the access. The bounds of a pointer may refer to focl_at<site>.
#define FOCL_INDEX(index, array, name, site, escape) ({ \
    long focl_index##site = index; \
    if (__builtin_expect((ulong)focl_index##site >= sizeof array / sizeof array[0], 0)) { \
        focl_out_of_bounds(focl, site, focl_index##site, sizeof array / sizeof array[0], name); \
        escape; \
    } \
    focl_index##site; \
})

#define FOCL_POINTER(pointer, elements, bounds, site, escape) ({ \
    __typeof__(&*pointer) focl_at##site = pointer; \
    if (focl_is_outside(focl, site, bounds, focl_address(focl_at##site), \
                        sizeof *focl_at##site, elements)) escape; \
    focl_at##site; \
})

// Stands for the last two arguments of vload and vstore.
#define FOCL_VECTOR(offset, pointer, stride, elements, bounds, site, escape) \
    0, FOCL_POINTER((pointer + (size_t)offset * stride), elements, bounds, site, escape)
