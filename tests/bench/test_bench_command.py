import json

import numpy as np
import pytest

import focl
from focl.bench import latency
from focl.bench.results import Results
from focl.bench.survey import LATENCY, plan
from focl.driver.bare import Code
from focl.driver.build import Build

QUICK = ["--launches", 200, "--warm-up", 5, "--budget", 1]


@pytest.fixture(scope="module")
def binary(dev):
    source = "kernel void idle(void) {} kernel void busy(global int *x) { *x = 1; }"
    return Build(dev.context.driver, source, ()).binary()


def test_every_section_is_printed_and_saved(command, dev, tmp_path):
    tables = json.loads(command("bench", *QUICK, "--json", "-o", "déjà vu.json").stdout)

    cases = [row["What"] for row in tables[LATENCY]]
    assert sum(case.endswith("round trip") for case in cases) == 8
    assert "one by one, profiling, event: start to end" in cases
    for row in tables[LATENCY] + tables["Allocation"] + tables["Building"]:
        assert 0 <= row["Min"] <= row["Median"] <= row["p99"] <= row["Max"]
    assert len(tables["Clocks"]) == 5
    assert all(rate > 0 for row in tables["Bandwidth, GB/s"] for rate in row.values())
    assert tables["Peak arithmetic"][0]["Type"].startswith("float")

    saved = Results.load(tmp_path / "déjà vu.json")
    assert saved.environment["device"] == dev.name
    assert 1 <= saved.seconds[f"{LATENCY}: one by one, no event: round trip"].size <= 200
    assert "slower" not in command("compare", "déjà vu.json", "déjà vu.json").stdout


def test_a_prebuilt_binary_is_measured_and_plotted(command, binary, tmp_path):
    (tmp_path / "idle.bin").write_bytes(binary)
    printed = command("bench", *QUICK, "--binary", "idle.bin", "--kernel", "idle", "-o", "x.html")
    assert "Bandwidth" in printed.stdout
    assert "Building" not in printed.stdout and "arithmetic" not in printed.stdout
    assert "% of launches that were quicker" in (tmp_path / "x.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("kernel", "message"), [("absent", "Its kernels: .*idle"), ("busy", "has parameters")]
)
def test_a_wrong_kernel_is_named(dev, binary, kernel, message):
    with pytest.raises(focl.ArgumentError, match=message):
        plan(dev, Code(binary, kernel), warm_up=1, launches=1, budget=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "x.txt"], "must end in one of .json, .html"),
        (["-o", "no/such/x.json"], "there is no folder"),
        (["--binary", "absent.bin"], "Cannot read absent.bin"),
        (["--budget", "0"], "budget is a positive number"),
    ],
)
def test_bad_options_are_refused_before_measuring(command, arguments, message):
    result = command("bench", *arguments, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and "Traceback" not in result.stderr


def test_impossible_timestamps_are_left_out():
    stamps = np.array([[0, 0, 50, 70], [0, 0, 90, 80], [0, 0, 0, 0]])
    [(stage, seconds)] = latency._stages(stamps)
    assert stage == "start to end"
    np.testing.assert_allclose(seconds, [20e-9])
