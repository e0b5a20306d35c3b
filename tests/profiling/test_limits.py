"""The work of real launches, and how it stands to the device's peaks."""

import json

import numpy as np
import pytest

import focl
from focl.profiling.limits import Limit
from focl.profiling.records import Command, Peaks, Work
from focl.profiling.stats import Stats
from focl.runtime import peaks

SOURCE = """
kernel void saxpy(int n, float a, global const float *x, global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}
kernel void gather(global const int *ids, global const float *x, global float *y) {
    y[get_global_id(0)] = x[ids[get_global_id(0)]];
}"""


@pytest.mark.parametrize("sample", [1, 0.1])
def test_traffic_follows_the_arguments(dev, sample):
    prog, x, y = dev.compile(SOURCE), dev.zeros(1024), dev.zeros(1024)
    with dev.profile(sample=sample) as prof:
        for n in [1000] * 100 + [10, 20] * (sample == 1):
            prog.saxpy[1024](n, 2, x, y)
        prog.gather[1024](dev.zeros(1024, "int32"), x, y)
    saxpy, gather = prof.kernels["saxpy"], prof.kernels["gather"]
    items = 100_000 + 30 * (sample == 1)
    assert (saxpy.nbytes, saxpy.work.singles) == (12 * items, 2 * items)
    assert saxpy.rate == pytest.approx(saxpy.nbytes / saxpy.total)
    assert (gather.nbytes, gather.rate) == (None, None)
    assert "its traffic depends on the data" in str(prof)


def test_an_array_that_is_passed_twice_is_read_once(dev):
    x = dev.zeros(1000)
    with dev.profile() as prof:
        (x * x).cumsum()
    assert prof.kernels["multiply_float32"].nbytes == prof.kernels["cumsum_float32"].nbytes == 8000


def test_pyopencls_own_kernels_are_counted(command, write_script):
    script = write_script("""
import numpy as np, pyopencl as cl, pyopencl.array, focl
queue = cl.CommandQueue(context := cl.Context([focl.device().cl]))
x = cl.array.to_device(queue, np.ones(100_003, "float32"))
x[:50_000] * x[50_000:100_000]
""")
    for more in ([], ["--accelerate"]):
        report = command("profile", "--json", *more, script).stderr
        [row] = json.loads(report[report.index("{\n") :])["Distance from the limit"]
        assert (row["Least bytes"], row["Operations"]) == (600_000, 50_000)


def test_peaks_are_measured_once_and_outside_the_profile(dev, tmp_path, monkeypatch):
    measured, measure = [], peaks._measured
    monkeypatch.setattr(peaks, "_measured", lambda *given: measured.append(1) or measure(*given))
    monkeypatch.setenv("FOCL_CACHE_DIR", str(tmp_path))
    x = dev.zeros(10)
    for _ in range(2):
        with dev.profile() as prof:
            x += 1
            str(prof)
        str(prof)
    [capture] = prof.processes[0].captures
    assert measured == [1] and list(prof.kernels) == ["add_float32"]
    assert capture.peaks.memory > 1e8 and capture.peaks.singles > 1e8


@pytest.mark.parametrize(
    ("nbytes", "singles", "items", "seconds", "bound", "share"),
    [
        (8e8, 1e6, 10**6, 1e-3, "memory", 0.8),
        (1e6, 3e9, 10**6, 1e-3, "arithmetic", 0.3),
        (1e3, 1e3, 10**6, 5e-6, "launching", 0.0002),
        (1e6, 1e6, 100, 1e-3, "too few items", 0.001),
        (None, 9e9, 10**6, 1e-3, "arithmetic", 0.9),
        (None, 1e9, 10**6, 1e-3, None, None),
    ],
)
def test_what_bounds_a_kernel(nbytes, singles, items, seconds, bound, share):
    stats = Stats(Command("kernel", "k", size=(items,)), count=1, timed=1, total=seconds)
    limit = Limit(stats, Work(nbytes, singles, 0), Peaks(1e12, 1e13, 5e12, 0, 10_000))
    assert (limit.bound, limit.share) == (bound, share and pytest.approx(share))


def test_work_done_through_cl_is_not_idle_time(dev):
    device = focl.Device(dev.info)
    x = device.array(np.ones(1 << 20, "float32"))
    for _ in range(2):  # The queue is given away inside the first profile, and before the second.
        with device.profile() as prof:
            x.cl *= 2
        [stats], [capture] = prof.kernels.values(), prof.processes[0].captures
        assert stats.count == 1 and capture.busy >= 0.99 * stats.total > 0
    x.cl *= 2
    assert sum(each.count for each in prof.kernels.values()) == 1
