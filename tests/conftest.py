import atexit
import os
import subprocess
import sys
import textwrap

import hypothesis
import pytest

import focl
from focl.api import whole_program

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=50,
    suppress_health_check=list(hypothesis.HealthCheck),
)  # fmt: skip
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOCL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def dev():
    """The device that FOCL_DEVICE names."""
    return focl.device()


@pytest.fixture(scope="session")
def on_cpu(dev):
    """For tests that provoke wild writes or hangs, which could harm a GPU."""
    if dev.type != "cpu":
        pytest.skip("only safe on a CPU device")


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, in `tmp_path`, with more environment variables."""

    def run(*arguments, check=True, timeout=120, **environment):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path, env=os.environ | environment, timeout=timeout,
            capture_output=True, text=True, errors="replace",
        )  # fmt: skip
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def script(python, tmp_path):
    """Run indented source text as `script.py`."""

    def run(text, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(text), encoding="utf-8")
        return python("script.py", **options)

    return run


@pytest.fixture
def command(python):
    """Run the `focl` command."""
    return lambda *arguments, **options: python("-m", "focl", *arguments, **options)


SLOW = """
kernel void slow(global float *x, int turns, float value) {
    float s = 0;
    for (int i = 0; i < turns; i++) s = sin(s) + 1;
    x[get_global_id(0)] = value + (s > 9);
}"""


@pytest.fixture(scope="session")
def set_slowly():
    """Fill an array by a launch that is still running when the next line of a test starts."""
    kernels = {}

    def launch(array, value):
        if array.device not in kernels:
            kernels[array.device] = array.device.compile(SLOW).slow
        kernels[array.device][array.size](array, 300_000 // array.size, value, local=1)

    return launch


@pytest.fixture(scope="session")
def debug_dev(dev):
    """A second opening of the device, because debug mode changes one for good."""
    yield focl.Device(dev.info)
    if whole_program._running:
        atexit.unregister(whole_program._running._report)
