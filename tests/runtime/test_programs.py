import dataclasses
import uuid

import numpy as np
import pytest

import focl

STORE = "kernel void store(global int *out) { *out = VALUE; }"


def stored(dev, program):
    out = dev.zeros(1, "int32")
    program.store[1](out)
    return out[0]


@pytest.mark.parametrize(
    "how",
    [
        {"defines": {"VALUE": 7}},
        {"defines": {"VALUE": "3 + 4"}},
        {"options": "-DVALUE=7 -cl-mad-enable"},
        {"options": ["-D", "VALUE=3 + 4"]},
        {"sizes": {"VALUE": 7}},
    ],
)
def test_ways_to_define_a_macro(dev, how):
    assert stored(dev, dev.compile(STORE, **how)) == 7


def test_includes_work_from_any_path_and_are_never_stale(dev, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    main = tmp_path / "noyau é.cl"
    main.write_bytes(f'\ufeff#include "value.h"\r\n{STORE}\r\n'.encode())
    for value, how in enumerate([{"include_dirs": [folder]}, {"options": f'-I "{folder}"'}]):
        (folder / "value.h").write_text(f"#define VALUE {value}")
        assert stored(dev, dev.compile(main, **how)) == value


def test_a_compile_error_gives_the_users_file_line_and_text(dev, tmp_path):
    (tmp_path / "helper.h").write_text("\n\nint twice(int x) { return 2 * oops; }\n")
    (tmp_path / "main.cl").write_text('// first\n#include "helper.h"\nkernel void k() {}\n')
    with pytest.raises(focl.CompileError, match=r"(?s)helper\.h:3.*return 2 \* oops") as caught:
        dev.compile(tmp_path / "main.cl", defines={"A": 1, "B": 2})
    assert "oops" in caught.value.log


def test_a_clean_build_prints_and_logs_nothing(dev, capfd):
    program = dev.compile("typedef int T; kernel void clean(global T *x) { *x = 1; }")
    assert program.clean.name == "clean"
    assert (program.log, *capfd.readouterr()) == ("", "", "")


def test_warnings_are_in_the_log(dev):
    if dev.info.is_nvidia:
        pytest.skip("NVIDIA's driver logs no warning of a build that succeeds")
    source = f"kernel void k(global char *x) {{ *x = 1000; }} // {uuid.uuid4()} defeats caches"
    assert "<source>:1" in dev.compile(source).log


def test_a_bad_option_is_a_compile_error(dev):
    with pytest.raises(focl.CompileError):
        dev.compile("kernel void k() {}", options="-no-such-option")


@pytest.mark.parametrize("name", ["step", "rotate", "dtype", "log"])
def test_kernels_named_like_something_else(dev, name):
    program = dev.compile(f"kernel void {name}(global int *out) {{ *out = 5; }}")
    out = dev.zeros(1, "int32")
    program[name][1](out)
    assert (list(program), out[0]) == ([name], 5)
    assert getattr(program, name) is program[name] or name == "log"


def test_an_unknown_kernel_lists_the_known_ones(dev):
    program = dev.compile(STORE, defines={"VALUE": 1})
    with pytest.raises(focl.Error, match=r"no kernel 'stor'\. It has: store"):
        program["stor"]
    assert not hasattr(program, "stor")
    assert "store" in dir(program)


def test_a_file_name_as_text_says_to_use_a_path(dev):
    with pytest.raises(focl.ArgumentError, match=r"Path\('blur.cl'\)"):
        dev.compile("blur.cl")


def test_doubles_on_a_device_without_them(dev):
    lesser = focl.Device(dataclasses.replace(dev.info, doubles=False))
    with pytest.raises(focl.CompileError, match=r"uses double.*cl_khr_fp64"):
        lesser.compile("kernel void k(global double *x) { *x = 1; }")
    assert list(lesser.compile("// no double here\nkernel void k() {}")) == ["k"]


def test_the_drivers_own_macros_decide_types(dev):
    program = dev.compile("""
        #if __OPENCL_VERSION__ >= 110
        typedef struct { short wide[3]; } Choice;
        #else
        typedef struct { char narrow; } Choice;
        #endif
        kernel void k(global Choice *x) {}
    """)
    assert program.dtype("Choice") == np.dtype([("wide", "i2", 3)])
    with pytest.raises(focl.ArgumentError, match="no type 'Absent'"):
        program.dtype("Absent")
