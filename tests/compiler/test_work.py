"""Counts of bytes and operations, against what is known by hand and by brute force."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.compiler import loader, pipeline
from focl.compiler.analysis.values import Unknown
from focl.compiler.frontend.program import parse
from focl.compiler.unit import Dialect

N, BIG = 1000, 3 * 10**9
HEAD = """
float twice(global const float *p, int at) { return p[at] + p[at]; }
kernel void k(global const float *x, global float *y, global const int *ids, long n) {
    long i = get_global_id(0), j = get_global_id(1), own = get_local_id(0) * USES_GROUPS;
"""


def counts(body, size, n=N, local=None, on_cpu=False):
    source = loader.load(f"{HEAD}{body}\n}}", {"USES_GROUPS": int(bool(local))})
    launch = (0, 1, 2, n), (0,) * len(size), size, local, on_cpu
    return pipeline.count(parse(source, Dialect()), "k", *launch)


@pytest.mark.parametrize(
    ("body", "size", "n", "elements", "operations"),
    [
        ("y[i] += 2 * x[i];", (N,), N, 3 * N, 2 * N),
        ("if (i < n) y[i] = x[i];", (BIG + 77,), BIG, 2 * BIG, 0),
        ("if (i >= n || i == 0) return; y[i] = x[i] - x[i - 1];", (1024,), N, 2 * N - 1, N - 1),
        ("y[i] = x[3 * i] + x[3 * i + 2];", (BIG,), N, 3 * BIG, BIG),
        ("y[i] = twice(x + 5, i / 2);", (N,), N, N + N // 2, N),
        ("y[i * n + j] = x[j * n + i];", (N, N), N, 2 * N * N, 0),
        ("y[i] = x[i % n * n + i / n];", (25 * 10**6,), 5000, 50 * 10**6, 0),
        ("for (; i < n; i += get_global_size(0)) y[i] = sqrt(x[i]);", (4096,), BIG, 2 * BIG, BIG),
        ("y[i] = 0; for (int k = 0; k < n; k++) y[i] += x[i * n + k];", (N,), N, N * N + N, N * N),
        ("for (int k = 0; k <= i; k++) y[i] += x[k];", (N,), N, 3 * N, N * (N + 1) // 2),
        ("for (int k = n; k > 0; k -= 2) { y[i] += *x; x += 3; }", (7,), N, 14 + 500, 3500),
        ("for (int k = 1; k < n; k *= 2) y[i] += x[k];", (7,), N, 14 + 10, 70),
        ("y[i] = x[clamp(i - 1, 0L, n - 1)] + x[(i + 1) % n];", (N,), N, 2 * N, N),
        ("long k = i - 1; if (k < 0) k = 0; y[i] = x[k];", (N,), N, 2 * N - 1, 0),
        ("for (long k = 8 * i; k < min(8 * i + 8, n); k++) y[k] = 1;", (BIG,), BIG, BIG, 0),
        ("vstore4(fma(vload4(i, x), 2, 1), i, y);", (N,), N, 8 * N, 8 * N),
        ("y[i] = x[i] > 0 ? x[i] : 0;", (N,), N, 2 * N, 0),
        (
            "float s = 0; for (int k = 0; k < n; k++) s += x[j * n + k] * x[(n + k) * n + i];"
            "y[j * n + i] = s;",
            (4096, 4096), 4096, 3 * 4096**2, 2 * 4096**3,
        ),
        (
            "if (i > 0 && j > 0 && i < n - 1 && j < n - 1) { long at = j * n + i;"
            "y[at] = x[at - 1] + x[at + 1] + x[at - n] + x[at + n]; }",
            (1008, 1008), N, N * N - 4 + 998**2, 3 * 998**2,
        ),
    ],
)  # fmt: skip
def test_known_counts(body, size, n, elements, operations):
    assert counts(body, size, n)[:2] == (4 * elements, (operations, 0))


def test_a_reduction_in_local_memory():
    body = """local float part[256]; part[own] = x[get_group_id(0) * 256 + own];
    for (int s = get_local_size(0) / 2; s; s >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < s) part[own] += part[own + s];
    }
    if (!own) y[get_group_id(0)] = part[0];"""
    assert counts(body, (256 * 10**6,), local=(256,))[:2] == (4 * 257 * 10**6, (255 * 10**6, 0))


@pytest.mark.parametrize(
    ("body", "nbytes", "operations"),
    [
        ("y[i] = 2 * x[ids[i]];", Unknown.DATA, (N, 0)),
        ("if (x[i] > 0) y[i] = 1;", Unknown.DATA, (0, 0)),
        ("float z = x[i]; while (z < 9) z *= 2; y[i] = z;", 8 * N, Unknown.DATA),
        ("for (int k = ids[i]; k < ids[i + 1]; k++) y[i] += x[k];", Unknown.DATA, Unknown.DATA),
        ("if (ids[i]) return; y[i] = x[i] + 1;", Unknown.DATA, Unknown.DATA),
        (
            "for (int k = 0; k < n; k++) { if (x[k] > 1) break; y[i]++; }",
            Unknown.DATA,
            Unknown.DATA,
        ),
    ],
)
def test_what_depends_on_the_data_has_no_number(body, nbytes, operations):
    assert counts(body, (N,))[:2] == (nbytes, operations)


small = st.integers(-3, 4)
INDICES = ["{0} * i + {1} * j + {2} * k", "({0} * i + j + 40) % 5 + {1} * k", "min(i, k) + {2} * j"]
GUARDS = ["{0} * i + {1} * j < {2}", "i != k", "(i + k) % 2 == 0", "j > {0}", "i * 4 + k >= 9"]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(INDICES), small, small, small), min_size=2, max_size=2),
    st.lists(st.tuples(st.sampled_from(GUARDS), small, small, small), min_size=2, max_size=2),
    st.sampled_from(["and", "or", "and not"]),
    st.sampled_from(["4", "i", "n - j"]),
    st.tuples(st.integers(1, 9), st.integers(1, 5)),
)
def test_counts_agree_with_brute_force(indices, guards, joiner, bound, size):
    one, other, first, second = (text.format(*numbers) for text, *numbers in indices + guards)
    guard = f"({first}) {joiner} ({second})"
    spelled = guard.replace("and", "&&").replace("or", "||").replace("not", "!")
    body = f"for (long k = 0; k < {bound}; k++) if ({spelled}) y[{one}] = x[{other}] + x[{one}];"
    read, written, operations = set(), set(), 0
    for i, j in itertools.product(*map(range, size)):
        for k in range(eval(bound, {"i": i, "j": j, "n": 3})):
            if eval(guard, names := {"i": i, "j": j, "k": k}):
                written.add(eval(one, names))
                read |= {eval(one, names), eval(other, names)}
                operations += 1
    assert counts(body, size, 3)[:2] == (4 * (len(read) + len(written)), (operations, 0))


def test_stray_doubles_are_told_from_intended_ones():
    stray = counts("\ny[i] = x[i] * 0.1;", (N,))
    assert (stray.operations, stray.stray_doubles) == ((0, N), 7)
    assert not counts("double s = x[i] * 0.1; y[i] = s;", (N,)).stray_doubles
    assert not counts("y[i] = x[i] * 0.1f;", (N,)).stray_doubles


def test_which_accesses_are_scattered_depends_on_the_device():
    by_row, by_column = (
        f"for (int k = 0; k < n; k++) y[i] += x[{each}];" for each in ("i * n + k", "k * n + i")
    )
    for body, on_cpu in ((by_row, False), (by_column, True)):
        assert counts(body, (N,), on_cpu=on_cpu).scattering[1:] == ("x", 4 * N)
        assert not counts(body, (N,), on_cpu=not on_cpu).scattering
