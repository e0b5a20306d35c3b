import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from focl.api import mpi
from focl.profiling.report import Report
from focl.profiling.saved import load_trace

EXAMPLE = Path(__file__).parents[2] / "examples" / "halo_exchange.py"

# Rank 1's time of day is an hour ahead, as on a machine whose clock was never set.
SKEWED = """
import time
from mpi4py import MPI
real = time.time_ns
time.time_ns = lambda: real() + MPI.COMM_WORLD.rank * 3600 * 10**9
"""

WHICH_DEVICE = """
import sys, focl
found = focl.device().cl
sys.stdout.write(f"{found.platform.get_devices().index(found)} {'mpi4py' in sys.modules};")
"""


@pytest.fixture
def two_ranks(tmp_path):
    # MPICH's own, from the test dependencies: other launchers have other rules.
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if not (mpiexec and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpi4py and mpich")

    def run(*arguments):
        command = [mpiexec, "-n", "2", sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def merged(folder, stem):
    return Report(load_trace(folder / f"{stem}.rank{rank}.json")[0] for rank in range(2))


def test_the_launcher_gives_the_ranks(monkeypatch):
    assert (mpi.rank(), mpi.local_rank()) == (None, 0)
    for name, value in [("RANK", "5"), ("LOCAL_RANK", "1"), ("SIZE", "8")]:
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    assert (mpi.rank(), mpi.local_rank()) == (5, 1)


def test_the_halo_exchange_merges_into_one_profile(two_ranks, tmp_path):
    assert "2 strips after 50 steps. NumPy agrees." in two_ranks(EXAMPLE)
    report = merged(tmp_path, "halo")
    assert [process.name for process in report.processes] == ["rank 0", "rank 1"]
    assert report.kernels["diffuse"].timed == 100
    # Neither rank can finish an exchange before the other has begun it.
    first, second = report.processes
    skew = second.clock_offset - first.clock_offset
    for one, other in zip(first.spans, second.spans, strict=True):
        assert one.start < other.end + skew
        assert other.start + skew < one.end


def test_clocks_that_disagree_are_aligned(write_script, two_ranks, tmp_path):
    command = "import runpy; runpy.run_module('focl', run_name='__main__')"
    arguments = ["profile", "--mpi", "-o", "run.json", write_script("")]
    two_ranks("-c", SKEWED + command, *arguments)
    first, second = merged(tmp_path, "run").processes
    assert abs(first.clock_offset - second.clock_offset) < 10**9


def test_each_rank_gets_its_own_device(two_ranks, dev, monkeypatch):
    if not dev.info.is_pocl or dev.type != "cpu":
        pytest.skip("needs PoCL, which can offer two devices")
    monkeypatch.setenv("POCL_DEVICES", " ".join([dev.name.partition("-")[0]] * 2))
    printed = two_ranks("-c", WHICH_DEVICE)
    assert sorted(printed.split(";")) == ["", "0 False", "1 False"]


def test_cray_pals_tells_the_ranks(monkeypatch):
    monkeypatch.setenv("PALS_RANKID", "5")
    monkeypatch.setenv("PALS_LOCAL_RANKID", "1")
    assert (mpi.rank(), mpi.local_rank()) == (5, 1)
