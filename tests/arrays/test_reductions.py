import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import focl
from tests.arrays.strategies import assert_same, layouts, seeds, values

# Each takes another way through the kernels: one pass or several, with lanes or without.
SHAPES = [((70_001,), None), ((3, 2100), 1), ((2100, 33), 0), ((5, 300, 3), 1), ((999, 3), -1)]


@settings(max_examples=40)
@given(layouts(), seeds, st.data())
def test_any_view_along_any_axes(dev, layout, seed, data):
    shape, view = layout
    whole = values(seed, shape, "int16")
    array, model = view(dev.array(whole)), view(whole)
    axes = data.draw(st.permutations(range(model.ndim)))[: data.draw(st.integers(0, model.ndim))]
    keepdims = data.draw(st.booleans())
    for axis in (None, tuple(axes)):
        assert_same(array.sum(axis, keepdims=keepdims), model.sum(axis, keepdims=keepdims))
    for axis in (None, *axes[:1]):
        assert_same(array.cumsum(axis), model.cumsum(axis))
        assert_same(array.argsort(axis), model.argsort(axis, kind="stable"))
        if model.size:
            assert_same(array.argmin(axis), model.argmin(axis))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "uint8"), ("min", "float32"), ("max", "int64"), ("any", "float32"), ("all", "bool"),
        ("argmax", "float32"), ("argmin", "int8"), ("cumsum", "int32"),
    ],
)  # fmt: skip
def test_exact_results_of_long_axes(device, name, dtype):
    for shape, axis in SHAPES:
        model = values(1, shape, dtype, special=False)
        if name in ("any", "all"):
            model[...] = name == "all"
        model.flat[[len(model) // 2, -2]] = np.nan if model.dtype.kind == "f" else 0
        assert_same(getattr(device.array(model), name)(axis), getattr(model, name)(axis))


@pytest.mark.parametrize("dtype", ["bool", "uint32", "float16", "complex64"])
def test_result_dtypes_are_numpys(dev, dtype):
    model = values(2, 100, dtype, special=False)
    for name in ("sum", "mean", "cumsum", "dot"):
        operands = [model] * (name == "dot")
        expected = getattr(model, name)(*operands)
        actual = getattr(dev.array(model), name)(*map(dev.array, operands)).numpy()
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(
            actual, expected, rtol=1e-5, atol=1 * (dtype == "float16") + 1e-5
        )


@pytest.mark.parametrize(
    "terms", [np.full(3_000_001, 0.1), np.random.default_rng(0).random(999_999)]
)
def test_sums_are_repeatable_and_as_accurate_as_pairwise_ones(device, terms):
    model = terms.astype("float32")
    array, exact = device.array(model), model.sum(dtype="float64")
    allowed = max(abs(model.sum() - exact), 2 * np.spacing(np.float32(exact)))
    [result] = {float(array.sum()) for _ in range(40)}
    assert abs(result - exact) <= allowed
    assert float(array.dot(device.full(model.size, 1))) == pytest.approx(exact, rel=3e-7)
    assert float(array.mean()) == pytest.approx(exact / model.size, rel=3e-7)


def test_dot_runs_along_the_last_axis(dev):
    matrix, vector = values(3, (7, 300), "int32"), values(4, 600, "int16")
    assert_same(dev.array(matrix).dot(dev.array(vector)[::2]), matrix.dot(vector[::2]))
    with pytest.raises(focl.ArgumentError, match="as long as"):
        dev.array(matrix).dot(dev.array(vector))


def test_empty_arrays(dev):
    array, model = dev.zeros((0, 3)), np.zeros((0, 3), "float32")
    with warnings.catch_warnings(action="ignore"):
        for name in ("sum", "mean", "any", "all", "cumsum"):
            for axis in (None, 0, 1):
                assert_same(getattr(array, name)(axis), getattr(model, name)(axis))
    assert_same(array.max(1), model.max(1))
    for reduction in (array.min, array.argmax):
        with pytest.raises(ValueError, match="empty"):
            reduction()
    with pytest.raises(focl.OutOfRangeError, match="no axis 2"):
        array.sum(2)


def test_one_element_converts_to_pythons_numbers(dev):
    array = dev.array([1.5, 4.0, 2.0], "float32")
    assert (float(array.sum()), int(array.max()), bool(array.all())) == (7.5, 4, True)
    assert array[array.argmax()] == array.max().item() == 4 and f"{array.mean():.2f}" == "2.50"


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "float16"])
def test_sorts_are_stable_and_put_nan_last(device, dtype):
    for shape, axis in [((20_011,), 0), ((3, 4100), 1), ((4100, 2), 0), ((50, 7), -1)]:
        model = values(5, shape, dtype)
        array = device.array(model)
        assert_same(array.argsort(axis), model.argsort(axis, kind="stable"))
        assert array.sort(axis) is model.sort(axis, kind="stable")
        assert_same(array, model)


def test_a_view_is_sorted_in_place(dev):
    model = values(6, (400, 3), "int64")
    array = dev.array(model)
    array[::-1, 1].sort()
    model[::-1, 1].sort()
    assert_same(array, model)
