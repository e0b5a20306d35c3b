"""A failing item must never strand its group. A mistake here hangs, so each test has a process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).with_name("barriers.cl")

SCRIPT = """
    import numpy as np, focl, pathlib
    dev = focl.device()
    path = pathlib.Path({path!r})
    plain = dev.compile(path, defines=dict(NDEBUG=1), debug=False)
    checked = dev.compile(path, debug={debug})
    host = np.arange(256, dtype="int32") % 7

    def run(kernel, data):
        y = dev.zeros(256, "int32")
        kernel[256](dev.array(data), y, local=32)
        return y.numpy()

    for name in plain:
        expected = run(plain[name], host)
        assert expected.any(), name
        for place in (0, 37, 255):
            assert (run(checked[name], host) == expected).all(), name
            bad = host.copy()
            bad[place] = -1
            try:
                run(checked[name], bad)
            except focl.KernelError as error:
                assert f"work-item ({{place}},)" in str(error), (name, error)
            else:
                raise SystemExit(name + " did not fail")
"""


@pytest.mark.parametrize("debug", [False, True])
def test_groups_get_past_their_barriers(on_cpu, script, debug):
    script(SCRIPT.format(path=str(KERNELS), debug=debug), timeout=240)


def test_random_kernels_are_sound_on_a_simulator(tmp_path):
    """Oclgrind follows the specification to the letter, and reports a divergent barrier."""
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"
    command = [sys.executable, str(KERNELS.with_name("random_barriers.py")), "0", "16"]
    result = subprocess.run(
        ["oclgrind", "--log", str(log), *command],
        env=os.environ | {"FOCL_DEVICE": "oclgrind"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout + log.read_text() == ""
