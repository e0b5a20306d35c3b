"""Spaces that the user gives, and thresholds between host paths."""

import numpy as np
import pytest

import focl
from focl.tuning import threshold

N = 37
TILED = """
__attribute__((reqd_work_group_size(TILE, TILE, 1)))
kernel void transpose(global const float *a, global float *t, int n) {
    local float tile[TILE][TILE];
    int x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    if (x < n && y < n) tile[ly][lx] = a[y * n + x] * (1 + ERROR * (TILE == 8));
    barrier(CLK_LOCAL_MEM_FENCE);
    x = get_group_id(1) * TILE + lx, y = get_group_id(0) * TILE + ly;
    if (x < n && y < n) t[y * n + x] = tile[lx][ly];
}"""
HOST = np.arange(N * N, dtype="float32").reshape(N, N)


def padded(size, choice):
    return [focl.round_up(extent, choice.TILE) for extent in size]


def tiled(dev, error=0.0, **space):
    kernel = dev.compile(TILED, sizes={"TILE": 4}, defines={"ERROR": f"{error}f"}).transpose
    kernel.tune_over(**{"sizes": {"TILE": [2, 4, 8]}, "size": padded} | space)
    return kernel, dev.array(HOST), dev.zeros((N, N))


def test_a_space_is_searched_on_request_and_remembered(dev, favour):
    favour("TILE=8", "2 resident")
    kernel, a, t = tiled(dev, resident=[0, 2])
    assert kernel[N, N].tune(a, t, N).variant == "TILE=8, 2 resident"
    assert not t.numpy().any()

    again, a, t = tiled(dev, resident=[0, 2])
    again[N, N](a, t, N)
    assert again.tunings[0].variant == "TILE=8, 2 resident"
    assert (t.numpy() == HOST.T).all()


def test_a_space_drives_the_online_policy(dev, favour):
    favour("TILE=8")
    kernel, a, t = tiled(dev, local=lambda choice: (choice.TILE, choice.TILE))
    for _ in range(100_000):
        kernel[N, N](a, t, N)
        if "TILE=8" in kernel.tunings[0].variant:
            break
    assert kernel.tunings[0].variant == "TILE=8, groups of 8x8"
    t.fill(0)
    kernel[N, N](a, t, N)
    assert (t.numpy() == HOST.T).all()


@pytest.mark.parametrize(("tolerance", "wins"), [(0, False), (1e-6, False), (1e-3, True)])
def test_results_must_agree_within_the_tolerance(dev, favour, tolerance, wins):
    favour("TILE=8")
    kernel, a, t = tiled(dev, error=1e-4, tolerance=tolerance)
    assert ("TILE=8" in kernel[N, N].tune(a, t, N).variant) == wins


def test_a_constraint_ties_groups_to_sizes(dev, favour):
    favour("TILE=2", "groups of 2x2")
    shapes = [(x, y) for x in (2, 4, 8) for y in (2, 4, 8)]
    kernel, a, t = tiled(dev, local=shapes, where=lambda c: c.local == (c.TILE, c.TILE))
    tuning = kernel[N, N].tune(a, t, N)
    assert tuning.variant == "TILE=2, groups of 2x2"
    assert len({trial.setting for trial in tuning.history}) == 3


@pytest.mark.parametrize(("tune", "check"), [(False, ""), (True, ""), (True, "assert(y);")])
def test_launches_that_are_not_tuned_still_get_the_spaces_geometry(dev, eager, tune, check):
    focl.configure(tune=tune)
    body = f"{check} y[get_global_id(0)] = get_local_size(0);"
    kernel = dev.compile(f"kernel void group(global int *y) {{ {body} }}").group
    kernel.tune_over(local=[8, 16], size=lambda size, c: focl.round_up(size[0], c.local[0]))
    for y in (dev.zeros(49, "int32")[1:], dev.zeros(48, "int32")):
        kernel[N](y)
        assert y.numpy().tolist() == [8] * 40 + [0] * 8


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"sizes": {"TIEL": [1]}}, "TILE"),
        ({"sizes": {"TILE": 4}}, "list"),
        ({"local": [0]}, "positive"),
        ({"where": lambda choice: False}, "empty"),
        ({"tolerance": -1}, "tolerance"),
        ({"sizes": {"TILE": range(10**9)}}, "limit"),
    ],
)
def test_a_bad_space_is_refused(dev, space, message):
    with pytest.raises(focl.ArgumentError, match=message):
        tiled(dev, **space)


def test_a_threshold_between_host_paths_is_found_once(dev, eager, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(threshold, "perf_counter", lambda: now[0])

    def taking(seconds):
        return lambda size: now.append(now.pop() + seconds(size))

    def program():
        return dev.compile("kernel void k(int unused) {}", sizes={"CUTOFF": "threshold"})

    paths, sizes = (taking(lambda size: size), taking(lambda size: 300)), 2 ** np.arange(20)
    first = program()
    assert first.tune_threshold("CUTOFF", *paths, sizes) == first.sizes["CUTOFF"] == 512
    spent = now[0]
    assert program().tune_threshold("CUTOFF", *paths, sizes) == 512
    assert now[0] == spent


@pytest.mark.parametrize(
    ("expected", "actual", "tolerance", "agree"),
    [
        (0.0, 0.0, 0, True),
        (0.0, -0.0, 0, False),
        (np.nan, np.nan, 0, True),
        (np.nan, np.nan, 0.1, True),
        (1.0, np.nan, 0.1, False),
        (np.inf, 1.0, 0.1, False),
        (100.0, 109.0, 0.1, True),
        (100.0, 111.0, 0.1, False),
    ],
)
def test_one_element_decides_a_comparison(dev, launch_of, put, expected, actual, tolerance, agree):
    for place in (3, N - 1):
        data = dev.zeros(N, "float32")
        with launch_of(put, 1, data, place, 0).copy() as copy:
            one, other = copy.fork(), copy.fork()
            for fork, value in ((one, expected), (other, actual)):
                fork._values[2] = value
                fork.run(launch_of(put, 1, data, place, 0).written_plan())
            assert bool(one.differences(other, tolerance)) != agree


@pytest.fixture(scope="module")
def put(dev):
    return dev.compile("kernel void put(global float *y, int i, float x) { y[i] = x; }").put
