"""With default settings, every launch gives the bits that it gives with tuning off."""

import json
from pathlib import Path

import numpy as np
import pytest

import focl
from focl import background
from focl.compiler import pipeline
from focl.tuning import workload
from focl.tuning.store import TuningCache

N = 4099
FRAME = """kernel void k(global const float *a, global float *o, int m, float u) {
    int i = get_global_id(0); float x = a[i], s = x; %s o[i] = s; }"""


@pytest.fixture(autouse=True)
def variants_win(tmp_path, monkeypatch):
    def seconds_of(timing, plan):
        return 1e-3 / (1 + ("items" in plan.command.variant))

    monkeypatch.setattr(workload, "seconds_of", seconds_of)
    focl.configure(tune=True, cache_dir=tmp_path / "cache")
    yield
    focl.configure(tune=None, cache_dir=None)


def result(dev, kernel, a, u=0.9371):
    kernel[N](a, o := dev.zeros(N, "float32"), 7, u)
    return o.numpy().view("u4")


def tuned_on_ones(dev, body, **options):
    kernel = dev.compile(FRAME % body, **options).k
    return kernel, kernel[N].tune(dev.full(N, 1, "float32"), dev.zeros(N, "float32"), 7, 1.0)


def test_random_kernels(python):
    result = python(Path(__file__).with_name("campaign.py"), "--count", 4, "--searches", 0)
    assert "'differences': 0, 'kernels': 4" in result.stdout


@pytest.mark.parametrize(
    "body",
    [
        "if (x < 0) s /= m;",
        "for (int j = 0; j < m; j++) { float w = j * 0.1f; s = x < 0 ? s + w : s; }",
        "float w = u * u; if (x < 0) s += w;",
        "if (x < 0) s += exp(0.3f * m) * x + rsqrt(-x);",
    ],
)
def test_a_branch_that_tuning_never_took(dev, body):
    kernel, _ = tuned_on_ones(dev, body)
    focl.configure(tune=False)
    plain = dev.compile(FRAME % body).k
    a = dev.array(np.random.default_rng(0).normal(size=N), "float32")
    assert (result(dev, kernel, a) == result(dev, plain, a)).all()


def test_a_variant_that_differs_only_on_an_untaken_branch_is_found_out(dev, monkeypatch):
    def corrupted(kernel):
        text = print_kernel(kernel)
        return text if "focl_state" in text else text.replace("exp(", "1.0000001f * exp(")

    print_kernel = pipeline.print_kernel
    monkeypatch.setattr(pipeline, "print_kernel", corrupted)
    assert "items" not in tuned_on_ones(dev, "if (x < 0) s = exp(x);")[1].variant


def test_rounding_that_no_data_reaches_leaves_the_kernel_alone(dev):
    _, tuning = tuned_on_ones(dev, "if (m < 0) s = exp(x);")
    assert "items" not in tuning.variant
    assert "no data was found" in tuning.reason


def test_relaxed_maths_leaves_the_kernel_alone(dev):
    _, tuning = tuned_on_ones(dev, "s /= u;", options="-cl-fast-relaxed-math")
    assert "-cl-fast-relaxed-math" in tuning.reason


def test_a_rehearsal_spares_the_users_arrays_even_if_the_analysis_were_wrong(dev):
    kernel = dev.compile(FRAME % "((global float *)a)[i] += 1;").k
    kernel.compiled.accesses[0] = (0, False)
    kernel[N].tune(a := dev.zeros(N, "float32"), dev.zeros(N, "float32"), 7, 1.0)
    assert not a.numpy().any()


@pytest.mark.parametrize("stored_key", ["", "another focl"])
def test_a_foreign_winner_is_compared_before_it_runs(dev, monkeypatch, stored_key):
    assert "items" in tuned_on_ones(dev, "s += 1;")[1].variant
    background.writes.run_all()
    (path,) = TuningCache(focl.configure().cache_dir).folder.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"build_key": stored_key}))
    for program in path.parent.with_name("programs").iterdir():
        program.unlink()
    print_kernel = pipeline.print_kernel
    monkeypatch.setattr(pipeline, "print_kernel", lambda k: print_kernel(k).replace("+= 1", "+= 2"))
    outcome = result(dev, dev.compile(FRAME % "s += 1;").k, dev.zeros(N, "float32"))
    assert (outcome.view("f4") == 1).all()


QUALIFIERS = {
    "a spelled-out id": "get_group_id(0) * get_local_size(0) + get_local_id(0)",
    "an assertion": "get_global_id(0); assert(x[i] >= 0)",
}


@pytest.mark.parametrize("case", [*QUALIFIERS, "an odd view", "a PyOpenCL buffer"])
def test_what_is_tuned_like_any_other_kernel(dev, case):
    id = QUALIFIERS.get(case, "get_global_id(0)")
    text = f"kernel void k(global const int *x, global int *y) {{ int i = {id}; y[i] += x[i]; }}"
    kernel, odd = dev.compile(text).k, int("odd" in case)
    x, y = dev.array(np.arange(-odd, N, dtype="int32"))[odd:], dev.zeros(N + odd, "int32")[odd:]
    given = x.cl.data if "PyOpenCL" in case else x
    assert "items" in kernel[N].tune(given, y).variant
    with dev.profile() as profile:
        kernel[N](given, y)
    assert "items" in profile.kernels["k"].command.variant
    assert (y.numpy() == np.arange(N)).all()
