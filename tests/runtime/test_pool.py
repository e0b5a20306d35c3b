import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl
from focl.driver import native
from focl.runtime.memory.pool import capacity_for
from focl.units import KiB, MiB


@given(st.integers(0, 1 << 45) | st.integers(0, 45).map(lambda bits: 1 << bits))
def test_waste_is_bounded(nbytes):
    assert nbytes <= capacity_for(nbytes) <= nbytes * 1.125
    assert nbytes.bit_count() > 1 or capacity_for(nbytes) == nbytes


def test_the_figures(fresh):
    memory = fresh.memory
    first, second = fresh.empty(MiB, "u1"), fresh.empty(KiB, "u1")
    assert (memory.in_use, memory.cached) == (MiB + KiB, 0)
    first.free()
    del second
    assert (memory.in_use, memory.cached, memory.peak) == (0, MiB + KiB, MiB + KiB)
    again = fresh.empty(MiB - 100, "u1")
    assert (memory.in_use, memory.cached) == (MiB, KiB)
    memory.trim()
    assert (memory.in_use, memory.cached, again.size) == (MiB, 0, MiB - 100)


def test_a_block_is_not_reused_while_another_queue_can_touch_it(fresh):
    gate, queue = fresh.user_event(), fresh.queue()
    with queue:
        queue.wait_for(gate)
        fresh.full(1000, 1).free()
    second = fresh.full(1000, 2)
    assert fresh.memory.cached > 0 and second[0] == 2
    gate.complete()
    fresh.sync()
    third = fresh.full(1000, 3)
    assert (fresh.memory.cached, second[0], third[0]) == (0, 2, 3)


def test_the_cache_gives_way_before_memory_runs_out(fresh):
    fresh.memory.limit = 10 * MiB
    fresh.zeros(8 * MiB, "u1").free()
    array = fresh.zeros(6 * MiB, "u1")
    assert (fresh.memory.cached, array[-1]) == (0, 0)


def test_rounding_gives_way_too(fresh):
    fresh.memory.limit = 1_000_001
    assert fresh.zeros(1_000_001, "u1").size == fresh.memory.peak


def test_out_of_memory_names_the_request_the_limit_and_the_largest_arrays(fresh):
    fresh.memory.limit = 10 * MiB
    kept = [fresh.zeros(MiB, "u1", name="small"), fresh.zeros(6 * MiB, "u1", name="grid")]
    pattern = r"4 MiB .* for more .* 7 MiB .* in use.* limit is 10 MiB.* grid 6 MiB, small 1 MiB"
    with pytest.raises(focl.OutOfMemoryError, match=pattern):
        fresh.empty(4 * MiB, "u1", name="more")
    kept.pop().free()
    assert fresh.full(4 * MiB, 1, "u1")[-1] == 1


@pytest.mark.parametrize("count", [1 << 42, 1 << 80])
def test_more_than_the_device_has(fresh, count):
    with pytest.raises(focl.OutOfMemoryError):
        fresh.empty(count)
    with pytest.raises(focl.OutOfMemoryError):
        fresh.pinned(count)
    assert fresh.full(1, 4)[0] == 4


def test_growing_arrays_do_not_grow_the_cache_without_bound(fresh):
    for size in range(16, 200):
        fresh.empty(size * MiB, "u1")
    assert fresh.memory.cached <= 3 * 256 * MiB


def test_arrays_in_garbage_cycles_and_scratch_memory_give_way(fresh):
    fresh.memory.limit = 10 * MiB
    scratch = fresh.context.pool.try_scratch(4 * MiB)
    cycle = [fresh.empty(5 * MiB, "u1")]
    cycle.append(cycle)
    del cycle
    assert scratch and fresh.full(9 * MiB, 1, "u1")[-1] == 1


def test_out_of_resources_means_out_of_memory_too(staging, monkeypatch):
    staging.empty(MiB).free()
    monkeypatch.setitem(vars(native.lib), "clEnqueueMigrateMemObjects", lambda *_: -5)
    with pytest.raises(focl.OutOfMemoryError, match="Cannot allocate"):
        staging.empty(KiB)
    assert staging.memory.cached == 0
