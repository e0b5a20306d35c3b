"""Random kernels with no races and no undefined behaviour.

Item `i` reads `a`, `b` and `c` anywhere, and writes only its own rows of `o` and `p`. Branches on
negative values are rare in that bland data never takes them.
"""

import random
from typing import NamedTuple

ROW = 8
"""The elements of each array that belong to one item."""
GROUP = 16

# ruff: noqa: SIM905 (the forms read better without quotes)
UNARY = """fabs({}) floor({}) rint({}) sqrt(fabs({})) rsqrt(fabs({})+1) sin({}) cos({}) tanh({})
    exp(-fabs({})) log(fabs({})+1) atan({}) cbrt({}) (-({})) SQUARE({}) halved({})""".split()
SINGLE_ONLY = "native_sin({}) native_exp(-fabs({})) native_recip(fabs({})+1)".split()
BINARY = """({}+{}) ({}-{}) ({}*{}) ({}*{}) ({}/(fabs({})+1)) fmax({},{}) hypot({},{})
    pow(fabs({})+1,fmin(fabs({}),2)) blend({},{}) ((real2)({},{})*u).yx.x""".split()
TERNARY = "({}*{}+{}) ({}-{}*{}) fma({},{},{}) mad({},{},{}) mix({},{},{}) LERP({},{},{})".split()
INTEGER = """({}+{}) ({}*{}) ({}^{}) ({}>>({}&7)) ({}%({}|1u)) min({},{}) rotate({},{})
    (uint)({}<{}) scrambled({},{})""".split()

HEADER = """{pragma}
typedef {real} real;
typedef {real}2 real2;
typedef struct {{ real weight; uint count; }} Tally;
#define SQUARE(x) squared(x)
#define LERP(x, y, t) ((x) + ((y) - (real)1) * (t))
#define AT(array, j) array[i * {row} + ((j) & {last})]
#if defined(__OPENCL_VERSION__) && {row} > 2
#define TURNS m
#else
#define TURNS 1
#endif
constant real table[4] = {{0.1f, 1.7f, -2.3f, 3}};
real squared(real x) {{ return x * x; }}
static inline real halved(real x) {{ return x / 2; }}
real blend(real x, real y) {{ if (x < y) return x * 0.3f; return x * 0.7f + y; }}
uint scrambled(uint x, uint y) {{ return (x ^ y >> 3) * 2654435761u; }}
void tally(Tally *t, real x) {{ t->weight += x; t->count++; }}
"""
KERNEL = """
kernel void k(global const real *a, global const real *b, global const uint *c, global real *o,
              global uint *p, int w, int h, int m, real u, real v) {{
    {opening}
    real x = AT(a, 0), y = AT(b, 0), s = x, own[4] = {{1, 2, 3, 4}};
    uint q = AT(c, 0), r = i;
    Tally t = {{0, 0}};
    {body}
    AT(o, 0) = s; AT(o, 1) = y + own[q & 3]; AT(o, 2) = t.weight; AT(p, 0) = q + r + t.count;
}}
"""
OPENINGS = {
    "int i = get_global_id(0); if (i >= w) return;": 1,
    "size_t i = get_global_id(0);": 1,
    "int i = get_group_id(0) * get_local_size(0) + get_local_id(0); if (i >= w) return;": 1,
    "int gx = get_global_id(0), gy = get_global_id(1); if (gx >= w || gy >= h) return;"
    " int i = gy * w + gx;": 2,
    "int i = get_global_id(0) * get_global_size(1) + get_global_id(1);": 2,
}
COLLECTIVE = f"local real shared[{GROUP}]; int i = get_global_id(0), lane = get_local_id(0);"
SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"


class Kernel(NamedTuple):
    text: str
    dtype: str
    axes: int
    has_barriers: bool
    options: str


def generate(seed):
    rng = random.Random(seed)
    is_double, has_barriers = rng.random() < 0.15, rng.random() < 0.1
    opening, axes = (COLLECTIVE, 1) if has_barriers else rng.choice(list(OPENINGS.items()))
    pragmas = ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * is_double
    pragmas += ["#pragma OPENCL FP_CONTRACT OFF"] * (rng.random() < 0.1)
    real = "double" if is_double else "float"
    header = HEADER.format(pragma="\n".join(pragmas), real=real, row=ROW, last=ROW - 1)
    writer = Writer(rng, is_double)
    body = [writer.statement(2, has_barriers) for _ in range(rng.randint(1, 4))]
    options = rng.choices(["", "-cl-mad-enable", "-cl-fast-relaxed-math"], [18, 1, 1])[0]
    text = header + KERNEL.format(opening=opening, body="\n    ".join(body))
    return Kernel(text, "float64" if is_double else "float32", axes, has_barriers, options)


class Writer:
    def __init__(self, rng, is_double):
        self.rng = rng
        self.counters = []
        self.labels = 0
        # Half of the kernels have no approximate functions, as CPUs rarely let those be rewritten.
        self.unary = UNARY + SINGLE_ONLY * (not is_double)
        self.binary, self.ternary = BINARY, TERNARY
        if rng.random() < 0.5:
            self.unary, self.binary, self.ternary = UNARY[:3] + UNARY[-3:], BINARY[:6], TERNARY[:3]

    def filled(self, forms, operand, depth):
        form = self.rng.choice(forms)
        return form.format(*(operand(depth - 1) for _ in range(form.count("{}"))))

    def real(self, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.8:
            forms = rng.choice([self.unary, self.binary, self.binary, self.ternary])
            return self.filled(forms, self.real, depth)
        index = rng.choice([*self.counters * 3, "m", "1", "q"])
        leaves = ["x", "y", "s", "s", "u", "v", f"(real){rng.uniform(0.1, 3):.3f}f", "(real)m"]
        leaves += [f"AT(a, {index})", f"AT(b, {index})", f"own[{index} & 3]", f"table[{index} & 3]"]
        leaves += [f"(real){each}" for each in self.counters]
        return rng.choice(leaves)

    def integer(self, depth=2):
        if depth and self.rng.random() < 0.7:
            return self.filled(INTEGER, self.integer, depth)
        counters = [f"(uint){each}" for each in self.counters]
        return self.rng.choice(["q", "r", "(uint)m", "(uint)w", "5u", "AT(c, r)", *counters])

    def condition(self):
        rare = ["x < 0", "y < 0", "x < -2", "q % 97 == 13", "u < 0"]
        common = ["i % 3 == 0", "i > 0", "m > 3", "(q & 1)", f"{self.real(1)} > {self.real(0)}"]
        return self.rng.choice(rare + common + [f"{each} & 1" for each in self.counters])

    def block(self, depth, may_sync=False):
        parts = [self.statement(depth - 1, may_sync) for _ in range(self.rng.randint(1, 2))]
        return f"{{ {' '.join(parts)} }}"

    def statement(self, depth, may_sync):
        """With `may_sync`, every item of a group gets here."""
        rng = self.rng
        kinds = [self.assignment] * 3 + [self.branch, self.loop, self.loop, self.jump] * (depth > 0)
        if may_sync and rng.random() < 0.5:
            other = f"shared[(lane + {rng.randrange(GROUP)}) % {GROUP}]"
            return f"shared[lane] = {self.real()}; {SYNC} s += {other}; {SYNC}"
        return rng.choice(kinds)(depth, may_sync)

    def assignment(self, depth, may_sync):
        rng, real = self.rng, self.real
        index = rng.choice([*self.counters, "3", "m"])
        return rng.choice(
            [
                f"s = {real()};",
                f"s += {real()};",
                f"y = {real()};",
                f"s *= {real(1)};",
                f"{{ real product = {real(1)} * {real(0)}; s += product; }}",
                f"own[{index} & 3] = {real()};",
                f"AT(o, {index}) += {real()};",
                f"tally(&t, {real()});",
                f"q = {self.integer()};",
                f"r += !AT(p, {index})++ + {self.integer(1)};",
                f"r ^= (uint)(int)fmin(fabs({real(1)}) * 9, 1000);",
            ]
        )

    def branch(self, depth, may_sync):
        form = self.rng.choice(["if ({}) {}", "if ({0}) {1} else {2}", "switch"])
        if form == "switch":
            cases = "case 0: {} case 1: {} break; default: {}"
            return f"switch (q % 3) {{ {cases.format(*(self.block(depth) for _ in range(3)))} }}"
        return form.format(self.condition(), self.block(depth), self.block(depth))

    def loop(self, depth, may_sync):
        rng, counter = self.rng, f"j{len(self.counters)}"
        bound = rng.choice(["TURNS", "m", "3", *["(int)(q & 7)"] * (not may_sync)])
        hint = rng.choice(["", "", "", "\n#pragma unroll\n", "\n#pragma unroll 2\n"])
        self.counters.append(counter)
        body = self.block(depth, may_sync)
        if (kind := rng.random()) < 0.2 and not may_sync:
            body = f"{{ if ({self.condition()}) {rng.choice(['break', 'continue'])}; {body} }}"
        elif kind < 0.4:
            body = f"{{ s = s * u + a[i * {ROW} + {counter}]; {body} }}"
            bound = f"min({bound}, {ROW})" if "q" in bound else bound
        self.counters.pop()
        if "q" in bound:  # The body may change it.
            return f"for (int {counter} = 0, stop = {bound}; {counter} < stop; {counter}++) {body}"
        return f"{hint}for (int {counter} = 0; {counter} < {bound}; {counter}++) {body}"

    def jump(self, depth, may_sync):
        self.labels += 1
        label, body = f"label{self.labels}", self.block(depth)
        if self.rng.random() < 0.5:
            return f"if ({self.condition()}) goto {label}; {body} {label}: ;"
        return f"{{ int left = 2; {label}: {body} if (left--) goto {label}; }}"
