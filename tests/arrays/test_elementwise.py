import operator

import numpy as np
import pytest
from hypothesis import given, settings

import focl
from focl.api.operations import formulas, templates, view
from tests.arrays.strategies import assert_same, layouts, seeds, values

EXACT = {
    "int8": "floordiv mod lshift rshift truediv",
    "uint16": "mul sub",
    "int32": "add mul floordiv mod rshift and_ lt",
    "uint64": "floordiv pow xor ge",
    "int64": "floordiv mod",
    "bool": "add mul or_ gt",
    "float16": "add truediv",
    "float32": "sub truediv floordiv mod le ne",
    "float64": "floordiv mod eq",
}


def pair(dev, seed, dtype, size=500):
    model = values(seed, size, dtype)
    return dev.array(model), model


@pytest.mark.parametrize(
    ("dtype", "name"), [(dtype, name) for dtype, names in EXACT.items() for name in names.split()]
)
def test_operators_give_numpys_bits(dev, dtype, name):
    function, (x, a), (y, b) = getattr(operator, name), pair(dev, 1, dtype), pair(dev, 2, dtype)
    assert_same(function(x, y), function(a, b))


@pytest.mark.parametrize(
    ("one", "other", "function"),
    [
        ("int8", "uint8", np.add),
        ("int64", "uint64", np.less),
        ("uint64", "int8", np.greater_equal),
        ("int32", "float32", np.multiply),
        ("bool", "float16", np.subtract),
        ("float32", "complex64", np.add),
        ("float32", "int8", np.logical_and),
        ("int16", "int16", np.fmod),
    ],
)
def test_mixed_dtypes_follow_numpy(dev, one, other, function):
    (x, a), (y, b) = pair(dev, 1, one), pair(dev, 2, other)
    assert_same(function(x, y), function(a, b))


@pytest.mark.parametrize(
    ("dtype", "formula", "result"),
    [
        ("float32", "x * 0.1", "float32"),
        ("float32", "1 / x", "float32"),
        ("float32", "x ** 2", "float32"),
        ("float32", "np.float64(0.1) * x", "float64"),
        ("float32", "np.where(x > 0, x, 0.5)", "float32"),
        ("float32", "np.clip(x, -2, 1.5)", "float32"),
        ("float32", "np.sqrt(abs(x))", "float32"),
        ("float32", "np.round(x, 1)", "float32"),
        ("float32", "np.isnan(-x)", "bool"),
        ("int16", "x + 1.5", "float64"),
        ("int16", "7 // ~x", "int16"),
        ("int16", "abs(x) ** 3", "int16"),
        ("uint8", "(x < 300) & (x != -1) & (3 < x)", "bool"),
    ],
)
def test_pythons_numbers_keep_the_arrays_precision(dev, dtype, formula, result):
    x, a = pair(dev, 3, dtype)
    a = a.astype("float64") if "float64" in formula else a  # As NumPy 2 does by itself.
    expected = eval(formula, {"x": a, "np": np})
    assert expected.dtype == result
    assert_same(eval(formula, {"x": x, "np": np}), expected)


@pytest.mark.parametrize(
    ("dtype", "formula"),
    [
        ("float32", "np.exp(x / 9) + np.sin(x)"),
        ("float64", "np.arctan2(x, np.hypot(x, 2))"),
        ("float32", "np.log(abs(x)) * abs(x) ** 1.5"),
        ("complex64", "x * x.real / (x + 2j)"),
        ("complex128", "np.sqrt(np.exp(np.conj(x))) + abs(x) + np.log(x)"),
    ],
)
def test_other_functions_are_close(dev, dtype, formula):
    a = values(4, 300, dtype, special=False)
    actual, expected = (eval(formula, {"x": x, "np": np}) for x in (dev.array(a), a))
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual.numpy(), expected, rtol=2e-5, atol=2e-6)


def test_every_formula_is_a_ufunc_and_is_valid_for_each_kind(dev):
    """One program for each kind, as a build for each formula would take minutes."""
    for dtype in map(np.dtype, ("bool", "int16", "uint64", "float32", "complex64")):
        lines = [f"#define {name} {value}" for name, value in formulas.macros_for(dtype).items()]
        lines += [templates._template("arithmetic")]
        lines += ["kernel void all_of_them(global T *x) { T a = x[0], b = x[1], c = x[2];"]
        for name, texts in formulas._EXPRESSIONS.items():
            assert hasattr(np, name)
            if name != "where" and any(dtype.kind in kinds for kinds in texts):
                lines.append(f"x[3] += {formulas.expression(name, dtype)};")
        assert list(dev.compile("\n".join([*lines, "}"]))) == ["all_of_them"]


@pytest.mark.parametrize(
    ("given_", "wanted"),
    [
        ("float32", "int32"), ("float64", "uint8"), ("float64", "float16"), ("float16", "bool"),
        ("int64", "float32"), ("int32", "uint8"), ("bool", "complex64"),
        ("complex128", "complex64"),
    ],
)  # fmt: skip
def test_astype(dev, given_, wanted):
    a = values(5, 200, given_, special=np.dtype(wanted).kind not in "iu")
    assert_same(dev.array(a).astype(wanted), a.astype(wanted))


@settings(max_examples=25)
@given(layouts(), seeds)
def test_any_strides_broadcast(dev, layout, seed):
    shape, view = layout
    model = values(seed, shape, "int32")
    array, column = dev.array(model), values(seed, (*view(model).shape[:1], 1)[:2], "int32")
    if view(model).ndim == 2:
        assert_same(view(array) + dev.array(column), view(model) + column)
    part = view(array)
    part += view(array).max() if part.size else 0
    view(model)[...] += view(model).max() if part.size else 0
    assert_same(array, model)


def test_wide_indices_give_the_same(device, monkeypatch):
    monkeypatch.setattr(view, "NARROW", 1 << 10)
    model = values(6, (3, 2500), "int16")
    array = device.array(model)
    assert_same(array[:, ::-2] - (array * 2)[:, ::2], model[:, ::-2] - (model * 2)[:, ::2])
    assert_same(array.argmax(), model.argmax())
    assert_same(array.argsort(), model.argsort(kind="stable"))
    assert_same(array.reshape(-1, 3).argsort(), model.reshape(-1, 3).argsort(kind="stable"))
    assert_same(array.reshape(-1, 3).sum(1), model.reshape(-1, 3).sum(1))
    assert_same(array.reshape(3, 5, 10, 50).T.copy(), model.reshape(3, 5, 10, 50).T)
    assert_same(device.arange(3000), np.arange(3000))


@pytest.mark.parametrize(
    "arguments",
    [
        (5,),
        (0,),
        (9, 2, -3),
        (0.1, 7.3, 0.3),
        (3, 1),
        (250, 3, -7, "uint8"),
        (0, 1, 0.01, "float32"),
    ],
)
def test_arange(dev, arguments):
    assert_same(dev.arange(*arguments), np.arange(*arguments))


def test_arrays_like_others(dev):
    assert_same(dev.zeros_like(dev.empty((2, 3), "int8").T), np.zeros((3, 2), "int8"))
    assert dev.empty_like(np.ones(4), "uint8").dtype == "uint8"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + np.ones(4)", r"dev\.array"),
        ("np.ones(4) * x", r"dev\.array"),
        ("np.add(x, x, out=np.ones(4))", r"\.numpy\(\)"),
        ("x + dev.zeros(3)", "broadcast"),
        ("np.add(x, dev.zeros((2, 4), 'int8'), out=x)", "broadcast"),
        ("x.__imul__(0.5)", "astype"),
        ("x + 1000", "does not fit int8"),
        ("x ** -1", "negative powers"),
        ("(x > 0) - (x > 1)", "subtract"),
        ("np.fft.fft(x)", r"\.numpy\(\)"),
        ("np.sum(x)", r"\.numpy\(\), or use the array's own \.sum"),
        ("np.add.reduce(x)", r"\.numpy\(\)"),
        ("np.where(x)", r"\.numpy\(\)"),
        ("np.ones((4, 4)) @ x", r"\.numpy\(\)"),
        ("x[[0, 1]]", r"\.numpy\(\)"),
        ("x[x > 0]", r"\.numpy\(\)"),
        ("float(x)", "not one value"),
        ("dev.arange(0, 5, 0)", "step"),
        ("dev.arange(300, dtype='int8')", "fit int8"),
    ],
)
def test_what_cannot_be_done_says_why(dev, formula, message):
    with pytest.raises(focl.ArgumentError, match=message):
        eval(formula, {"x": dev.zeros(4, "int8"), "np": np, "dev": dev})


def test_a_negative_power_from_an_array_fails_on_the_device(dev):
    with pytest.raises(focl.KernelError, match="b >= 0"):
        (2 ** dev.array([1, -1], "int32")).numpy()


def test_operations_are_ordinary_kernels(dev, script):
    x = dev.zeros(10)
    with dev.profile() as prof:
        (x + x).sum()
    assert set(prof.kernels) == {"add_float32", "sum_float32"}
    text = "import focl; x = focl.device().arange(2000.0)\n"
    text += "print(float(x[::-3].cumsum().argsort().sum()))"
    assert script(text, FOCL_DEBUG="1").stdout.strip() == str(666 * 667 / 2)
