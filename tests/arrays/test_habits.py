"""What Python's users try without reading the manual."""

import copy
import pickle

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import focl
from focl import errors

SOURCE = "kernel void k(global int *x) { x[get_global_id(0)] += STEP * TILE; }"


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (5000,), (4, 50, 60)])
def test_printing_shows_what_numpy_would(dev, shape):
    model = np.random.default_rng(0).integers(0, 1000, shape)
    array = dev.array(model, name="counts")
    with dev.profile() as prof:
        assert str(array) == str(model)
    assert sum(each.nbytes for each in prof.transfers.values()) < 2000
    assert "counts" in repr(array) and np.array2string(model, separator=", ") in repr(array)


def test_printing_never_hangs(dev):
    array, event = dev.zeros(3), dev.user_event()
    dev.current_queue.wait_for(event)
    array.fill(1)
    assert "float32" in repr(array)
    event.complete()
    assert str(array) == "[1. 1. 1.]"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_are_whole_and_independent(dev, clone, tmp_path):
    (path := tmp_path / "k.cl").write_text(SOURCE)
    prog = dev.compile(path, defines={"STEP": 5}, sizes={"TILE": 2})
    prog.save(tmp_path / "k.focl")
    prog.k.tune_over(sizes={"TILE": [2]}, local=[1, 2])
    path.unlink()
    array = dev.array(np.arange(6, dtype="int32").reshape(2, 3), name="grid")
    twin, same, other, kernel, binary = clone(
        [array.T, dev, prog, prog.k, dev.load(tmp_path / "k.focl")]
    )
    for each in (other.k, kernel, binary.k):
        each[6](twin)
    assert (twin.numpy() == array.numpy().T + 30).all()
    assert same is dev and twin.name == "grid" and other.sizes["TILE"] == 2


def test_spawned_workers_take_arrays_and_kernels(script):
    result = script(f"""
        import multiprocessing, focl

        def work(kernel, array):
            kernel[array.size](array)
            return array

        if __name__ == "__main__":
            dev = focl.device()
            kernel = dev.compile({SOURCE!r}, defines={{"STEP": 3, "TILE": 1}}).k
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work, (kernel, dev.zeros(2, "int32"))))
    """)
    assert result.stdout == "[3 3]\n"


def test_plotting_says_to_download(dev):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    x = dev.zeros(5)
    for plot in (axes.plot, lambda x: axes.plot(x, x), lambda x: axes.imshow(x[None])):
        with pytest.raises(focl.ArgumentError, match=r"\.numpy\(\)"):
            plot(x)


def test_iterating_takes_few_downloads(dev):
    array = dev.arange(100_000)
    with dev.profile() as prof:
        assert list(array) == list(range(100_000))
    assert sum(each.count for each in prof.transfers.values()) == 2


def test_pyopencls_arrays_can_be_assigned(dev):
    model, array = np.arange(4, dtype="float32"), dev.zeros((3, 4))
    array[0] = cl.array.to_device(dev.current_queue.cl, model)
    other = cl.Context([dev.cl])
    array[1:] = cl.array.to_device(cl.CommandQueue(other), model)
    assert (array.numpy() == model).all()


def test_every_exception_is_public_and_can_be_pickled():
    kinds = [each for each in vars(errors).values() if isinstance(each, type)]
    for kind in kinds:
        assert getattr(focl, kind.__name__) is kind and kind.__name__ in focl.__all__
        assert str(pickle.loads(pickle.dumps(kind("why")))) == "why"


@pytest.mark.parametrize(
    "value",
    [
        np.int8(-3),
        np.uint16(9),
        np.int32(-(2**31)),
        np.uint32(5),
        np.int64(5),
        np.uint64(2**63),
        np.float32(0.1),
        np.float64(np.inf),
        np.complex64(1 - 2j),
    ],
)
def test_defines_take_dtypes_and_scalars_keep_their_type(dev, value):
    text = "kernel void k(global T *x, global int *size) { *x = VALUE; *size = sizeof(VALUE); }"
    text = "#if VALUE == 0\n#error\n#endif\n" * (value.dtype.kind in "iu") + text
    x, size = dev.empty((), value.dtype), dev.empty((), "int32")
    dev.compile(text, defines={"T": type(value), "VALUE": value}).k[1](x, size)
    assert x.item() == value and int(size) == value.itemsize


@pytest.mark.parametrize("debug", [False, True])
def test_floats_are_added_atomically(dev, debug_dev, debug):
    dev = debug_dev if debug else dev
    text = """#include <focl.h>
    kernel void add(global float *single, global double *wide) {
        atomic_add_float(&single[get_global_id(0) % 2], 0.5f);
        atomic_add_double(wide, 0.25);
    }"""
    single, wide = dev.zeros(2), dev.zeros(1, "float64")
    dev.compile(text, debug=debug).add[20_000](single, wide)
    assert single.numpy().tolist() == [5000, 5000] and float(wide) == 5000
