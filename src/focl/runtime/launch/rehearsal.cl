// Tools for launches on scratch copies. Each work-item takes 16 bytes.

#define ENOUGH (1u << 20)

static inline void add(volatile global uint *total, uint count) {
    if (count && *total < ENOUGH) atomic_add(total, count);
}

// Counts the words that differ.
kernel void compare_bits(global const uint4 *expected, global const uint4 *actual, ulong count,
                         float tolerance, global uint *total) {
    size_t i = get_global_id(0);
    if (i >= count) return;
    int4 differs = (expected[i] != actual[i]) & 1;
    add(total, differs.x + differs.y + differs.z + differs.w);
}

#define COMPARE(T) \
    kernel void compare_##T(global const T *expected, global const T *actual, ulong count, \
                            float tolerance, global uint *total) { \
        size_t each = 16 / sizeof(T), first = get_global_id(0) * each; \
        uint differing = 0; \
        for (size_t i = first; i < first + each && i < count * each; i++) { \
            T e = expected[i], a = actual[i]; \
            bool is_close = isfinite(e) && fabs(e - a) <= tolerance * (1 + fabs(e)); \
            differing += !(isnan(e) ? isnan(a) : e == a || is_close); \
        } \
        add(total, differing); \
    }

COMPARE(float)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
COMPARE(double)
#endif

static inline ulong hash(ulong x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15UL;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9UL;
    return x ^ x >> 32;
}

// Floats as bits. With a `span` of exponents from `lowest`, each becomes a random one, and one run
// in 32 is so tiny that even halving rounds. With none, only the lower bits of each are changed.
#define SCRAMBLE(name, T, MANTISSA, BIAS) \
    kernel void name(global T *values, ulong count, ulong seed, int lowest, uint span, uint signs) { \
        size_t each = 16 / sizeof(T), first = get_global_id(0) * each; \
        for (size_t i = first; i < first + each && i < count * each; i++) { \
            ulong random = hash(seed + i), more = hash(random); \
            T mantissa = random & (((T)1 << MANTISSA) - 1), old = values[i]; \
            T exponent = i / 64 % 32 == 31 ? more & 1 : BIAS + lowest + more % max(span, 1u); \
            T sign = (T)(more >> 63 & signs) << (8 * sizeof(T) - 1); \
            T old_exponent = (T)(old << 1) >> (MANTISSA + 1); \
            bool is_plain = old_exponent && old_exponent != 2 * BIAS + 1; \
            values[i] = span ? sign | exponent << MANTISSA | mantissa \
                             : old ^ (is_plain ? mantissa >> 4 : 0); \
        } \
    }

SCRAMBLE(scramble_float, uint, 23, 127)
SCRAMBLE(scramble_double, ulong, 52, 1023)
