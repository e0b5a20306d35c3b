// What a checked kernel is built on. The FOCL_ numbers and the record's layout are in failure.py.
//
// A check adds no barrier and takes no item past one, so no driver can tell a checked kernel's flow
// from the plain one's. An item that has *stopped* runs on with its stores to global memory, and
// its bad accesses, sent to a sink.

typedef struct {
    uint claimed, launch, site, dimensions;
    uint kinds[FOCL_MAX_VALUES];
    ulong path, item[3], values[FOCL_MAX_VALUES];
    uint rich[FOCL_MAX_SITES];
} focl_record;

typedef struct {
    ulong start, size;
    uint name;
} focl_bounds;

// One for each work-item. Once helpers are inlined it lives in registers.
typedef struct {
    __global focl_record *record;
    uint launch;
    int strict;  // A bad access is a failure.
    int fuel;  // The turns that loops may still take once it has stopped.
    int stopped;
    uint site;  // One more than the site of a bad access that is not in the record yet.
    ulong path, offset, size;
    uint name;
    focl_bounds returned;
} focl_state;

// Whether an earlier launch has failed. A plain load stays in a GPU's nearest cache.
static inline int focl_had_failed(focl_state *state) {
    return state->record->claimed;
}

static inline int focl_has_failed(focl_state *state) {
    return *(volatile __global uint *)&state->record->claimed;
}

// Whether this is the first failure, and so owns the record.
static inline bool focl_claim(focl_state *state, uint site, ulong path, ulong x, ulong y, ulong z) {
    __global focl_record *record = state->record;
    if (atomic_cmpxchg(&record->claimed, 0u, 1u)) return false;
    record->launch = state->launch;
    record->site = site;
    record->path = path;
    record->dimensions = get_work_dim();
    record->item[0] = x;
    record->item[1] = y;
    record->item[2] = z;
    return true;
}

static inline void focl_publish(focl_state *state, ulong x, ulong y, ulong z) {
    if (state->site && focl_claim(state, state->site - 1, state->path, x, y, z)) {
        state->record->values[0] = state->offset;
        state->record->values[1] = state->size;
        state->record->values[2] = state->name;
    }
    state->site = 0;
}

// Notes a value with its size, and whether it is a float (16) and signed (32).
#define FOCL_NOTE(state, slot, expression) ({ \
    typedef __typeof__(+(expression)) focl_type; \
    union { ulong bits; focl_type value; } focl_value = {0}; \
    focl_value.value = (expression); \
    (state)->record->values[slot] = focl_value.bits; \
    (state)->record->kinds[slot] = \
        sizeof(focl_type) + 16 * ((focl_type)0.5f != 0) + 32 * ((focl_type)-1 < 0); \
})

// Where there is a generic address space, one place has several addresses. Compare generic ones.
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
static inline ulong __attribute__((overloadable)) focl_address(const volatile void *pointer) {
    return (size_t)pointer;
}
static inline ulong __attribute__((overloadable)) focl_address(const __constant void *pointer) {
    return (size_t)pointer;
}
#else
#define focl_address(pointer) ((ulong)(size_t)(pointer))
#endif

static inline focl_bounds focl_extent(ulong start, ulong size, uint name) {
    focl_bounds bounds = {start, size, name};
    return bounds;
}

// It has no branch, which could change where a compiler fuses the arithmetic around it.
static inline int focl_note_if(focl_state *state, int bad, uint site, ulong path, ulong offset,
                               ulong size, uint name) {
    bad &= state->strict | state->stopped;
    ulong first = -(ulong)(bad & !state->stopped);
    state->site |= (uint)first & (site + 1);
    state->path |= first & path;
    state->offset |= first & offset;
    state->size |= first & size;
    state->name |= (uint)first & name;
    state->stopped |= bad;
    return bad;
}

static inline int focl_is_outside(focl_state *state, uint site, ulong path, focl_bounds bounds,
                                  ulong offset, ulong nbytes) {
    int bad = (bounds.size < nbytes) | (offset > bounds.size - nbytes);
    return focl_note_if(state, bad, site, path, offset, bounds.size, bounds.name);
}

static inline long focl_index(focl_state *state, uint site, ulong path, long index, ulong count,
                              uint name) {
    return index & (focl_note_if(state, (ulong)index >= count, site, path, index, count, name) - 1L);
}

static inline __global void *focl_sink(focl_state *state) {
    return (__global char *)state->record + FOCL_SINK_OFFSET;
}

// Asked before each turn of a loop that might not end. A probe's loops always use fuel.
static inline int focl_has_fuel(focl_state *state, int always) {
    state->fuel -= (state->stopped | always) & (state->fuel >= 0);
    focl_note_if(state, state->fuel < 0, 0, 0, 0, 0, 0);
    return state->fuel >= 0;
}

// Counts the values of a site that use their last bits. Returns the bit to flip in this one.
static inline uint focl_disturbance(focl_state *state, uint site, int chosen, uint low_bits) {
    if (!(low_bits & 0xff)) return 0;
    volatile __global uint *count = &state->record->rich[site];
    if (*count < FOCL_ENOUGH) atomic_inc(count);
    return chosen == (int)site;
}
