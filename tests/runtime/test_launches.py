import concurrent.futures

import numpy as np
import pytest

import focl

SOURCE = """
kernel void visit(global int *grid) {
    grid[(get_global_id(2) * 16 + get_global_id(1)) * 16 + get_global_id(0)] += 1;
}
kernel void group(global int *out) {
    if (get_global_id(0) + get_global_id(1) == 0) *out = get_local_size(0) * get_local_size(1);
}
kernel __attribute__((reqd_work_group_size(4, 2, 1))) void fixed(global int *out) {
    *out = get_local_size(0) * 10 + get_local_size(1);
}
kernel void add(int amount, global int *x) { x[get_global_id(0)] += amount; }
kernel void nothing() {}
"""


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


@pytest.mark.parametrize(
    ("size", "local", "covered"),
    [
        (np.s_[7], None, np.s_[0, 0, :7]),
        (np.s_[3:11], 4, np.s_[0, 0, 3:11]),
        (np.s_[5, 2:9], None, np.s_[0, 2:9, :5]),
        ([np.int64(4), 6, 2], (2, 3, 1), np.s_[:2, :6, :4]),
        (np.s_[1:14], 4, np.s_[0, 0, 1:14]),
        (np.s_[7, 1:6, 3], (2, 2, 2), np.s_[:3, 1:6, :7]),
        (np.s_[0], None, np.s_[:0]),
        (np.s_[4, 0], (2, 2), np.s_[:0]),
        (np.s_[5:2], None, np.s_[:0]),
    ],
)
def test_each_item_of_the_range_runs_once(dev, prog, size, local, covered):
    grid, expected = dev.zeros((16, 16, 16), "int32"), np.zeros((16, 16, 16))
    for _ in range(3):
        prog.visit[size](grid, local=local)
    expected[covered] = 3
    np.testing.assert_array_equal(grid.numpy(), expected)


def test_local_is_obeyed_on_each_call(dev, prog):
    out = dev.zeros(1, "int32")
    for local in (2, 2, 8, (4,), [4], np.array([2]), np.int32(8)):
        prog.group[16](out, local=local)
        assert out[0] == np.prod(local)


def test_a_required_group_size_is_the_default(dev, prog):
    out = dev.zeros(1, "int32")
    prog.fixed[8, 8](out)
    assert out[0] == 42
    with pytest.raises(focl.ArgumentError, match=r"reqd_work_group_size is \(4, 2, 1\)"):
        prog.fixed[8, 8](out, local=(2, 2))
    with pytest.raises(focl.ArgumentError, match="does not divide"):
        prog.fixed[6, 8](out)


@pytest.mark.parametrize(
    ("size", "local", "message"),
    [
        (
            10,
            4,
            r"local=4 does not divide the size 10.*group\[focl.round_up\(10, 4\)\], which is 12",
        ),
        (1 << 20, 1 << 20, r"local=1048576 is too large.*allows \d+ work-items"),
        ((8, 8), 4, "for each dimension"),
        (8, 0, "1 or more"),
        (8, 2.0, "whole number"),
        (8.0, None, "whole number"),
        (-1, None, "negative"),
        (np.s_[0:8:2], None, "no step"),
        (np.s_[2:], None, "whole number"),
        ((1, 1, 1, 1), None, "1 to 3 dimensions"),
        (1 << 64, None, "too large"),
    ],
)
def test_bad_geometry_gets_the_numbers_and_the_fix(dev, prog, size, local, message):
    out = dev.zeros(1, "int32")
    prog.group[8](out, local=2)
    with pytest.raises(focl.ArgumentError, match=message):
        prog.group[size](out, local=local)


def test_a_call_without_a_size_says_how(prog):
    prog.nothing[1]()
    with pytest.raises(focl.ArgumentError, match=r"nothing\[n\]"):
        prog.nothing()


def test_round_up():
    assert [focl.round_up(n, 4) for n in (0, 1, 4, np.int8(127))] == [0, 4, 4, 128]
    with pytest.raises(focl.ArgumentError):
        focl.round_up(5, 0)


@pytest.mark.parametrize("own_queue", [False, True])
def test_one_kernel_from_many_threads(dev, prog, own_queue):
    shared = dev.zeros(64, "int32")

    def work(amount):
        with dev.queue() if own_queue else dev.current_queue:
            mine = dev.zeros(64, "int32")
            for step in range(500):
                prog.add[64](amount, shared if step % 10 == 0 else mine)
            return set(mine.numpy().tolist())

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(8))) == [{450 * amount} for amount in range(8)]
    assert set(shared.numpy().tolist()) == {50 * 28}


def test_a_launch_on_credit_still_orders_and_checks_new_arrays(dev, fresh):
    add = dev.compile("kernel void k(global const int *x, global int *y) { *y += *x; }").k[1]
    total, one = dev.zeros(1, "int32"), dev.full(1, 1, "int32")
    add(one, total)
    queue, late = dev.queue(), dev.zeros(1, "int32")
    queue.wait_for(gate := dev.user_event())
    with queue:
        late.fill(10)
    add(late, total)
    gate.complete()
    assert total[0] == 11

    add(one, total)
    with pytest.raises(focl.ArgumentError, match="another device"):
        add(fresh.zeros(1, "int32"), total)
    add(one, total)
    late.free()
    with pytest.raises(focl.ArgumentError, match="freed"):
        add(late, total)
    assert total[0] == 13


def test_arguments_keep_arriving_once_the_quick_setter_has_taken_over(dev):
    add = dev.compile("kernel void k(long value, global long *sum) { *sum += value; }").k[1]
    total = dev.zeros(1, "int64")
    for value in range(7000):
        add(value, total)
    assert total[0] == sum(range(7000))


def test_a_list_given_as_local_may_change(dev, prog):
    out, local = dev.zeros(1, "int32"), [2]
    for local[0] in (2, 4):
        for _ in range(40):
            prog.group[8](out, local=local)
        assert out[0] == local[0]
