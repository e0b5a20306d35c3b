import runpy

import numpy as np
import pytest

SOURCE = r'''
#include "types.h"

/* Move each particle.
 * A quote """ and a backslash \N stay text. */
kernel void move(global Particle *particles, float dt, int lambda, float2 wind) {
    particles[get_global_id(0)].x += dt * lambda * TILE * SCALE + wind.y;
}

// Named like the generated code's own words.
kernel void program(int self, int __hidden, local int *np, global int *out) { *out = self; }
'''
USE = """
import numpy as np, focl, kernels

dev = focl.device()
k = kernels.Kernels(dev)
particles = dev.zeros(3, kernels.Particle)
k.move[3](particles, dt=0.5, lambda_=np.int32(2), wind=(0, 1), local=1)
k.program_[1](7, 0, focl.Local(k.TILE), dev.zeros(1, "int32"))
"""
ARGUMENTS = ["my kernels é.cl", "-o", "kernels.py", "-I", "headers", "-DSCALE=10", "--size=TILE=4"]


@pytest.fixture
def bindings(command, tmp_path):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/types.h").write_text("typedef struct { char kind; float x; } Particle;")
    (tmp_path / ARGUMENTS[0]).write_text(SOURCE)
    command("bindings", *ARGUMENTS)
    return tmp_path / "kernels.py"


def test_the_module_launches_the_programs_own_kernels(dev, bindings):
    module = runpy.run_path(str(bindings))
    kernels, particles = module["Kernels"](dev), dev.zeros(3, module["Particle"])
    kernels.move[3](particles, dt=0.5, lambda_=2, wind=(0, 1))
    np.testing.assert_array_equal(particles.numpy()["x"], 41)
    assert kernels.move is kernels.program.move and kernels.TILE == 4
    assert 'A quote """ and a backslash \\N stay text.' in module["MoveLaunch"].__call__.__doc__


def test_mypy_catches_wrong_arguments(bindings, python, tmp_path):
    pytest.importorskip("mypy")
    mistakes = [
        "k.move[3](particles, 0.5, 2.5, (0, 1))",
        "k.move[3](np.zeros(3), 0.5, 2, (0, 1))",
        "k.move[3](particles, 0.5, 2)",
        "k.move(particles, 0.5, 2, (0, 1))",
        "k.mvoe[3]()",
    ]
    (tmp_path / "use.py").write_text(USE + "\n".join(mistakes))
    report = python("-m", "mypy", "--strict", "use.py", check=False, timeout=280).stdout
    flagged = [line.split(":")[:2] for line in report.splitlines() if ": error:" in line]
    first = USE.count("\n") + 1
    assert flagged == [["use.py", str(first + index)] for index in range(len(mistakes))], report


def test_check_fails_only_when_out_of_date(bindings, command, tmp_path):
    bindings.write_bytes(bindings.read_bytes().replace(b"\n", b"\r\n"))
    command("bindings", *ARGUMENTS, "--check")
    (tmp_path / ARGUMENTS[0]).write_text(SOURCE.replace("float dt", "int dt"))
    assert "out of date" in command("bindings", *ARGUMENTS, "--check", check=False).stderr


def test_a_file_of_the_users_is_not_overwritten(bindings, command):
    bindings.write_text("print('mine')\n")
    assert "not written by this command" in command("bindings", *ARGUMENTS, check=False).stderr
    assert bindings.read_text() == "print('mine')\n"


def test_a_callers_options_outrank_the_generated_ones_and_drop_none(dev, bindings, tmp_path):
    module = runpy.run_path(str(bindings))
    options = {"options": "-DSCALE=20", "include_dirs": [tmp_path], "sizes": {"OTHER": 1}}
    kernels, particles = module["Kernels"](dev, **options), dev.zeros(1, module["Particle"])
    kernels.move[1](particles, dt=0.5, lambda_=2, wind=(0, 1))
    assert particles[0]["x"] == 81
