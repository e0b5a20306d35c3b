import numpy as np
import pytest
from hypothesis import given, settings

import focl
from tests.arrays.strategies import assert_same, layouts, seeds, values

RECORD = np.dtype([("a", "i2"), ("b", "f4", 2)], align=True)


@settings(max_examples=40)
@given(layouts(max_dims=4), seeds)
def test_a_view_is_read_and_written_as_numpys_is(dev, layout, seed):
    shape, view = layout
    model = values(seed, shape, "float32")
    array = dev.array(model)
    assert_same(view(array), view(model))
    assert_same(view(array).copy(), view(model))
    new = values(seed + 1, view(model).shape, "float32")
    row = new[(slice(0, 1),) * (new.ndim - 1)]
    for source in (new, row, dev.array(new + 1), dev.array(row + 2), 7):
        if np.size(source) or not new.size:
            view(array)[...] = source
            view(model)[...] = source.numpy() if isinstance(source, focl.Array) else source
            assert_same(array, model)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "complex128", RECORD])
def test_views_of_any_dtype_keep_every_bit(dev, dtype):
    nbytes = 30 * np.dtype(dtype).itemsize
    model = values(1, nbytes, "uint8").view(dtype).reshape(5, 6)
    array = dev.array(model)
    picked = model.view(f"V{model.itemsize}")[::-2, 1::2]
    assert array[::-2, 1::2].numpy().tobytes() == picked.tobytes()
    value = (3, (1, 2)) if dtype is RECORD else 3
    array[:, 2] = value
    assert (array.numpy()[:, 2] == np.array(value, dtype)).all()
    assert array[:, 3].numpy().tobytes() == model.view(picked.dtype)[:, 3].tobytes()


@pytest.mark.parametrize(
    "change",
    [
        "x[1:, :] = x[:-1, :]",
        "x[:, 1:] = x[:, :-1]",
        "x[...] = x.T",
        "x[::-1] = x",
        "x[:] = x[2]",
        "x += x.T",
        "x[:, 1:] += x[:, :-1]",
        "x -= x[0]",
        "x.reshape(-1)[1:] *= x.reshape(-1)[:-1]",
    ],
)
def test_overlap_is_as_if_the_source_were_read_first(dev, change):
    model = values(0, (70, 70), "int32")
    array = dev.array(model)
    for x in (array, model):
        exec(change, {"x": x})
    assert_same(array, model)


def test_only_the_selected_bytes_cross_the_bus(dev):
    volume = dev.zeros((40, 50, 60))
    with dev.profile() as prof:
        volume[:, 3].numpy()
        volume[:, :, 5] = np.ones(50)
    moved = {kind: each.nbytes for (_, kind), each in prof.transfers.items()}
    assert moved == {"read": 40 * 60 * 4, "write": 50 * 4}


def test_transfers_that_do_not_block_take_views(dev):
    array, out = dev.zeros((6, 5)), np.empty(6, "float32")
    array[:, 1].write_async(np.arange(6, dtype="float32"))
    array.T[1].read_async(out).wait()
    assert out.tolist() == [0, 1, 2, 3, 4, 5]


def test_views_are_ordered_between_queues(dev, set_slowly):
    array = dev.zeros((4, 5))
    for value in (1, 2, 3):
        with dev.queue():
            set_slowly(array, value)
        with dev.queue():
            array[:, 1] += 10
        assert array.T[:2].numpy().tolist() == [[value] * 4, [value + 10] * 4]


def test_what_needs_contiguous_memory_says_to_copy(dev):
    one = dev.compile("kernel void one(global float *x) { x[get_global_id(0)] = 1; }").one
    array = dev.zeros((4, 4))
    for _ in range(3):
        one[16](array)
    for use in (one[4], lambda x: x.cl, lambda x: x.reshape(-1), lambda x: x.view("uint8")):
        for view in (array[:, 1], array.T, array[::-1]):
            with pytest.raises(focl.ArgumentError, match=r"\.copy\(\)"):
                use(view)
    one[4](array.T[:, 2][None])


def test_a_view_ends_with_its_array_and_keeps_its_memory_in_a_swap(dev):
    one, other = dev.zeros((2, 3)), dev.full((2, 3), 1)
    column = one[:, 1]
    focl.swap(one, other)
    column[...] = 5
    assert other.numpy().tolist() == [[0, 5, 0]] * 2 and float(one.sum()) == 6
    other.free()
    for use in (column.numpy, column.sum, lambda: column + 1, lambda: other + 1):
        with pytest.raises(focl.ArgumentError, match="freed"):
            use()


def test_host_access_is_not_limited_by_that_of_kernels(dev):
    read, written = dev.array([1.0, 2.0], access="r"), dev.array([3.0, 4.0], access="w")
    read += written
    assert float(read.dot(written)) == 36


def test_indices_past_two_billion(dev):
    size = 2**31 + 1001
    if dev.info.max_allocation < size * 9 // 8 or dev.type == "cpu":
        pytest.skip("it needs a large GPU")
    array = dev.zeros(size, "uint8")
    array += 1
    array[-1::-2] *= 3
    array[-2] = 9
    assert int(array.sum()) == 2 * size + 9 and int(array.argmax()) == size - 2
    assert array.cumsum(dtype="uint8")[-1] == (2 * size + 9) % 256
    assert array[1:].reshape(-1, 8)[:, 5:].T.copy()[:, -1].numpy().tolist() == [3, 9, 3]
    sums = array[1:-8].reshape(-1, 32).sum(1, dtype="uint8")
    assert int(sums.min()) == int(sums.max()) == 64
    array.sort()
    assert array[-1] == 9 and array[size // 2 - 2] == 1 and array[size // 2 - 1] == 3
