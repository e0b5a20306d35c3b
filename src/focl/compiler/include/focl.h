// What kernels often need, and OpenCL C 1.2 lacks.
#ifndef FOCL_H
#define FOCL_H

// Each of these adds `value` to `*total` as one step, and returns what was there before.
#define FOCL_ATOMIC_ADD(name, space, real, bits, exchange) \
    static inline real name(volatile space real *total, real value) { \
        bits expected, seen = *(volatile space bits *)total; \
        do { \
            expected = seen; \
            bits sum = as_##bits(as_##real(expected) + value); \
            seen = exchange((volatile space bits *)total, expected, sum); \
        } while (seen != expected); \
        return as_##real(seen); \
    }

FOCL_ATOMIC_ADD(atomic_add_float, global, float, uint, atomic_cmpxchg)
FOCL_ATOMIC_ADD(atomic_add_local_float, local, float, uint, atomic_cmpxchg)

#if defined(cl_khr_fp64) && defined(cl_khr_int64_base_atomics)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
FOCL_ATOMIC_ADD(atomic_add_double, global, double, ulong, atom_cmpxchg)
FOCL_ATOMIC_ADD(atomic_add_local_double, local, double, ulong, atom_cmpxchg)
#endif

#endif
