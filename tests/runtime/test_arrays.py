import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import focl
from focl.units import GiB

RECORD = np.dtype([("id", "i2"), ("at", "f4", 3), ("on", "?")])
DTYPES = [*"?bBhHiIlLefdFD", ">i4", ">f8", RECORD, RECORD.newbyteorder(">")]
SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
LAYOUTS = [
    lambda host: host,
    lambda host: host.T,
    lambda host: host[::-2] if host.ndim else host,
    lambda host: np.broadcast_to(host, (2, *host.shape)),
]


def assert_same(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    assert got.tobytes() == expected.astype(got.dtype).tobytes()


@given(hnp.arrays(st.sampled_from(DTYPES), SHAPES), st.sampled_from(LAYOUTS))
def test_any_host_array_keeps_its_logical_values(dev, host, layout):
    host = layout(host)
    array = dev.array(host)
    assert (array.shape, array.size, array.nbytes) == (host.shape, host.size, host.nbytes)
    assert_same(array.numpy(), host)
    assert_same(array.copy().numpy(), host)
    out = np.zeros(host.shape, host.dtype, order="F")
    assert array.numpy(out=out) is out
    assert_same(out.astype(array.dtype), host)


@pytest.mark.parametrize("dtype", [object, "U3", "datetime64[s]", [("a", object)], "nonsense"])
def test_dtypes_that_opencl_lacks(dev, dtype):
    with pytest.raises(focl.ArgumentError, match=r"no type|no dtype"):
        dev.empty(2, dtype)


@pytest.mark.parametrize("size", [4, 100_000, 5_000_000])
def test_changing_the_host_array_after_a_write_changes_nothing(dev, size):
    host, array = np.ones(size, "f4"), dev.empty(size)
    gate = dev.user_event()
    with dev.queue() as queue:
        queue.wait_for(gate)
        array.write(host)
    host[:] = 2
    gate.complete()
    assert (array.numpy() == 1).all()
    array.write(host)
    host[:] = 3
    assert (array.numpy() == 2).all()


def test_mistakes(dev):
    array = dev.zeros((3, 4))
    frozen = np.zeros((3, 4), "f4")
    frozen.flags.writeable = False
    for mistake, message in [
        (lambda: array.write(np.zeros(5, "f4")), r"shape \(3, 4\), got \(5,\)"),
        (lambda: array.write(np.zeros((4, 3), "f4")), "shape"),
        (lambda: array.write(np.zeros((3, 4))), r'astype\("float32"\)'),
        (lambda: array.write(dev.zeros(3)), "shape"),
        (lambda: array.numpy(out=np.zeros((3, 4))), "float32"),
        (lambda: array.numpy(out=frozen), "writable"),
        (lambda: array.read_async(np.zeros((4, 3), "f4").T), "contiguous"),
        (lambda: np.asarray(array), r"\.numpy\(\)"),
        (lambda: array.view("i4").fill(0.5), "needs an integer"),
        (lambda: array.view("u1").fill(256), "0 to 255"),
        (lambda: array.reshape(5), "Cannot reshape 12"),
        (lambda: array[3], "out of range"),
        (lambda: array[[0, 1]], "whole number, a slice"),
        (lambda: array.view("u1")[0, 1:5].view("f4"), "misaligned"),
        (lambda: array.view(access="r")[1].view(access="rw"), "cannot have access"),
        (lambda: focl.swap(array, dev.zeros(12)), "one shape"),
        (lambda: focl.swap(array, dev.zeros((3, 4), "i4")), "dtype"),
        (lambda: dev.empty(-1), "shape"),
        (lambda: dev.empty(2.5), "shape"),
        (lambda: dev.empty(1, access="x"), "access"),
        (lambda: dev.array([[1], [2, 3]]), "Cannot make an array"),
        (lambda: dev.array(np.ma.masked_equal([1, 2], 1)), "mask"),
    ]:
        with pytest.raises(focl.ArgumentError, match=message):
            mistake()
    assert not array.numpy().any()


def test_free_ends_an_array_and_its_views(dev):
    array = dev.zeros(8, name="field")
    view, kept = array[2:], array[:2]
    view.free()
    assert array.numpy().size == 8
    array.free()
    array.free()
    for use in (array.numpy, kept.numpy, view.copy, lambda: array.fill(1), lambda: array[0]):
        with pytest.raises(focl.ArgumentError, match="field was freed"):
            use()


def test_a_view_keeps_its_parent_alive(dev):
    view = dev.array(np.arange(1000))[10:][5:8]
    others = [dev.zeros(1000, "int64") for _ in range(3)]
    assert view.numpy().tolist() == [15, 16, 17]
    assert not others[0].numpy().any()


@given(st.data(), hnp.array_shapes(max_dims=3, max_side=4))
def test_indexing_agrees_with_numpy(dev, data, shape):
    host = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    array, expected = dev.array(host), host[index]
    got = array[index]
    assert isinstance(got, focl.Array) == isinstance(expected, np.ndarray)
    np.testing.assert_array_equal(got.numpy() if isinstance(got, focl.Array) else got, expected)
    for value in (-1, np.arange(expected.size).reshape(expected.shape)):
        array[index] = host[index] = value
        np.testing.assert_array_equal(array.numpy(), host)


def test_reshape_and_reinterpret_share_memory(dev):
    array = dev.zeros(6)
    array.reshape(2, -1)[1] = [1, 2, 3]
    array.view("uint8")[:4] = 0xFF
    assert array.view("int32")[0] == -1
    assert array.view("complex64")[2] == 2 + 3j
    assert [row.shape for row in array.reshape((3, 2))] == [(2,)] * 3


@given(st.sampled_from([*"bhif", "D", RECORD]), st.integers(0, 9), st.integers(0, 20_000))
def test_fills_of_any_element_at_any_offset(dev, dtype, start, count):
    value = (3, (1.5, 2.5, 3.5), True) if dtype is RECORD else 77
    host, array = np.zeros(start + count + 2, dtype), dev.zeros(start + count + 2, dtype)
    array[start : start + count].fill(value)
    host[start : start + count] = value
    assert_same(array.numpy(), host)


def test_a_large_fill_with_odd_edges(dev):
    array = dev.zeros(3_000_001, "int16")
    array[3:-2].fill(258)
    host = array.numpy()
    assert (host[3:-2] == 258).all() and np.count_nonzero(host) == host.size - 5


@pytest.mark.parametrize(("source", "target"), [(0, 3), (3, 0), (2, 2), (0, 50)])
def test_copies_within_one_array(dev, source, target):
    host = np.arange(100)
    array = dev.array(host)
    array[target : target + 50] = array[source : source + 50]
    host[target : target + 50] = host[source : source + 50].copy()
    np.testing.assert_array_equal(array.numpy(), host)


def test_copies_between_devices(dev):
    other = next((each for each in focl.devices() if each is not dev), focl.Device(dev.info))
    there = other.array(dev.array(np.arange(1000))[1:])
    assert there.device is other
    np.testing.assert_array_equal(dev.array(there).numpy(), np.arange(1, 1000))


def test_swap_exchanges_memory_and_ownership(dev):
    first, second = dev.full(3, 1), dev.full(3, 2)
    focl.swap(first, second)
    first.free()
    assert second.numpy().tolist() == [1, 1, 1]


def test_pinned_arrays_are_numpy_arrays(dev):
    pinned = dev.pinned((3, 1000), "int32")[1]
    assert type(pinned) is np.ndarray
    pinned[:] = np.arange(1000)
    array = dev.array(pinned)
    pinned[:] = 0
    array.read_async(pinned).wait()
    np.testing.assert_array_equal(pinned, np.arange(1000))
    assert dev.pinned(0).size == 0


def test_ids_that_the_driver_would_cut_short_are_refused(dev, monkeypatch):
    monkeypatch.setattr(type(dev.info), "max_offset", 63)
    program = dev.compile("""
        kernel void by_id(global int *x) { x[get_global_id(0)] += 1; }
        kernel void by_group(global int *x) { x[get_group_id(0) * 8 + get_local_id(0)] += 1; }
    """)
    array = dev.zeros(128, "int32")
    with pytest.raises(focl.ArgumentError, match="wrong past 63"):
        program.by_id[128](array)
    program.by_group[128](array, local=8)
    assert (array.numpy() == 1).all()


def test_an_array_past_4_gib(dev):
    size = 4 * GiB + 4096
    if dev.info.max_allocation < size:
        pytest.skip("the device allows no such array")
    mark = dev.compile("kernel void mark(global uchar *x) { x[get_global_id(0)] += 1; }").mark
    array = dev.full(size, 5, "uint8")
    array[-10:-8] = [1, 2]
    array[2 * GiB - 1 : 2 * GiB + 1] = array[-10:-8]
    if size <= dev.info.max_offset:
        mark[size - 1 : size](array)
    else:
        with pytest.raises(focl.ArgumentError, match="global offset"):
            mark[size - 1 : size](array)
        mark[1](array[-1:])
    mark[1](array[size - 3 :])
    assert array[-11:].numpy().tolist() == [5, 1, 2, 5, 5, 5, 5, 5, 6, 5, 6]
    assert array[2 * GiB - 2 : 2 * GiB + 2].numpy().tolist() == [5, 1, 2, 5]
    array.free()
    dev.memory.trim()
