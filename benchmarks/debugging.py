"""Assertions and debug mode

Each checked kernel is timed against the same text without its checks, on the same device and in
the same work-groups, with a wait after every launch. A speed-up of 0.5 means twice as slow. An
assertion on a loaded value holds the later loads back until that one has arrived, since it may
guard them. Debug mode runs a kernel whose rounding is free twice, once on copies of its arrays.
Oclgrind runs the suite's plain kernels through PyOpenCL, with none of its optional checks, at
1/1024 of the GPU's sizes; focl runs the same sizes.
"""

import json
import os
import shutil
import subprocess
import sys

import numpy as np

import focl
from benchmarks.harness import AtLeast, AtMost, Peer, Row, geometric_mean, race, seconds_of
from benchmarks.suite import CASES, CPU, GPU, Draw

SIMULATED = 1 / 1024
SAXPY = """
kernel void saxpy(float a, global const float *x, global float *y, ulong n) {
    size_t i = get_global_id(0);
    assert(CONDITION);
    y[i] += a * x[i];
}"""


def rows(dev):
    yield from _assertions(dev)
    # Debug mode changes a device for good, so it gets an opening of its own.
    debugged = focl.Device(dev.info)
    yield from _debug_mode(dev, debugged)
    if dev.type == "cpu" and shutil.which("oclgrind"):
        yield from _against_oclgrind(debugged)


def _assertions(dev):
    count = 1 << (22 if dev.type == "cpu" else 26)
    x, y = dev.full(count, 1, "float32"), dev.zeros(count, "float32")
    plain = dev.compile(SAXPY, defines={"NDEBUG": 1}).saxpy
    sides = {"sync": dev.sync, "peer": "NDEBUG"}

    def launches(kernel, size, times):
        def run():
            for _ in range(times):
                kernel[size](1.0, x, y, count, local=256)
            dev.sync()

        return run

    plain[count](1.0, x, y, count)
    what = "reads of a failure record at a wait, in a program with no assertions"
    yield Row(what, len(dev.context.checks), "reads", target=AtMost(gpu=0, cpu=0))
    same = launches(plain, count, 20)
    for condition in ("x[i] >= 0", "i < n"):
        checked = dev.compile(SAXPY, defines={"CONDITION": condition}).saxpy
        what, ours = f"assert({condition}) in saxpy, 20 launches", launches(checked, count, 20)
        yield race(what, ours, same, target=AtLeast(gpu=1 / 1.05), **sides)
    for times, what in [(1000, "1,000 tiny launches"), (1, "one tiny launch and its wait")]:
        yield race(what, launches(checked, 256, times), launches(plain, 256, times), **sides)


def _debug_mode(dev, debugged):
    scale = CPU if dev.type == "cpu" else GPU
    found = []
    for case in CASES:
        problem = case.problem(Draw(seed=1, scale=scale))
        ours, plain = _launch(debugged, case, problem, True), _launch(dev, case, problem, False)
        what = f"debug mode: {case.name}"
        found.append(race(what, ours, plain, sync=dev.sync, budget=0.3, peer="no checks"))
        yield found[-1]
    yield geometric_mean("debug mode: geometric mean", found, target=AtLeast(gpu=0.5))


def _launch(dev, case, problem, debug):
    kernel = dev.compile(case.source, debug=debug)[case.name]
    args = [dev.array(each) if isinstance(each, np.ndarray) else each for each in problem.args]
    size, local = Peer.grid(*problem.size)

    def run():
        kernel[size](*args, local=local)
        dev.sync()

    return run


def _against_oclgrind(debugged):
    command = ["oclgrind", sys.executable, "-m", __name__]
    environment = os.environ | {"FOCL_DEVICE": "oclgrind"}
    simulated = json.loads(subprocess.check_output(command, env=environment))
    found = []
    for case in CASES:
        run = _launch(debugged, case, case.problem(Draw(seed=1, scale=SIMULATED)), True)
        ours = float(np.median([seconds_of(run) for _ in range(21)]))
        theirs = simulated[case.name]
        found.append(Row(f"debug mode: {case.name}", ours, "s", "Oclgrind", theirs, theirs / ours))
    yield min(found, key=lambda row: row.speedup)
    what = "debug mode against Oclgrind: geometric mean"
    yield geometric_mean(what, found, peer="Oclgrind", target=AtLeast(cpu=50))


def _simulate(case):
    """Seconds for one launch. This runs inside Oclgrind."""
    peer = Peer(focl.device())
    size, args = case.problem(Draw(seed=1, scale=SIMULATED))
    dtypes = [None if isinstance(each, np.ndarray) else each.dtype for each in args]
    kernel = peer.kernel(peer.build(case.source), case.name, dtypes)
    values = [peer.upload(each) if isinstance(each, np.ndarray) else each for each in args]
    return seconds_of(lambda: kernel(peer.queue, *peer.grid(*size), *values).wait())


if __name__ == "__main__":
    print(json.dumps({case.name: _simulate(case) for case in CASES}))
