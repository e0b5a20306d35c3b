"""The other files here were written by the first release, and must never be regenerated."""

import hashlib
import json
import runpy
from pathlib import Path

import pytest

import focl
from focl.runtime.programs import saved
from focl.tuning.store import TuningCache

HERE = Path(__file__).parent
OPTIONS = {"defines": {"SIGN": -1, "NAME": '"a b"'}, "sizes": {"TILE": 1}}
SIGNATURE = [
    ["x", "float*", "global", False, ["<f4", [], 1], True],
    ["step", "Step", "private", False, [[["by", "<f4"], ["turns", "<i4"]], [], 1], False],
]


def scaled(dev, kernel):
    x = dev.full(4, 1, "float32")
    kernel[4](x, {"by": 2, "turns": 1})
    return x[0]


def test_a_profile(command):
    tables = json.loads(command("report", HERE / "profile.json", "--json").stdout)
    assert [row["Count"] for row in tables["Kernels"]] == [2]
    assert [row["Gain"] for row in tables["Tuning"]] == [2]


def test_timings(command):
    assert "26.4" in command("compare", HERE / "timings.json", HERE / "timings.json").stdout


def test_exported_results(tmp_path):
    cache = TuningCache(tmp_path)
    assert cache.import_from(HERE / "results.json") == 1
    (winner,) = cache.winners().values()
    assert str(winner.choice.setting) == winner.variant == "blocks of 8192, 8 items side by side"


def test_a_tuning_file(dev, monkeypatch):
    monkeypatch.setenv("FOCL_TUNING_FILE", str(HERE / "sizes.toml"))
    assert dev.compile(HERE / "scale.cl", **OPTIONS).sizes["TILE"] == 4


def test_bindings(dev):
    kernels = runpy.run_path(str(HERE / "scale.py"))["Kernels"]
    assert scaled(dev, kernels(dev).scale) == 6
    assert scaled(dev, kernels(dev, defines={"SIGN": 1}).scale) == 10


def test_a_saved_program(dev, tmp_path):
    """A binary suits one device, so this wraps one of today's in the first release's header."""
    path = tmp_path / "scale.focl"
    dev.compile(HERE / "scale.cl", **OPTIONS).save(path)
    _, header, binary = saved.unpack(path.read_bytes())
    header = {"device": json.loads(header)["device"], "options": []}
    header |= {"sizes": [{"TILE": 1}, {"TILE": "own"}], "kernels": {"scale": SIGNATURE}}
    content = json.dumps(header).encode() + b"\n" + binary
    digest = hashlib.sha256(content).hexdigest().encode()
    path.write_bytes(b"focl program, version 1\n%s\n%s" % (digest, content))
    program = dev.load(path)
    assert (scaled(dev, program.scale), program.sizes["TILE"]) == (3, 1)
    with pytest.raises(focl.ArgumentError, match="float32"):
        program.scale[4](dev.zeros(4, "int32"), {"by": 2, "turns": 1})
