"""A size that is new borrows the plan of another in its class."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl
from focl.runtime.launch.bound import BoundLaunch

SIDE = 600
SOURCE = f"""
#define X get_global_id(0)
#define Y get_global_id(1)
kernel void bare(global int *out, int skip, int width) {{ out[Y * {SIDE} + X]++; }}
kernel void guarded(global int *out, int skip, int width) {{
    int x = X + (skip + 1), y = Y + skip;
    if (x < width && y < width - 1) out[(y - skip) * {SIDE} + x - skip - 1]++;
}}
kernel void grouped(global int *out, int skip, int width) {{
    out[Y * {SIDE} + X] += get_local_id(0) < 4;
}}
"""


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


@pytest.mark.parametrize("name", ["bare", "guarded"])
@given(
    st.lists(st.tuples(st.integers(256, 511), st.integers(0, 3)), min_size=20, max_size=30),
    st.integers(1, 2),
    st.sampled_from([0, 0, 5]),
)
def test_each_item_runs_once(dev, prog, name, launches, rank, start):
    out, model = dev.zeros((SIDE, SIDE), "int32"), np.zeros((SIDE, SIDE), "int32")
    for skip, (size, slack) in enumerate(launches):
        # With slack, the kernel's own guard would let extra items through.
        key = (slice(start, start + size),) * rank if start else (size,) * rank
        prog[name][key](out, skip, start + size + skip + 1 + slack)
        rows = slice(start, start + size) if rank == 2 else 0
        model[rows, start : start + size] += 1
    np.testing.assert_array_equal(out.numpy(), model)


def test_a_group_must_still_divide_a_new_size(dev, prog):
    out = dev.zeros(SIDE, "int32")
    for size in range(256, 300, 4):
        prog.grouped[size](out, 0, 0, local=4)
    with pytest.raises(focl.ArgumentError, match="does not divide"):
        prog.grouped[301](out, 0, 0, local=4)
    assert out.numpy().sum() == sum(range(256, 300, 4))


def test_new_sizes_are_not_planned_one_by_one(dev, monkeypatch):
    kernel, out, planned = dev.compile(SOURCE).guarded, dev.zeros(4096, "int32"), []
    launch = BoundLaunch.launch
    monkeypatch.setattr(BoundLaunch, "launch", lambda *call: planned.append(launch(*call)))
    for size in range(2048, 4096):
        kernel[size](out, 0, size + 1)
    assert len(planned) < 200 and out.numpy()[0] == 2048


def test_a_profile_has_each_size(dev, prog):
    out = dev.zeros(SIDE, "int32")
    with dev.profile() as profile:
        for size in range(300, 310):
            prog.guarded[size](out, 0, size + 1)
    assert profile.kernels["guarded"].count == 10
    assert all(f" {size} " in profile.table(by_size=True) for size in range(300, 310))
