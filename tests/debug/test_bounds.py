import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl

# Each case touches element `i` of something with `count` elements: the name that the error gives.
CASES = [
    ("y[i] = 1;", "y", 16),
    ("y[0] = x[i];", "x", 12),
    ("y[0] = table[i];", "table", 5),
    ("y[0] = weights[i];", "weights", 3),
    ("scratch[i] = 1; y[0] = scratch[i];", "scratch", 6),
    ("int own[4] = {0}; own[i] = 1; y[0] = own[1];", "own", 4),
    ("int grid[2][7] = {{0}}; grid[same(1)][i] = 1; y[0] = grid[1][1];", r"grid\[same\(1\)\]", 7),
    ("((global Cell *)y)[1].parts[i] = 1;", r"\(\(global Cell \*\)y\)\[1\].parts", 3),
    ("((global Cell *)y + i)->tag = 1;", "y", 4),
    ("global int *row = &y[4]; row -= 2; *(row + i - 2) = 1;", "y", 16),
    ("y[0] = deeper(x + 1, i - 1);", "x", 12),
    ("int own[9] = {0}; put(own, i); y[0] = own[1];", "own", 9),
    ("global const int *p = x; if (which) p = y; y[0] = p[i];", "y", 16),
    ("atomic_inc(&y[i]);", "y", 16),
    ("y[0] = vload2(0, x + i - (i > 0)).x;", "x", 12),
    ("y[x[i] * 0] = 1;", "x", 12),
    ("y[0] = (int)vload_half(i, (global const half *)x);", "x", 24),
]
SOURCE = """
typedef struct { int tag, parts[3]; } Cell;
constant int weights[] = {1, 2, 3};
int same(int i) { return i; }
int get(global const int *from, int i);
int deeper(global const int from[], int i) { return get(from, i); }
int get(global const int *from, int i) { return from[i]; }
void put(int *to, int i) { to[i] = 1; }

kernel void touch(int which, int i, global const int *x, global int *y, constant int *table,
                  local int *scratch) {
    switch (which) { CASES }
}
kernel void blur(global int *y) {
    y[get_global_id(0)] = 1;
}
kernel void rightly(global int *y, int n) {
    int4 v = (int4)(1, 2, 3, 4);
    global int *end = &y[n];
    for (global int *p = y; p != end; p++) *p = n < 0 ? y[-1] : sizeof y[n] + v.y;
    blur(y);
}
kernel void hidden(global int *y, global int *z, int i) {
    global int *either[] = {y, z};
    either[0][i] = 7;
    z[0] += y[1];
}
""".replace("CASES", "\n".join(f"case {n}: {{ {c[0]} break; }}" for n, c in enumerate(CASES)))


@pytest.fixture(scope="module")
def prog(debug_dev):
    return debug_dev.compile(SOURCE, debug=True)


@pytest.mark.parametrize("which", range(len(CASES)), ids=[case[0] for case in CASES])
def test_the_last_element_passes_and_its_neighbours_outside_fail(debug_dev, prog, which):
    _, name, count = CASES[which]
    memory = debug_dev.zeros(64, "int32")
    arguments = (memory[4:16], memory[21:37], memory[40:45], focl.Local(6))
    for outside in (count, -1):
        message = rf"index {outside} is out of bounds for {name} \({count} elements\)"
        with pytest.raises(focl.KernelError, match=message):
            prog.touch[1](which, outside, *arguments)
    assert not memory.numpy().any()
    for inside in (0, count - 1):
        prog.touch[1](which, inside, *arguments)


def test_the_launch_itself_raises(debug_dev, prog):
    y = debug_dev.zeros(1024, "int32")
    with pytest.raises(focl.KernelError) as caught:
        prog.blur[1032:1033](y)
    line = SOURCE.split("\n").index("    y[get_global_id(0)] = 1;") + 1
    assert str(caught.value).startswith(
        f"<source>:{line}: index 1032 is out of bounds for y (1024 elements), work-item (1032,)\n"
    )
    with pytest.raises(focl.KernelError, match="0 elements"):
        prog.blur[1](None)


def test_a_correct_kernel_is_left_in_peace(debug_dev, prog):
    y = debug_dev.zeros(5, "int32")
    prog.rightly[1](y, 5)
    assert y.numpy().tolist() == [1, 6, 6, 6, 6]


@pytest.mark.parametrize("index", [-1, 10, 5000])
def test_guard_zones_catch_what_cannot_be_followed(debug_dev, prog, index):
    memory, z = debug_dev.zeros(30, "int32"), debug_dev.zeros(1, "int32")
    message = rf"index {index} was written.* y \(10 elements\).*\n  perhaps either\[0\]\[i\], <s"
    with pytest.raises(focl.KernelError, match=message):
        prog.hidden[1](memory[3:13], z, index)
    assert not memory.numpy().any()


@given(first=st.integers(0, 6), second=st.integers(0, 9), index=st.integers(0, 3))
def test_guarded_copies_overlap_as_the_arguments_do(debug_dev, prog, first, second, index):
    host = np.arange(12, dtype="int32")
    memory = debug_dev.array(host)
    prog.hidden[1](memory[first : first + 4], memory[second : second + 2], index)
    host[first + index] = 7
    host[second] += host[first + 1]
    assert (memory.numpy() == host).all()


def test_a_pending_user_event_defers_the_error(debug_dev, prog):
    y, gate = debug_dev.zeros(4, "int32"), debug_dev.user_event()
    debug_dev.current_queue.wait_for(gate)
    prog.blur[5](y)
    gate.complete()
    with pytest.raises(focl.KernelError, match="index 4"):
        debug_dev.sync()


def test_new_arrays_are_poisoned(debug_dev, prog):
    assert np.isnan(debug_dev.empty(9, "float32").numpy()).all()


def test_everything_is_logged(debug_dev, prog, caplog):
    with caplog.at_level(logging.DEBUG, "focl"):
        y = debug_dev.array(np.zeros(4321, "int32"), name="y")
        debug_dev.compile("kernel void k(global int *y) {}", debug=True).k[8](y, local=4)
        y.numpy()
    for part in (
        "built <source>",
        "allocating",
        "write of y: 17284",
        "k: 8 in groups of 4",
        "read",
    ):
        assert part in caplog.text


def test_a_kernel_that_cannot_be_parsed_still_gets_guard_zones(debug_dev, caplog):
    text = "kernel void k(global int *y) { y[get_global_id(0)] = __builtin_popcount(1); }"
    kernel = debug_dev.compile(text, debug=True).k
    assert "no bounds checks" in caplog.text
    with pytest.raises(focl.KernelError, match="index 4 was written"):
        kernel[5](debug_dev.zeros(4, "int32"))


def test_the_environment_switches_it_on_and_a_summary_prints_at_exit(script):
    result = script(
        """
        import focl
        dev = focl.device()
        kernel = dev.compile("kernel void stamp(global int *y) { y[get_global_id(0)] = 1; }").stamp
        kernel[4](dev.zeros(4, "int32"))
        kernel[5](dev.zeros(4, "int32"))
        """,
        check=False,
        FOCL_DEBUG="1",
    )
    error, _, summary = result.stderr.partition("stamp was launched from")
    assert "index 4 is out of bounds" in error
    assert "script.py:6" in summary
    assert "stamp" in summary
    assert "peak" in summary.lower()


def test_an_axis_that_the_kernel_never_reads_is_reported(debug_dev, prog):
    y = debug_dev.zeros(4, "int32")
    with pytest.raises(focl.KernelError, match=r"never reads axis 1.*local="):
        prog.blur[4, 256](y)
    prog.blur[4, 1](y)
    assert y.numpy().all()


def test_checks_leave_the_rounding_alone_and_still_fail(debug_dev):
    text = "kernel void k(global float *y) { y[get_global_id(0)] = sin(y[get_global_id(0)]); }"
    host = np.random.default_rng(0).random(4096, "float32")
    plain, checked = debug_dev.array(host), debug_dev.array(host)
    debug_dev.compile(text, debug=False).k[4096](plain, local=64)
    kernel = debug_dev.compile(text, debug=True).k
    kernel[4096](checked, local=64)
    assert (plain.numpy() == checked.numpy()).all()
    with pytest.raises(focl.KernelError, match="index 4096"):
        kernel[4097](checked)


@pytest.mark.parametrize(
    "body",
    [
        "int j = 0; again: y[j] += 1; if (++j < 4) goto again;",
        "global int *p = y, *q = z; for (int j = 0; j < 3; j++) { swap(&p, &q); p[j] = q[3] + 1; }",
        "global int *p = y, *q = z, *t = p; p = q; q = t; p[7] = q[3] + 1;",
        "local int s[4]; if (get_group_id(0)) return; s[get_local_id(0)] = 1;"
        " barrier(CLK_LOCAL_MEM_FENCE); y[get_local_id(0)] = s[3 - get_local_id(0)];",
    ],
)
def test_checks_follow_jumps_swaps_and_early_returns(debug_dev, body):
    text = f"""static inline void swap(global int **a, global int **b) {{
        global int *t = *a; *a = *b; *b = t; }}
    kernel void k(global int *y, global int *z) {{ {body} }}"""
    size, outcomes = (8 if "barrier" in body else 1), []
    for debug in (False, True):
        y, z = debug_dev.zeros(4, "int32"), debug_dev.zeros(8, "int32")
        debug_dev.compile(text, debug=debug).k[size](y, z, local=min(size, 4))
        outcomes.append([*y.numpy(), *z.numpy()])
    assert outcomes[0] == outcomes[1] and any(outcomes[0])


def test_an_inline_helper_is_checked(debug_dev):
    text = """inline void put(global int *y, int i) { y[i] = 1; }
    kernel void k(global int *y) { put(y, get_global_id(0)); }"""
    with pytest.raises(focl.KernelError, match=r"index 4 is out of bounds.*\n  in put"):
        debug_dev.compile(text, debug=True).k[5](debug_dev.zeros(4, "int32"))


def test_a_whole_sub_group_reaches_its_collective(debug_dev, on_cpu):
    if "cl_intel_subgroups" not in debug_dev.info.extensions:
        pytest.skip("the device has no sub-groups")
    text = """kernel void k(global const int *x, global int *y) {
        int i = get_global_id(0); assert(x[i]); y[i] = sub_group_reduce_max(x[i]); }"""
    for debug in (False, True):
        kernel, y = debug_dev.compile(text, debug=debug).k, debug_dev.zeros(32, "int32")
        kernel[32](x := debug_dev.full(32, 3, "int32"), y, local=32)
        assert (y.numpy() == 3).all()
        x[5] = 0
        with pytest.raises(focl.KernelError, match=r"\(5,\)"):
            kernel[32](x, y, local=32)
            y.numpy()
