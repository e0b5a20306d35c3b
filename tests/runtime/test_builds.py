"""Whatever PyOpenCL builds, focl builds, and reads as the driver does."""

import numpy as np
import pytest

import focl
from focl.runtime.programs.options import split_options

COMPLEX = """
#include <pyopencl-complex.h>
typedef struct { int tag; cfloat_t z; } Tagged;
typedef union { int whole; float real; } Either;
kernel void scale(global cfloat_t *z, cfloat_t by) { z[0] = cfloat_mul(z[0], by); }
kernel void tagged(global cfloat_t *z, Tagged t) { z[0] = t.z; }
kernel void either(global Either *out, Either given) { out[0] = given; }
"""


def value_of(dev, expression, above="", **options):
    text = f"{above}\nkernel void k(global int *y) {{ *y = {expression}; }}"
    dev.compile(text, **options).k[1](y := dev.zeros(1, "int32"))
    return y[0]


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(COMPLEX)


@pytest.mark.parametrize("by", [2j, np.complex64(2j), np.complex128(2j)])
def test_complex_types_take_complex_numbers(dev, prog, by):
    prog.scale[1](z := dev.full(1, 1j, "complex64"), by)
    assert z[0] == -2
    prog.tagged[1](z, {"tag": 1, "z": by})
    assert z[0] == 2j


@pytest.mark.parametrize("dtype", ["float64", "int64", "complex128", "V8"])
def test_complex_types_take_nothing_else(dev, prog, dtype):
    with pytest.raises(focl.ArgumentError, match="complex64"):
        prog.scale[1](dev.zeros(1, dtype), 1j)
    with pytest.raises(focl.ArgumentError):
        prog.scale[1](dev.zeros(1, "complex64"), bytes(8))


def test_a_union_takes_one_of_its_members(dev, prog):
    prog.either[1](out := dev.zeros(1, "float32"), {"real": 1.5})
    assert out[0] == 1.5
    for wrong in [(dev.zeros(4, "uint8"), {"whole": 1}), (out, {"whole": 1, "real": 2.0})]:
        with pytest.raises(focl.ArgumentError):
            prog.either[1](*wrong)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-DA=1 -D B=2 -w", [("-D", "A=1"), ("-D", "B=2"), ("", "-w")]),
        (r"-I C:\new\kernels -DA", [("-I", r"C:\new\kernels"), ("-D", "A")]),
        (r'-I"C:\My Kernels" -w', [("-I", r"C:\My Kernels"), ("", "-w")]),
        ('-D "T=unsigned int" -UA', [("-D", "T=unsigned int"), ("-U", "A")]),
    ],
)
def test_options_are_split_alike_in_a_string_and_in_a_list(options, expected):
    assert [*split_options(options)] == [*split_options([options])] == expected


def test_defines_outrank_options_and_drop_none_of_them(dev):
    assert value_of(dev, "10 * A + B", options=["-DA=1 -DB=2"], defines={"A": 3}) == 32


def test_a_computed_include(dev, tmp_path):
    (tmp_path / "size_4.h").write_text("#define VALUE 44")
    above = """#define TEXT(x) #x
        #define NAME(n) TEXT(size_##n.h)
        #define HEADER(n) NAME(n)
        #include HEADER(N)"""
    assert value_of(dev, "VALUE", above, defines={"N": 4}, include_dirs=[tmp_path]) == 44


def test_line_numbers_are_the_users(debug_dev, tmp_path):
    (tmp_path / "three.h").write_text("\n\nconstant int three = __LINE__;\n\n")
    options = {"defines": {"A": 1, "B": 2}, "include_dirs": [tmp_path]}
    for debug in (False, True):
        text = '#include "three.h"'
        assert value_of(debug_dev, "10 * three + __LINE__", text, **options, debug=debug) == 32
        assert value_of(debug_dev, "__LINE__", "#line 500", **options, debug=debug) == 500


def test_the_analysis_sees_the_drivers_own_macros(dev):
    text = """kernel void k(global int *y) {
        #if defined(__NV_CL_C_VERSION) || defined(__x86_64__) || defined(cl_intel_subgroups)
        y[get_local_id(0)] = 1;
        #endif
    }"""
    kernel = dev.compile(text).k
    kernel[1](y := dev.zeros(1, "int32"))
    assert kernel.compiled.facts.reshapeable == (y[0] == 0)


@pytest.mark.parametrize(
    ("comment", "encoding", "is_harmless"),
    [("café", "latin-1", True), ("表", "shift_jis", False), ("é", "utf-16", False)],
)
def test_a_file_that_is_not_utf_8_is_the_same_program_or_refused(
    dev, tmp_path, comment, encoding, is_harmless
):
    path = tmp_path / "k.cl"
    path.write_text(f"kernel void k(global int *y) {{ // {comment}\n*y = 7;\n}}", encoding)
    if is_harmless:
        dev.compile(path).k[1](y := dev.zeros(1, "int32"))
        assert y[0] == 7
    else:
        with pytest.raises(focl.CompileError, match="UTF-8"):
            dev.compile(path)


def test_nesting_past_the_drivers_limit_is_an_error(dev):
    with pytest.raises(focl.CompileError, match="nesting"):
        value_of(dev, "(" * 5000 + "1" + ")" * 5000)


def test_errors_hold_no_terminal_escapes(dev):
    with pytest.raises(focl.CompileError) as caught:
        dev.compile("kernel void k() { nope; /* \x1b[31m */ }")
    assert "\x1b" not in str(caught.value)
