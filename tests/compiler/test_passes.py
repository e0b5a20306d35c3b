"""Each pass, by what the printer makes of its result. `tests/tuning` runs them."""

import pytest

from focl.compiler.interface import RefusalError
from focl.compiler.passes.coarsen import Coarsen
from focl.compiler.passes.no_alias import NoAlias
from focl.compiler.passes.offset_views import OffsetViews
from focl.compiler.passes.specialise import Specialise
from focl.compiler.passes.unroll import Unroll

HEAD = "__kernel void k(__global float *y, int n)"


def kernel(body, above=""):
    return f"{above}\nkernel void k(global float *y, int n) {{ {body} }}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[0] = (1 + 2) * (3 - (4 - n));", "y[0] = (1 + 2) * (3 - (4 - n));"),
        ("y[0] = !y[1]++ - - -n;", "y[0] = !(y[1]++) - -(-n);"),
        ("y[0] = 0x1.8p1f + 'a';", "y[0] = 0x1.8p1f + 'a';"),
        ("y[0] = vload4(0, y).wzyx.hi.s1;", "y[0] = vload4(0, y).wzyx.hi.s1;"),
        ("y[0] = as_float(n);", "y[0] = as_float(n);"),
        ("int t[2][3] = {[1][1 + 1] = n};", "int t[2][3] = {[1][2] = n};"),
        ("int uint = 1; y[(unsigned)-uint] = 0;", "int uint_ = 1; y[(uint)-uint_] = 0;"),
        ("while (n--) ;", "for (; n--; ) { }"),
        ("{ int n = 1; y[n] = 0; }", "{ int n_1 = 1; y[n_1] = 0; }"),
    ],
)
def test_the_printer(rewritten, before, after):
    assert rewritten(kernel(before)) == f"{HEAD} {{ {after} }}"


def test_only_what_a_kernel_needs_is_printed(rewritten):
    above = "#define ONE 1\nint unused(void) { return 2; } int used(void) { return ONE; }"
    assert rewritten(kernel("*y = used();", above)) == (
        f"static inline int used_(void) {{ return 1; }} {HEAD} {{ *y = used_(); }}"
    )


def test_a_constant_is_baked_into_integer_arithmetic_only(rewritten):
    text = rewritten(kernel("y[n] = y[0] / n;"), Specialise(constants=((1, 7),)))
    assert text == f"{HEAD} {{ y[(int)7L] = y[0] / n; }}"


def test_a_loop_whose_counter_reaches_floating_point_keeps_its_bound_and_its_turns(rewritten):
    text = kernel("for (int j = 0; j < n; j++) *y += j * 0.1f;")
    assert "j < n" in rewritten(text, Specialise(constants=((1, 7),)))
    with pytest.raises(RefusalError):
        rewritten(text, Unroll())
    assert "#pragma unroll 32" in rewritten(text.replace("j * 0.1f", "y[j]"), Unroll())


@pytest.mark.parametrize("pragma", ["OPENCL FP_CONTRACT OFF", "clang fp contract(off)"])
@pytest.mark.parametrize("is_inside", [False, True])
def test_pragmas_survive_every_pass(rewritten, pragma, is_inside):
    line = f"\n#pragma {pragma}\n"
    body = "for (int j = 0; j < n; j++) y[get_global_id(0)] += y[j] * y[j];"
    text = kernel(line + body) if is_inside else kernel(body, line)
    passes = [Unroll(), Coarsen((2,), interleaved=True), NoAlias((0,)), OffsetViews((0,))]
    functions = rewritten(text, *passes).split("static inline")[1:]
    assert len(functions) == 2
    assert all(f"{{ #pragma {pragma}" in each for each in functions)


def test_items_side_by_side_share_a_loop_that_is_the_same_for_all(rewritten):
    def loops(bound):
        body = f"int i = get_global_id(0); for (int j = 0; j < {bound}; j++) y[i] += 1;"
        return rewritten(kernel(body), Coarsen((4,), interleaved=True)).count("for (")

    assert loops("i") == loops("n") + 3


def test_a_constant_table_of_the_kernels_own_moves_above_it(rewritten):
    body = "constant float table[2] = {1, 2}; y[get_global_id(0)] = table[n];"
    assert rewritten(kernel(body), Coarsen((2,))).startswith("__constant float table[2] = {1, 2};")
