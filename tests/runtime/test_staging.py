import numpy as np
import pytest

import focl
from focl.driver import native
from focl.units import KiB, MiB


@pytest.mark.parametrize("size", [128 * KiB, MiB + 13])
def test_round_trips_at_an_odd_offset(staging, size):
    host = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    array = staging.zeros(size + 3, "uint8", name="big")
    with staging.profile() as profile:
        array[3:].write(host)
        result = array.numpy()
    assert result.flags.owndata and not result[:3].any()
    np.testing.assert_array_equal(result[3:], host)
    rows = {key: (row.count, row.nbytes) for key, row in profile.transfers.items()}
    assert rows == {("big", "write"): (1, size), ("big", "read"): (1, size + 3)}


@pytest.mark.parametrize("out_of_order", [False, True])
def test_a_pipeline_over_a_pool_of_queues(staging, out_of_order):
    double = staging.compile("kernel void k(global int *x) { x[get_global_id(0)] *= 2; }").k
    host = np.arange(12 * 50_000, dtype="int32").reshape(12, -1)
    out, pool = np.zeros_like(host), staging.queue_pool(3, out_of_order=out_of_order)
    chunks = [staging.empty(host.shape[1], "int32") for _ in range(2)]
    for index in range(12):
        with pool.next():
            chunk = chunks[index % 2]
            chunk.write_async(host[index])
            double[chunk.size](chunk)
            chunk.read_async(out[index])
    pool.sync()
    np.testing.assert_array_equal(out, 2 * host)


def test_a_failed_chunk_is_an_error(staging, monkeypatch):
    array = staging.zeros(MiB)
    with monkeypatch.context() as patch:
        patch.setitem(vars(native.lib), "clEnqueueReadBuffer", lambda *_: -5)
        with pytest.raises(focl.DeviceError, match="OUT_OF_RESOURCES"):
            array.numpy()
        with pytest.raises(focl.DeviceError, match="OUT_OF_RESOURCES"):
            array.read_async(np.empty(MiB, "f4")).wait()
    assert not array.numpy().any()


def test_transfers_of_real_size(dev):
    host = np.arange(25_000_001, dtype="int32")
    for _ in range(2):
        np.testing.assert_array_equal(dev.array(host).numpy(), host)


@pytest.mark.parametrize("dtype", ["int32", [("tag", "u1"), ("at", "f8", 2)]])
def test_small_reads_come_through_pinned_memory_whole(staging, dtype):
    array = staging.zeros((3, 2), dtype)
    for value in range(50):
        array.write(host := np.full((3, 2), value).astype(dtype))
        assert (array.numpy() == host).all()
        array.write(host)
        assert array[2, 1] == host[2, 1]
    assert staging.context.transfers._pinned
