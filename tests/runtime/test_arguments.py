import numpy as np
import pyopencl.cltypes
import pytest
from hypothesis import given
from hypothesis import strategies as st

import focl
from focl.runtime.memory.datatypes import SCALARS

NUMBERS = [name for name in SCALARS if name != "half"]
SOURCE = """
typedef float real;
typedef global real *reals;
typedef unsigned int count_t;
typedef signed char tiny_t;
typedef enum { OFF, ON } mode;
struct inner { char tag; float2 xy; };
typedef struct { char flag; real mass; float3 at; struct inner parts[2]; short grid[2][3]; } Body;

kernel void saxpy(float a, global const float *x, global float *y) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}
kernel void typedefs(real a, count_t n, tiny_t t, mode m, reals out) { *out = a + n + t + m; }
kernel void vectors(float3 a, int2 b, global float3 *out) {
    out[get_global_id(0)] += a + (float3)(b.x, b.y, 0);
}
kernel void bodies(Body one, global Body *all) {
    global Body *each = all + get_global_id(0);
    each->mass += one.mass + one.parts[1].xy.y + each->grid[1][2];
}
kernel void halves(global const half *x, global float *y) {
    y[get_global_id(0)] = vload_half(get_global_id(0), x);
}
kernel void rotate_where(global const uchar *mask, float2 by, global float2 *z) {
    size_t i = get_global_id(0);
    if (mask[i]) z[i] = (float2)(z[i].x * by.x - z[i].y * by.y, z[i].x * by.y + z[i].y * by.x);
}
kernel void first_byte(global const void *any, global int *out) {
    *out = any ? *(global const uchar *)any : -1;
}
kernel void lookup(constant int *table, global int *x) { *x = table[*x]; }
kernel void reverse(global int *x, local int *tile, local int *spare) {
    size_t i = get_local_id(0);
    tile[i] = spare[i] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - i];
}
kernel void names(int lambda, int in, int type, int focl_site, int self, global int *launch) {
    *launch = lambda + 10 * in + 100 * type + 1000 * focl_site + 10000 * self;
}
kernel void sneaky(global const int *x) { *(global int *)x = 1; }
kernel void honest(global int *x, global int *out) { *out = *x; }
""" + "".join(f"kernel void echo_{t}({t} v, global {t} *out) {{ *out = v; }}\n" for t in NUMBERS)


@pytest.fixture(scope="module")
def prog(dev):
    return dev.compile(SOURCE)


def echo(dev, prog, type_name, value):
    out = dev.empty(1, SCALARS[type_name])
    prog[f"echo_{type_name}"][1](value, out)
    return out[0]


def test_the_example_from_the_design(dev, prog):
    x = dev.array(np.arange(1_000_003, dtype="float32"), name="x")
    y = dev.zeros(x.shape, "float32")
    assert prog.saxpy[x.size](2.0, x, y) is None
    prog.saxpy[x.size](y=y, a=np.float64(1), x=x)
    np.testing.assert_array_equal(y.numpy(), 3 * np.arange(1_000_003))


@pytest.mark.parametrize("type_name", [name for name in NUMBERS if SCALARS[name].kind != "f"])
def test_integers_arrive_whole_or_are_refused(dev, prog, type_name):
    limits = np.iinfo(SCALARS[type_name])
    for value in (limits.min, limits.max, True, np.int8(5), np.array(6)):
        assert echo(dev, prog, type_name, value) == value
    for value in (limits.min - 1, limits.max + 1, 10**5000, 1.0, np.float32(1), "1", None, [1]):
        with pytest.raises(focl.ArgumentError, match=rf"argument 1 \({type_name} v\) needs"):
            echo(dev, prog, type_name, value)


@given(st.lists(st.floats(width=32) | st.integers(-(2**24), 2**24), min_size=2, max_size=4))
def test_each_launch_gets_its_own_float(dev, prog, values):
    out = dev.empty(1, "float32")
    for value in [*values, 0.0, -0.0]:
        prog.echo_float[1](value, out)
        np.testing.assert_equal(out[0], np.float32(value))


def test_floats_out_of_range_are_refused(dev, prog):
    assert echo(dev, prog, "float", 3.4028235e38) == np.finfo("f4").max
    assert echo(dev, prog, "double", 1e300) == 1e300
    for type_name, value in [("float", 1e39), ("double", 10**400), ("float", 1j)]:
        with pytest.raises(focl.ArgumentError):
            echo(dev, prog, type_name, value)


def test_the_error_for_a_wrong_dtype(dev, prog):
    with pytest.raises(focl.ArgumentError) as caught:
        prog.saxpy[1](1.0, dev.zeros(1, "float64"), dev.zeros(1))
    assert str(caught.value) == (
        "saxpy: argument 2 (global const float *x) needs a float32 array, got float64. "
        'Use dev.array(data, "float32").'
    )


def test_mistakes_in_a_call_that_has_worked(dev, prog):
    x, y, freed = dev.zeros(4), dev.zeros(4), dev.zeros(64)
    view = freed[:4]
    for array in (view, view, y, y):
        prog.saxpy[4](1.0, x, array)
    freed.free()
    elsewhere = focl.Device(dev.info).zeros(4)
    for arguments, named, message in [
        ((1.0, x), {}, r"argument 3 \(global float \*y\) is missing"),
        ((1.0, x, y, y), {}, "takes 3 arguments, got 4"),
        ((1.0, x, y), {"z": 1}, "no parameter 'z'"),
        ((1.0, x, np.zeros(4, "f4")), {}, r"got a NumPy array\. Upload it with dev\.array"),
        ((1.0, x, 0), {}, "needs a device array"),
        ((x, x, y), {}, "got a device array"),
        ((1.0, x, focl.Local(4)), {}, "needs a device array"),
        ((1.0, x, freed), {}, "freed"),
        ((1.0, x, view), {}, "freed"),
        ((1.0, x, elsewhere), {}, "another device"),
        ((1.0, x, y.view(access="r")), {}, "read-only"),
        ((1.0, x.view(access="w"), y), {}, "write-only"),
        ((1.0, x, y), {"a": 2.0}, "given twice"),
    ]:
        with pytest.raises(focl.ArgumentError, match=message):
            prog.saxpy[4](*arguments, **named)


def test_shapes_sizes_and_numpy_scalars_are_checked_in_a_call_that_has_worked(dev):
    source = """kernel void k(uchar n, float a, constant float *c, global float4 *y) {
        y[0] += n * a * c[0];
    }"""
    k, c, y = dev.compile(source).k[1], dev.full(1, 1), dev.zeros((2, 4))
    for n, a in [(1, 1.0), (np.int64(2), np.float64(0.5)), (np.uint32(1), np.int32(1)), (1, 1)]:
        k(n, a, c, y)
    too_large = dev.empty(dev.info.constant_memory // 4 + 1)
    mistakes = {
        "rows of 4": (1, 1.0, c, dev.zeros((4, 2))),
        "constant memory": (1, 1.0, too_large, y),
        "fits uint8": (np.int64(256), 1.0, c, y),
        "needs an integer": (np.float64(1), 1.0, c, y),
        "fits float32": (1, np.float64(1e300), c, y),
        "beyond 1e308": (1, 10**400, c, y),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(focl.ArgumentError, match=message):
            k(*arguments)
    assert y.numpy().tolist() == [[4] * 4, [0] * 4]


def test_read_only_follows_what_the_kernel_does(dev, prog):
    x, out = dev.array([3], "int32", access="r"), dev.zeros(1, "int32", access="w")
    prog.honest[1](x, out)
    assert out[0] == 3
    with pytest.raises(focl.ArgumentError, match="read-only"):
        prog.sneaky[1](x)


def test_typedefs_are_resolved(dev, prog):
    out = dev.zeros(1)
    prog.typedefs[1](0.5, 10, -3, 1, out)
    assert out[0] == 8.5
    for arguments in [(0.5, -1, 0, 0, out), (0.5, 1, 200, 0, out), (0.5, 1, 0, 0, out.view("i4"))]:
        with pytest.raises(focl.ArgumentError):
            prog.typedefs[1](*arguments)


def test_a_float3_takes_four_slots(dev, prog):
    out = dev.zeros((2, 4))
    prog.vectors[2]((1, 2, 3), np.array([10, 20]), out)
    prog.vectors[2](pyopencl.cltypes.make_float3(1, 1, 1), 0, out.view(pyopencl.cltypes.float3))
    assert out.numpy()[:, :3].tolist() == [[12, 23, 4]] * 2
    with pytest.raises(focl.ArgumentError, match=r"takes 4 slots\. Use the shape \(n, 4\)"):
        prog.vectors[4]((1, 2, 3), (0, 0), dev.zeros((4, 3)))
    with pytest.raises(focl.ArgumentError, match="needs 3 values, got 2"):
        prog.vectors[2]((1, 2), (0, 0), out)
    with pytest.raises(focl.ArgumentError, match="needs an integer"):
        prog.vectors[2](1, (0.5, 0), out)


def test_structs_by_value_and_in_arrays(dev, prog):
    body = prog.dtype("Body")
    assert [body.fields[name][1] for name in body.names] == [0, 4, 16, 32, 64]
    host = np.zeros(3, body)
    host["mass"], host["grid"][:, 1, 2], host["parts"]["xy"][0, 1, 1] = [1, 2, 3], 100, 10
    bodies = dev.array(host)
    prog.bodies[3](host[0], bodies)
    prog.bodies[3]({"flag": 0, "mass": 0.5, "at": 0, "parts": 0, "grid": 0}, bodies)
    assert bodies.numpy()["mass"].tolist() == [212.5, 213.5, 214.5]


def test_a_struct_with_another_layout_is_refused(dev, prog):
    body = prog.dtype("Body")
    packed = np.dtype([(name, body[name]) for name in body.names])
    with pytest.raises(focl.ArgumentError, match=r"'mass' at byte 1, not 4.*prog.dtype\(\"Body"):
        prog.bodies[1](np.zeros((), body), dev.zeros(1, packed))
    with pytest.raises(focl.ArgumentError, match="at byte 1, not 4"):
        prog.bodies[1](np.zeros((), packed), dev.zeros(1, body))
    with pytest.raises(focl.ArgumentError, match="layout"):
        prog.bodies[1](np.zeros((), body), dev.zeros(20))


def test_half_bool_and_complex_arrays(dev, prog):
    out = dev.empty(2)
    prog.halves[2](dev.array([0.5, -2], "float16"), out)
    assert out.numpy().tolist() == [0.5, -2]
    z = dev.array([1 + 2j, 3 + 4j], "complex64")
    prog.rotate_where[2](dev.array([True, False]), 1j, z)
    assert z.numpy().tolist() == [-2 + 1j, 3 + 4j]


def test_void_null_and_constant_pointers(dev, prog):
    out = dev.zeros(1, "int32")
    for argument, byte in [(None, -1), (dev.array([7], "i8"), 7), (None, -1), (dev.empty(0), -1)]:
        prog.first_byte[1](argument, out)
        assert out[0] == byte
    out.fill(2)
    prog.lookup[1](dev.array([5, 6, 7, 8], "int32")[1:], out)
    assert out[0] == 8
    with pytest.raises(focl.ArgumentError, match="constant memory"):
        prog.lookup[1](dev.empty(dev.info.constant_memory, "int32"), out)


def test_local_memory(dev, prog):
    x = dev.array(np.arange(8, dtype="int32"))
    prog.reverse[8](x, focl.Local(4), focl.Local(4), local=4)
    assert x.numpy().tolist() == [3, 2, 1, 0, 7, 6, 5, 4]
    over_half = focl.Local(dev.info.local_memory // 6)
    for tiles, message in [
        ((over_half, over_half), "local memory"),
        ((x, focl.Local(4)), r"needs focl\.Local"),
        ((focl.Local(0), focl.Local(4)), "1 or more"),
    ]:
        with pytest.raises(focl.ArgumentError, match=message):
            prog.reverse[8](x, *tiles, local=4)


def test_parameters_named_like_python_words(dev, prog):
    out = dev.zeros(1, "int32")
    prog.names[1](lambda_=1, type=3, focl_site=4, self=5, launch=out, **{"in": 2})
    assert out[0] == 54321


def test_parameters_and_types_named_like_built_ins(dev):
    prog = dev.compile("""
        struct length { int min, max; };
        kernel void span(struct length dot, int step, global int *out) {
            *out = (dot.max - dot.min) / step;
        }""")
    prog.span[1](dot={"min": 2, "max": 11}, step=3, out=(out := dev.zeros(1, "int32")))
    assert out[0] == 3


def test_a_parameter_with_a_very_long_name(dev):
    name, out = "n" * 300, dev.zeros(1, "int32")
    k = dev.compile(f"kernel void k(int {name}, global int *out) {{ *out = {name}; }}").k
    k[1](out=out, **{name: 7})
    assert out[0] == 7


def test_a_view_that_splits_a_vector_is_refused(dev, prog):
    """It would crash the process on a CPU, and lose the device on a GPU."""
    floats = dev.zeros(12)
    with pytest.raises(focl.ArgumentError, match=r"multiple of 16 bytes.* at byte 4"):
        prog.vectors[1]((1, 2, 3), (0, 0), floats[1:5])
    with pytest.raises(focl.ArgumentError, match="multiple of 8 bytes"):
        prog.rotate_where[1](dev.zeros(1, bool), 1j, floats[1:3].view("complex64"))
    prog.vectors[1]((1, 2, 3), (0, 0), floats[4:8])
    assert floats[4:7].numpy().tolist() == [1, 2, 3]
