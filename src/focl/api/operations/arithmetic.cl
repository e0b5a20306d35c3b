// Where NumPy's arithmetic is not C's. T is the operands' type, and U an unsigned one as wide.
#pragma OPENCL FP_CONTRACT OFF

#if KIND == 'i' || KIND == 'u'
// C traps on both of these divisors: the second only under the most negative number.
#define IS_SPECIAL(b) (b == 0 || (KIND == 'i' && b == (T)-1))
#define SIGNS_DIFFER(a, b) (KIND == 'i' && (a < 0) != (b < 0))

static inline T c_remainder(T a, T b) { return IS_SPECIAL(b) ? 0 : a % b; }

static inline T floor_remainder(T a, T b) {
    T rest = c_remainder(a, b);
    return rest != 0 && SIGNS_DIFFER(a, b) ? rest + b : rest;
}

static inline T floor_quotient(T a, T b) {
    return IS_SPECIAL(b) ? (T)((U)a * (U)b) : a / b - (a % b != 0 && SIGNS_DIFFER(a, b));
}

static inline T raised(T base, T exponent) {
    U result = 1;
    for (U factor = base, rest = exponent; rest; rest >>= 1, factor *= factor)
        if (rest & 1) result *= factor;
    return result;
}

#elif KIND == 'f'
static inline T floor_remainder(T a, T b) {
    T rest = fmod(a, b);
    return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline T floor_quotient(T a, T b) {
    T rest = fmod(a, b), quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    T whole = floor(quotient);
    if (quotient - whole > (T)0.5f) whole += 1;
    return b == 0 ? a / b : quotient == 0 ? copysign((T)0, a / b) : whole;
}

#elif KIND == 'c'
static inline T product(T a, T b) { return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Smith's method, in which no square overflows.
static inline T quotient(T a, T b) {
    if (b.x == 0 && b.y == 0) return a / fabs(b);
    if (fabs(b.x) < fabs(b.y)) a = (T)(a.y, -a.x), b = (T)(b.y, -b.x);
    REAL ratio = b.y / b.x;
    return (T)(a.x + a.y * ratio, a.y - a.x * ratio) * (1 / (b.x + b.y * ratio));
}

static inline T exponential(T a) { return exp(a.x) * (T)(cos(a.y), sin(a.y)); }

static inline T logarithm(T a) { return (T)(log(hypot(a.x, a.y)), atan2(a.y, a.x)); }

static inline T root(T a) {
    REAL large = sqrt((hypot(a.x, a.y) + fabs(a.x)) / 2);
    REAL small = large == 0 ? 0 : fabs(a.y) / (2 * large);
    return a.x < 0 ? (T)(small, copysign(large, a.y)) : (T)(large, copysign(small, a.y));
}

static inline T raised(T base, T exponent) {
    if (base.x == 0 && base.y == 0) return (T)(exponent.x == 0 && exponent.y == 0, 0);
    return exponential(product(exponent, logarithm(base)));
}
#endif
