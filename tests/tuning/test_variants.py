"""Every kind of variant against NumPy and against the plain kernel."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.compiler.interface import Conditions
from focl.tuning.search_spaces import passes_for, variant_plan
from focl.tuning.setting import Setting, Variant
from focl.tuning.tiling import SizeClass

SIDE = 48
MARK = f"""
#define ID(axis) get_global_id(axis)
int place(void) {{ return (ID(2) * {SIDE} + ID(1)) * {SIDE} + ID(0); }}
int range(int axis) {{ return 64 * get_global_size(axis) + get_global_offset(axis); }}

kernel void mark(global const int *in, global int *out, int turns) {{
    int sum = in[place()];
    for (int axis = 0; axis < turns; axis++) sum += range(axis) * (axis + 1);
    out[place()] += sum + get_work_dim();
}}
"""
ANY, KNOWN = Conditions(), Conditions(separate=True, constants=((2, 4),), multiples=((2, 4),))
CASES = [
    (Setting((16,), Variant((1,))), ANY),
    (Setting((4,), Variant((4,), interleaved=True)), KNOWN),
    (Setting((2,), Variant((8,)), resident=1), KNOWN),
    (Setting((8,), Variant((2,), interleaved=True, unrolled=True)), ANY),
    (Setting((2,), Variant((1,), strided=True), resident=1), ANY),
    (Setting((1,), Variant((2,), interleaved=True, strided=True), resident=2), KNOWN),
    (Setting((16,), Variant((1,), looped=True)), KNOWN),
    (Setting((4, 2), Variant((2, 4), interleaved=True)), ANY),
    (Setting((8, 2), Variant((4, 1), swapped=True)), KNOWN),
    (Setting((16, 3), Variant((4, 1), interleaved=True, swapped=True, looped=True)), ANY),
    (Setting((2, 4, 2), Variant((1, 2, 2), interleaved=True, swapped=True)), KNOWN),
    (Setting((6, 2, 5), Variant((4, 1, 1), looped=True)), KNOWN),
]


@functools.cache
def compiled(dev, source):
    return dev.compile(source)


@functools.cache
def built(subject, layout, passes):
    return subject.build(layout, passes, (), {})


def launch_as(setting, assumptions, launch, wide=False):
    subject = launch._owner
    size_class = SizeClass.of(launch.offset, launch.size)._replace(wide=wide)
    passes = passes_for(setting.variant, assumptions, size_class, tuple(subject.arrays))
    plan = variant_plan(subject, launch, setting, built(subject, launch.layout, tuple(passes)))
    assert launch.admits(plan)
    launch.enqueue(plan)


@pytest.mark.parametrize(("setting", "assumptions"), CASES, ids=[str(case[0]) for case in CASES])
@settings(max_examples=int(os.environ.get("VARIANT_EXAMPLES", 25)))
@given(data=st.data())
def test_exactly_the_requested_items_run_and_see_their_range(
    dev, launch_of, setting, assumptions, data
):
    if setting.variant.unrolled and not dev.info.quirks.sound_loops:
        pytest.skip("focl does not tune a loop that calls a helper on this driver")
    axes = len(setting.local)
    size = data.draw(st.tuples(*[st.integers(1, 40 // axes)] * axes))
    offset = data.draw(st.tuples(*[st.integers(0, 7)] * axes))
    in_place = not assumptions.separate and data.draw(st.booleans())
    key = tuple(map(slice, offset, np.add(offset, size)))
    host = np.arange(SIDE**axes, dtype="int32").reshape((SIDE,) * axes)
    out = dev.array(host)
    source = out if in_place else dev.array(host)

    launch = launch_of(compiled(dev, MARK).mark, key, source, out, 4)
    launch_as(setting, assumptions, launch, wide=assumptions is ANY)

    ranges = 64 * np.array([*size, 1, 1, 1][:4]) + np.array([*offset, 0, 0, 0][:4])
    host[key[::-1]] = 2 * host[key[::-1]] + ranges @ [1, 2, 3, 4] + axes
    assert (out.numpy() == host).all()


def test_variants_are_clean_under_oclgrind(tmp_path):
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"
    tests = [str(Path(__file__).parent), "-k", "requested_items or in_vectors or one_element"]
    simulator = ["oclgrind", "--data-races", "--check-api", "--log", str(log)]
    simulator += ["--build-options", "-D__builtin_assume=(void)"]  # Oclgrind lacks this hint.
    result = subprocess.run(
        [*simulator, sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests],
        env=os.environ | {"FOCL_DEVICE": "oclgrind", "VARIANT_EXAMPLES": "4"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert log.read_text() == ""


WOVEN = """
typedef struct {{ int cells[2]; }} pair;
int bump(int *counter) {{ return ++*counter; }}
kernel void woven(global const int *in, global int *out, int n, int k) {{ {} }}
"""
GUARD = "int i = get_global_id(0); if (i >= n) return;"
BODIES = {
    "wrapping guard": "int i = get_global_id(0); if (i < n) { int j = k; out[i] = in[i] + j; }",
    "two guards": f"{GUARD} int odd = in[i] % 5; if (!odd) {{ return; }} out[i] += 7 / odd;",
    "old-style counters": """int i, j, s = 0; i = get_global_id(0);
        for (j = 0; j < k; j++) s += in[i] * j; out[i] = s + j;""",
    "moved parameters": f"{GUARD} out += i; k -= i % 3; while (k > 0) *out += k--;",
    "counter changed by one item": f"""{GUARD} for (int j = 0; j < 9; j++) {{
        if (in[i] % 2) j++; out[i] += j; }}""",
    "counter changed by a helper": f"""{GUARD} for (int j = 0; j < 9; j++)
        out[i] += in[i] % 2 && bump(&j);""",
    "break and continue": f"""{GUARD} for (int j = 0; j < k; j++) {{
        for (int m = 0; m < k; m++) {{ if (m == in[i] % 4) break; out[i] += m; }}
        if (j == i % 3) continue; out[i] += 100; }}""",
    "bound from a shadowed name": f"""{GUARD} {{ int k = i % 4;
        for (int j = 0; j < k; j++) out[i]++; }} for (int j = 0; j < k; j++) out[i] += 10;""",
    "shared sum": f"""{GUARD} int t = 0;\n#pragma unroll 2
        for (int j = 0; j < k; j++) {{ t += j; out[i] += t; }}""",
    "arrays, structs and vectors": f"""{GUARD} int a[2] = {{1, 2}}; pair p = {{{{3, 4}}}};
        int2 v = 0; global const int *row = in + i, *all = in; a[i % 2] = *row; v.y = i;
        bump(p.cells + i % 2); for (int j = 0; j < 2; j++) out[i] += a[j] * p.cells[j] + all[j];
        out[i] += v.y;""",
    "effect before a test": """int i = get_global_id(0), old = out[i]++;
        if (i + old < n) out[i] += 5;""",
}


SIDE_BY_SIDE = Variant((4,), interleaved=True)


def same_side_by_side(dev, launch_of, body):
    kernel = dev.compile(WOVEN.format(body)).woven
    source = dev.array(np.random.default_rng(0).integers(1, 100, 32, dtype="int32"))
    plain, woven = dev.zeros(32, "int32"), dev.zeros(32, "int32")
    kernel[32](source, plain, 27, 5, local=32)
    setting = Setting((8,), SIDE_BY_SIDE)
    launch_as(setting, ANY, launch_of(kernel, 32, source, woven, 27, 5))
    return (plain.numpy() == woven.numpy()).all()


@pytest.mark.parametrize("name", BODIES)
def test_items_side_by_side_do_what_they_did_alone(dev, launch_of, name):
    assert same_side_by_side(dev, launch_of, BODIES[name])


PLANE = """
kernel void plane(global const int *in, global int *out, int n) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    if (x >= n || y >= n) return;
    for (int i = y; i < n; i += 3) sum = sum * 3 % 9973 + in[i] * x;
    for (size_t j = get_global_id(0); j < n; j += 2) sum = sum * 5 % 9973 + in[j] + y;
    for (int k = get_global_id(1) % 3; k < 4; k++) { y += k; sum += y; }
    out[get_global_id(1) * n + x] = sum;
}"""


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("items", [(4, 1), (1, 4), (2, 2), (1, 1)])
def test_items_side_by_side_in_a_plane(dev, launch_of, items, swapped):
    kernel, source = compiled(dev, PLANE).plane, dev.array(np.arange(13, dtype="int32") ** 2)
    plain, woven = dev.zeros(13 * 13, "int32"), dev.zeros(13 * 13, "int32")
    variant = Variant(items, interleaved=items != (1, 1), swapped=swapped, unrolled=True)
    kernel[16, 16](source, plain, 13, local=(4, 4))
    call = launch_of(kernel, (16, 16), source, woven, 13)
    launch_as(Setting((2, 2), variant), ANY, call)
    assert (plain.numpy() == woven.numpy()).all()


names = st.sampled_from("abc")
terms = st.sampled_from(["a", "b", "c", "k", "k", "1", "2", "i", "in[i]"])
sums = st.builds("({} + {})".format, terms, terms)
simple = st.one_of(
    st.builds("{} = {} % 7;".format, st.sampled_from("abck"), sums),
    st.builds("out[i] = (out[i] * 3 + {}) % 9973;".format, sums),
    st.builds("{} % 2 && {}++;".format, sums, names),
)
statements = st.recursive(
    simple,
    lambda inner: st.one_of(
        st.builds("if ({} % 2) {}".format, sums, inner),
        st.builds("{{ int {} = 3; {} {} }}".format, names, inner, inner),
        st.builds("for (int j = 0; j < {} % 4; j++) {{ {} {} }}".format, sums, inner, inner),
        st.builds("for (int j = 0; j < 3; j++) {{ {} if ({} % 2) break; }}".format, inner, sums),
    ),
    max_leaves=6,
)


@settings(max_examples=int(os.environ.get("VARIANT_EXAMPLES", 10)))
@given(st.lists(statements, min_size=3, max_size=6))
def test_random_kernels_agree_side_by_side(dev, launch_of, parts):
    body = f"{GUARD} int a = 1, b = k, c = 0; {' '.join(parts)} out[i] += a + 10 * b + 100 * c;"
    assert same_side_by_side(dev, launch_of, body)


ROWS = """
int peek(global int *cell) {{ return *cell; }}
kernel void rows(global const int *in, global const uchar *bytes, global int *out, int k) {{
    int i = get_global_id(0), at = i * k, s = 0;
    {}
    out[at] += s;
}}"""
LOOP = "for (int j = 0; j < k; j++)"
WALKS = {
    f"{LOOP} {{ s = s / 2 + in[at + j]; out[at + j] += s; }}": True,
    f"{LOOP} {{ s += bytes[j + at] * in[j]; if (s % 2) s += in[at + j]; }}": True,
    "global const int *row = in + at; int j; for (j = 1; j < row[0] % k; ++j) s += row[j - 1] * j;"
    " s += j;": True,
    "for (int j = 1; j < k; j++) out[at + j] += out[at + j - 1];": False,
    f"global int *first = out + at; {LOOP} {{ out[at + j] = j + 1; s += first[0]; }}": False,
    f"{LOOP} {{ out[at + j] = j; s += peek(&out[at + j]); }}": False,
    f"{LOOP} {{ s += in[at + j]; j += s % 2; }}": False,
    f"{LOOP} {{ s += in[at + j]; at -= 1; }}": False,
    f"{LOOP} {{ s += in[at + j]; if (s > 99) break; }}": False,
    f"{LOOP} if (j % 2) out[at + j] = 1;": False,
    f"{LOOP} s += in[at + k - 1 - j] + in[at + j / 2];": False,
    "for (int j = 0; j < out[at]; j++) s += in[at + j];": False,
}


@pytest.mark.parametrize("walk", WALKS)
def test_only_plain_walks_along_a_row_get_windows(dev, walk):
    assert compiled(dev, ROWS.format(walk)).rows.compiled.facts.rows == WALKS[walk]


@pytest.mark.parametrize("walk", [walk for walk, plain in WALKS.items() if plain])
@settings(max_examples=int(os.environ.get("VARIANT_EXAMPLES", 25)))
@given(length=st.integers(1, 60), width=st.sampled_from([4, 8, 16]))
def test_rows_moved_in_vectors_give_the_same_results(dev, launch_of, walk, length, width):
    kernel = compiled(dev, ROWS.format(walk)).rows
    host = np.random.default_rng(length).integers(1, 100, 16 * length, dtype="int32")
    inputs = dev.array(host), dev.array(host, "uint8")
    plain, windowed = dev.array(host), dev.array(host)
    kernel[16](*inputs, plain, length, local=16)
    setting, assumptions = Setting((4,), Variant((2,), window=width)), Conditions(separate=True)
    launch_as(setting, assumptions, launch_of(kernel, 16, *inputs, windowed, length))
    assert (plain.numpy() == windowed.numpy()).all()
