"""Whatever the text, the result is a working build or a `focl.Error`."""

import contextlib
import re
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import focl
from focl.compiler import pipeline
from focl.compiler.frontend.program import parse
from focl.compiler.interface import RefusalError
from focl.compiler.loader import load
from focl.compiler.passes.assertions import CheckAssertions
from focl.compiler.passes.bounds import CheckBounds
from focl.compiler.passes.coarsen import Coarsen
from focl.compiler.passes.reporting import Report
from focl.compiler.unit import Dialect

SEED = (
    """#define AT(p, i) (p)[(i)]
#if defined(cl_khr_fp64) && N > 2
typedef struct { float a, v[2]; } T;
#else
typedef float T;
#endif
constant int table[] = {1, 2};
"""
    + Path(__file__).with_name("barriers.cl").read_text()
    + """
float mean(global const float *p, T t) { return (AT(p, 0) + *(p + 1)) / table[1]; }
kernel void plain(global float *y, T t, int n) {
    for (int i = 0; i < n; i++) y[get_global_id(0)] += mean(&y[i], t) * vload2(i, y).x;
    assertf(n, "%d", n);
}"""
)
TOKENS = re.findall(r"\w+|\s+|.", SEED)
ODD = [
    "#",
    "##",
    "\\\n",
    "/*",
    '"',
    "'",
    "é",
    "\x0c",
    "...",
    "goto",
    "struct",
    "typedef",
    "({",
    "0x",
]
ODD += ["\n#if ", "\n#else\n", "\n#define ", "\n#include ", "__attribute__", "void", "sizeof", "->"]


@st.composite
def mutants(draw):
    rng, tokens = draw(st.randoms(use_true_random=True)), list(TOKENS)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(tokens))
        tokens[start : start + rng.randrange(4)] = rng.choices(TOKENS + ODD * 9, k=rng.randrange(3))
    return "".join(tokens)


@settings(max_examples=150)
@given(mutants() | st.text())
def test_no_text_crashes_the_loader_the_analysis_or_a_rewrite(text):
    try:
        unit = parse(load(text, {"N": 3}), Dialect())
    except focl.Error:
        return
    for name in unit.kernels:
        facts = pipeline.facts_of(unit, name, (), False, False)
        passes = [CheckBounds(), *[Coarsen((2,))] * facts.reshapeable, CheckAssertions(), Report()]
        with contextlib.suppress(RefusalError):
            assert f"void {name}(" in pipeline.rewrite(unit, name, passes)[0]


LEAVES = st.sampled_from(
    ["i", "3", "x[i]", "own[1][i]", "*x", "pair.v[i]", "(&pair)->a", "TWICE(i)"]
)
FORMS = [
    "({} + {})", "(T){} * ({})", "({} ? x[1] : {})", "x[({} ^ {}) & 3]", "pick(x + ({} & 1), {})",
    "own[{} & 1][{} & 1]", "vload2({} & 1, x).y - {}", "(assert({} | 1), {})", "({} && {})",
    "((int2)({}, {})).y", "(int)sizeof x[{}] + *(&x[{} & 3])", "pick(i ? x : &x[{} & 1], {})",
]  # fmt: skip
EXPRESSIONS = st.recursive(
    LEAVES, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=8
)
PROGRAM = """
#define TWICE(a) ((a) + (a))
typedef int T;
typedef struct { int a, v[2]; } Pair;
int pick(global const int *p, int i) { assert(p); return p[i & 1]; }
kernel void k(global const int *x, global int *y) {
    int i = get_global_id(0), own[2][2] = {{1, 2}, {3, 4}};
    Pair pair = {5, {6, 7}};
    y += 12 * i;
    BODY
}"""


@settings(max_examples=6)
@given(st.lists(EXPRESSIONS, min_size=12, max_size=12))
def test_checks_never_change_a_correct_kernels_results(debug_dev, expressions):
    text = PROGRAM.replace("BODY", "".join(f"*y++ = {each};\n" for each in expressions))
    x = debug_dev.array(np.arange(3, 12, dtype="int32"))[1:]

    def run(**options):
        kernel, y = debug_dev.compile(text, **options).k, debug_dev.zeros(24, "int32")
        kernel[2](x, y)
        return y.numpy().tolist()

    assert run(defines={"NDEBUG": 1}) == run() == run(debug=True)
