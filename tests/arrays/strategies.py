"""Arrays with any strides, as a NumPy view and a device view that must stay alike."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

seeds = st.integers(0, 2**32 - 1)


def values(seed, shape, dtype, *, special=True):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        usual = (10 * rng.normal(size=shape)).astype(dtype)
        odd = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 3]
    else:
        limits = np.iinfo(dtype)
        usual = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        odd = [0, 1, 2, 7, limits.min, limits.max, limits.min and -1, limits.min and -3]
    return np.where(
        rng.random(shape) < 0.4 * special, rng.choice(np.array(odd, dtype), shape), usual
    )


@st.composite
def layouts(draw, max_dims=3, min_side=0):
    """A shape, and a function that takes a view of an array which has it."""
    shape = draw(hnp.array_shapes(max_dims=max_dims, min_side=min_side, max_side=9))
    index = draw(hnp.basic_indices(shape, allow_newaxis=True))
    index = index if isinstance(index, tuple) else (index,)
    index += (...,) * (... not in index)
    order = draw(st.permutations(range(np.empty(shape)[index].ndim)))
    return shape, lambda array: array[index].transpose(order)


def assert_same(array, expected):
    """The same dtype, shape and values. Zeros have to agree in sign too."""
    actual, expected = array.numpy(), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
