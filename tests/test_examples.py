"""Each example checks itself against NumPy or SciPy, and its twin must agree with it."""

import importlib.util

import pytest

pytest.importorskip("scipy")

from benchmarks.harness import Peer
from benchmarks.programs import ON_CPU, SIZES, Contest


@pytest.fixture(params=SIZES)
def name(request, dev):
    if request.param == "conjugate_gradients" and not dev.info.doubles:
        pytest.skip("the device has no doubles")
    return request.param


def test_the_example_agrees_with_its_reference(name, capsys):
    importlib.import_module(f"examples.{name}").main()
    assert capsys.readouterr().out.endswith("Py agrees.\n")


@pytest.mark.parametrize("example", ["wave", "particles"])
def test_a_simulation_needs_only_focl_and_numpy(example, script):
    path = importlib.util.find_spec(f"examples.{example}").origin
    text = "import runpy, sys; sys.modules.update(scipy=None, mako=None)\n"
    result = script(f"{text}runpy.run_path({path!r}, run_name='__main__')")
    assert result.stdout.endswith("NumPy agrees.\n")


# PyOpenCL warns of any build log, and some drivers always write one.
@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_the_twin_agrees_with_the_example(name, dev):
    small, _ = ON_CPU
    Contest.of(name, small, dev, Peer(dev)).check()
