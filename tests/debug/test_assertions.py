import gc
import inspect
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import focl

SOURCE = """\
int checked(int id, int n) {
    assertf(0 <= id && id < n, "bad id %d of %d", id, n);
    return id;
}
int lookup(global const int *ids, int n) { return checked(ids[get_global_id(0)], n); }
kernel void scatter(global const int *ids, global int *y, int n) {
    y[lookup(ids, n)] += 1;
}
kernel void bump(global int *y) { y[get_global_id(0)] += 1; }
kernel void plane(global int *y) {
    assert(get_global_id(0) != 2 || get_global_id(1) != 3);
}
kernel void typed(long a, ulong b, float c, char d) {
    assertf(false, "%d %lu %.2f %d|%4x|%s|%c 100%% é\\n", a, b, c, c, d, "text", 65);
}
kernel void extent(global ulong *y) {
    assert(y);
    y[get_global_id(0) - get_global_offset(0)] = get_global_size(0) * get_global_size(2);
}
"""


@pytest.fixture(scope="module")
def prog(dev, tmp_path_factory):
    path = tmp_path_factory.mktemp("é a") / "ids.cl"
    path.write_text(SOURCE, encoding="utf-8")
    return dev.compile(path)


def ids(dev, bad=None):
    host = np.arange(64, dtype="int32")
    if bad is not None:
        host[5] = bad
    return dev.array(host)


def test_a_failure_says_what_where_and_who(dev, prog):
    y = dev.zeros(64, "int32")
    good, bad = ids(dev), ids(dev, 1 << 30)
    for _ in range(3):
        prog.scatter[64](good, y, 64)
    prog.scatter[64](bad, y, 64)
    line = inspect.currentframe().f_lineno - 1
    with pytest.raises(focl.KernelError) as caught:
        y.numpy()
    lines = str(caught.value).splitlines()
    assert lines[0].endswith("ids.cl:2: bad id 1073741824 of 64, work-item (5,)")
    frames = [(each.split()[1], each.rpartition(":")[2]) for each in lines[1:-1:2]]
    assert frames == [("checked,", "2"), ("lookup,", "5"), ("scatter,", "7")]
    assert lines[-2].strip() == "y[lookup(ids, n)] += 1;"
    assert lines[-1] == f"  scatter was launched from {__file__}:{line}"
    result = y.numpy()
    assert result[5] == 3
    assert result[0] <= 4  # Where the helper's made-up result would have pointed.


def test_later_kernels_skip_themselves_until_the_failure_is_raised(dev, prog):
    y, later = dev.zeros(64, "int32"), dev.zeros(64, "int32")
    prog.scatter[64](ids(dev, -1), y, 64)
    prog.plane[4, 4](y)
    prog.bump[64](later)
    with pytest.raises(focl.KernelError, match="bad id -1"):
        dev.sync()
    assert not later.numpy().any()
    prog.bump[64](later)
    assert later.numpy().all()


def test_a_failure_on_the_fast_path_is_seen(dev, prog):
    y, data = dev.zeros(64, "int32"), ids(dev)
    for n in [64] * 40 + [63]:
        prog.scatter[64](data, y, n)
        if n == 64:
            dev.sync()
    with pytest.raises(focl.KernelError, match=r"work-item \(63,\)"):
        dev.current_queue.record().wait()


def test_assertions_cause_no_warnings(dev):
    text = 'kernel void k(global int *y) { assert(y[0]++); assertf(*y == 1, "a"); }'
    assert dev.compile(text).log == ""


def test_plain_assert_quotes_its_condition(dev, prog):
    prog.plane[4, 4](None)
    with pytest.raises(focl.KernelError, match=r"failed: get_global_id\(0\) != 2 .* \(2, 3\)"):
        dev.sync()


def test_values_keep_their_types(dev, prog):
    prog.typed[1](-(2**62) - 1, 2**64 - 1, 0.1, -1)
    with pytest.raises(focl.KernelError) as caught:
        dev.sync()
    expected = f"{-(2**62) - 1} {2**64 - 1} 0.10 0.1|ffffffff|text|A 100% é, work-item (0,)"
    assert expected in str(caught.value)


def test_odd_views_ranges_and_groups(dev, prog):
    y = dev.zeros(200, "uint64")
    prog.extent[7:108](y[3:104], local=16)
    assert y.numpy().tolist() == [0] * 3 + [101] * 101 + [0] * 96


def test_a_prime_size_gets_whole_groups(dev, prog):
    y = dev.zeros(1_000_003, "int32")
    with dev.profile() as prof:
        prog.bump[y.size](y)
    assert (y.numpy() == 1).all()
    assert prof.kernels["bump"].count == 1
    assert prog.bump[y.size].tune(y).kernel == "bump"
    assert (y.numpy() == 1).all()


def test_a_launch_held_on_another_queue_neither_blocks_the_error_nor_runs(dev, prog):
    held, gate = dev.queue(), dev.user_event()
    y, later = dev.zeros(64, "int32"), dev.zeros(64, "int32")
    bad = ids(dev, 99)
    dev.sync()
    held.wait_for(gate)
    with held:
        prog.bump[64](later)
    prog.scatter[64](bad, y, 64)
    with pytest.raises(focl.KernelError, match="bad id 99"):
        y.numpy()
    gate.complete()
    assert not later.numpy().any()


def test_the_launching_thread_is_told_even_if_another_waited_first(dev, prog):
    y = dev.zeros(64, "int32")
    with ThreadPoolExecutor(1) as worker:
        worker.submit(prog.scatter[64], ids(dev, 99), y, 64).result()
        with pytest.raises(focl.KernelError):
            dev.sync()
        with pytest.raises(focl.KernelError):
            worker.submit(y.numpy).result()
        worker.submit(y.numpy).result()


def test_no_thread_reads_the_result_of_a_skipped_launch(dev, prog):
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        errors = 0
        with dev.queue():
            for turn in range(30):
                y = dev.zeros(64, "int32")
                fails = number == 0 and turn % 5 == 0
                prog.scatter[64](ids(dev, 99 if fails else None), y, 64)
                try:
                    assert (y.numpy() == 1).all()
                except focl.KernelError:
                    errors += 1
        return errors

    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(work, range(4)))
    assert errors[0] >= 6
    dev.sync()


def test_a_dropped_program_still_reports_and_then_is_freed(dev):
    prog = dev.compile("kernel void k() { assert(0); }")
    prog.k[1]()
    failures = weakref.ref(prog.k.compiled.checks.monitor)
    del prog
    with pytest.raises(focl.KernelError):
        dev.sync()
    gc.collect()
    assert failures() is None
    assert not dev.context.checks


@pytest.mark.parametrize(
    "text",
    [
        '#define NDEBUG\n#define BODY assert(undeclared); assertf(y[0]++, "%d", y[0]++);',
        "#define assert(x) y[0] += (x)\n#define BODY assert(0);",
    ],
)
def test_ndebug_and_a_programs_own_macro_leave_nothing_to_check(dev, text):
    prog = dev.compile(text + "\nkernel void k(global int *y) { BODY y[0] += 1; }")
    y = dev.zeros(1, "int32")
    prog.k[1](y)
    assert not dev.context.checks
    assert y.numpy()[0] == 1
    assert prog.log == ""


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ('assertf(1, "%d %d", 1)', "needs 2 values"),
        ('assertf(1, "%v4f", 1)', "scalars"),
        ('assertf(1, "%s", 1)', "string in quotes"),
        ('assert(1, "why")', "use assertf"),
        ("assert(missing)", "missing"),
    ],
)
def test_misuse_is_a_compile_error_at_the_users_line(dev, statement, problem):
    with pytest.raises(focl.CompileError, match=f"<source>:2: .*{problem}"):
        dev.compile(f"kernel void k() {{\n{statement};\n}}")


def test_pyopencl_is_not_handed_the_data_of_a_failed_launch(dev, prog):
    y = dev.zeros(64, "int32")
    prog.scatter[64](ids(dev, bad=99), y, 64)
    with pytest.raises(focl.KernelError, match="bad id 99"):
        y.cl.get()


def test_a_kernel_that_is_not_modelled_runs_as_written_unless_it_asserts(dev):
    prog = dev.compile("""
    void positive(int n) { assert(n > 0); }
    kernel void plain(global int *y) { *y = __builtin_popcount(7); }
    kernel void checked(global int *y) { positive(__builtin_popcount(*y)); }""")
    prog.plain[1](y := dev.zeros(1, "int32"))
    assert y[0] == 3
    with pytest.raises(focl.CompileError, match="__builtin_popcount"):
        prog.checked[1](y)
