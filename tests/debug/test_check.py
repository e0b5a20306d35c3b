import json

import pytest
import typer
from typer.testing import CliRunner

import focl
from focl.cli.check import check

SOURCE = """\ufeff// é\r
kernel void scale(global const REAL *x, global REAL *y) { y[get_global_id(0)] = *x; }\r
kernel void count(global int *n) { atomic_inc(n); }\r
kernel void tiled(global float *a, global float *b) {\r
    local float tile[16];\r
    tile[get_local_id(0)] = *(global float *)(ulong)a;\r
    barrier(CLK_LOCAL_MEM_FENCE);\r
    a[get_global_id(0)] = tile[(int)b[0]];\r
}"""


@pytest.fixture
def run(tmp_path):
    path = tmp_path / "my [bold] kernels.cl"
    app = typer.Typer()
    app.command()(check)

    def run(*words, text=SOURCE):
        path.write_bytes(text.encode())
        return CliRunner().invoke(app, [str(path), *words], catch_exceptions=False).stdout

    return run


def test_check_says_what_focl_may_do_and_why_not(run):
    found = json.loads(run("-D", "REAL=float", "--json"))
    kernels, tuning = ({row["kernel"]: row for row in found[key]} for key in ("Kernels", "Tuning"))
    assert kernels["scale"]["signature"] == "scale(global const float *x, global float *y)"
    assert kernels["scale"]["writes"] == "y"
    assert tuning["scale"]["why no more"] is None
    assert tuning["count"]["why no more"] == "it calls atomic_inc"
    assert tuning["tiled"]["focl may"] == "run it as written"
    assert "barrier" in tuning["tiled"]["why no more"]
    (unchecked,) = found["Left to guard zones in debug mode"]
    assert unchecked["access"] == "*(global float *)(ulong)a"
    assert unchecked["place"].endswith("kernels.cl:6")


def test_a_file_without_kernels_says_so(run):
    with pytest.raises(focl.ArgumentError, match="has no kernels"):
        run(text="")


def test_names_stay_text(run):
    assert "my [bold] kernels.cl:6" in run("-DREAL=int")
