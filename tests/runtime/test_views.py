import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl
from focl.runtime.memory.sub_buffers import SubBuffers

SOURCE = """
kernel void interleave(global int *const first, global int *second) {
    first[2 * get_global_id(0)] += 1;
    second[2 * get_global_id(0)] += 10;
}
kernel void group_sum(global const int *x, global int *sums) {
    local int tile[4];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) sums[get_group_id(0)] = tile[0] + tile[1] + tile[2] + tile[3];
}
"""


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


@pytest.fixture(scope="module")
def not_rewritable(dev):
    return dev.compile("#pragma unheard_of\n" + SOURCE, options="-w")


@pytest.mark.parametrize("program", ["prog", "not_rewritable"])
@pytest.mark.parametrize("offset", [0, 1, 7, 256, 257])
def test_views_at_any_offset(dev, request, program, offset):
    host = np.arange(1024, dtype="int32")
    array = dev.array(host)
    source, sums = array[offset:][:16], array[512 + offset :][:4]
    request.getfixturevalue(program).group_sum[16](source, sums, local=4)
    host[512 + offset :][:4] = host[offset:][:16].reshape(4, 4).sum(axis=1)
    np.testing.assert_array_equal(array.numpy(), host)


@pytest.mark.parametrize("offset", [1, 256])
def test_a_view_is_passed_without_a_copy(dev, prog, offset):
    array = dev.zeros(1024, "int32")
    with dev.profile() as profile:
        prog.interleave[4](array[offset:], array)
    assert not profile.transfers


def test_overlapping_views_at_odd_offsets(dev, prog, not_rewritable):
    array = dev.zeros(8, "int32")
    prog.interleave[3](array[1:], array[2:])
    not_rewritable.interleave[1](array[7:], array[7:])
    assert array.numpy().tolist() == [0, 1, 10, 1, 10, 1, 10, 11]
    with pytest.raises(focl.ArgumentError, match="overlaps another argument"):
        not_rewritable.interleave[3](array[1:], array[2:])


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 4)), max_size=8))
def test_sub_buffers_never_overlap(dev, ranges):
    unit, held = dev.info.alignment, {}
    buffer, sub_buffers = dev.context.driver.allocate(12 * unit), SubBuffers()
    for start, length in ranges:
        wanted = set(range(start, start + length))
        fits = wanted <= held.get(start, set()) or not wanted & set().union(*held.values())
        assert bool(sub_buffers.obtain(buffer, start * unit, length * unit)) == fits
        if fits:
            held.setdefault(start, wanted)
