"""Values keep their meaning on the way to the device, or are refused."""

import collections
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl

INNER = np.dtype([("mass", "f4"), ("charge", "i2")])
OUTER = np.dtype([("id", "u1"), ("parts", INNER, 2)])
WAYS = {
    "array": lambda dev, data, dtype: dev.array(data, dtype),
    "assignment": lambda dev, data, dtype: put(dev, data, dtype, operator.setitem, ...),
    "write": lambda dev, data, dtype: put(dev, list(data), dtype, focl.Array.write),
}
ways = pytest.mark.parametrize("way", WAYS)


def put(dev, data, dtype, how, *index):
    array = dev.zeros(len(data), dtype)
    how(array, *index, data)
    return array


@ways
def test_fields_convert_by_name_at_any_depth(dev, way):
    turned = [("parts", [("charge", ">i8"), ("mass", "f8")], 2), ("id", "i4")]
    host = np.array([([(-1, 9.0), (-2, 8.0)], 7)], turned)
    (record,) = WAYS[way](dev, host, OUTER).numpy()
    assert (record["id"], record["parts"].tolist()) == (7, [(9, -1), (8, -2)])


@ways
def test_dicts_and_named_tuples_convert_by_name(dev, way):
    pair = collections.namedtuple("pair", "charge mass")
    data = [{"charge": -1, "mass": 9}, pair(-1, 9), [9, -1]]
    assert WAYS[way](dev, data, INNER).numpy().tolist() == [(9, -1)] * 3


@ways
@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.array([2**32 + 5]), "int32"),
        (np.array([-1]), "uint8"),
        ([2**64], "uint64"),
        (np.array([2.0**63]), "int64"),
        ([np.nan], "int32"),
        (np.array([np.inf]), "int64"),
        ([None, 1], "float32"),
        (["1.5"], "float32"),
        ([1e39], "float32"),
        (np.array([70000]), "float16"),
        (np.array([1e39j]), "complex64"),
        ([1j], "float32"),
        ([2], "bool"),
        ([[9, -1, 0]], INNER),
        ([(1.0, 40000)], INNER),
        (np.zeros(1, [("mass", "f4"), ("spin", "i2")]), INNER),
        (np.array([(1, 40000)], [("mass", "f4"), ("charge", "i4")]), INNER),
        (np.zeros(1, [("mass", "f4")]), "float32"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(dev, way, data, dtype):
    with pytest.raises(focl.ArgumentError):
        WAYS[way](dev, data, dtype)


@pytest.mark.parametrize("data", [[1.7, -2.9], np.array([1.7, -2.9]), [Fraction(7, 4), -2.9]])
def test_only_a_named_dtype_drops_a_fraction(dev, data):
    assert dev.array(data, "int32").numpy().tolist() == [1, -2]
    for way in ("assignment", "write"):
        with pytest.raises(focl.ArgumentError):
            WAYS[way](dev, data, "int32")


@ways
@given(
    numbers=st.lists(st.integers(-(2**64), 2**64) | st.integers(-200, 300), min_size=1, max_size=4),
    dtype=st.sampled_from(["i1", "u1", "i4", "u4", "i8", "u8"]),
)
def test_integers_arrive_whole_or_not_at_all(dev, way, numbers, dtype):
    if all(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max for number in numbers):
        assert WAYS[way](dev, numbers, dtype).numpy().tolist() == numbers
    else:
        with pytest.raises(focl.ArgumentError, match="fit"):
            WAYS[way](dev, numbers, dtype)


def test_a_field_of_a_downloaded_element_cannot_be_assigned(dev):
    array = dev.zeros(2, OUTER)
    with pytest.raises(ValueError, match="read-only"):
        array[1]["id"] = 5
    with pytest.raises(ValueError, match="read-only"):
        array[1]["parts"][0]["mass"] = 5
    record = array[1].copy()
    record["id"] = 5
    array[1] = record
    assert array[1]["id"] == 5


def test_truth_and_equality_are_numpys(dev):
    flag, many = dev.zeros(1, "int32"), dev.array([1, 2, 3])
    assert (bool(flag), bool(flag == 0), bool(flag != 0), bool(many[1:2])) == (0, 1, 0, 1)
    assert (many == dev.array([1, 0, 3])).numpy().tolist() == [True, False, True]
    assert (np.array([1, 0, 0]) != many).numpy().tolist() == [False, True, True]
    assert {many: 1}[many] == 1
    with pytest.raises(ValueError, match="not one value"):
        bool(many)


def test_operators_in_place_through_pyopencl(dev):
    x = dev.array([1, 2, 3], "float32")
    x.cl += 1
    x[1:].cl *= 2
    x.cl = x.cl + 0.5
    assert x.numpy().tolist() == [2.5, 6.5, 8.5]
