"""Published programs.

The kernels of 24 programs from PolyBench/GPU, Rodinia, Parboil and SHOC run unchanged, through focl
and through careful PyOpenCL with the suite's own work-groups. They are read from the folder that
FOCL_BENCHMARK_SUITES names. The inputs are synthetic. A pass is a program's launches and one wait,
and the arrays that it changes are restored outside the clock. focl starts with an empty cache and
repeats the pass for four seconds, and on a CPU for ten more. Then the two take turns, which gives
the tuned speed-up, and their results must have the same bits. Nothing calls `tune`. With tuning
off, focl is given the suite's work-groups too.
"""

import os
import statistics
import time
from pathlib import Path

import numpy as np

import focl
from benchmarks.harness import (
    TUNING_OFF,
    AtLeast,
    Peer,
    Row,
    leave_nothing_running,
    pairs_of,
    selected,
    summaries,
)
from benchmarks.published.catalogue import PROGRAMS
from benchmarks.published.sides import WithFocl, WithPyOpenCL

_FOLDER = "FOCL_BENCHMARK_SUITES"
_LONGER_ON_A_CPU = 10
_FIRST_SECONDS, _FIRST_PASSES = "first four seconds", "first five passes"


def rows(dev):
    if _FOLDER not in os.environ:
        print(f"Set {_FOLDER} to a folder with the four suites. docs/benchmarks.md lists them.")
        return
    measured = []
    for name in selected(PROGRAMS):
        if path := PROGRAMS[name].source_in(Path(os.environ[_FOLDER]).resolve()):
            measured.append(_row(dev, name, path))
            yield measured[-1]
            leave_nothing_running()
            dev.memory.trim()
        else:
            yield Row(name, note="its kernels are not in the folder")
    yield from summaries(
        measured,
        mean=AtLeast(gpu=2.5, cpu=1.3),
        worst=AtLeast(gpu=0.97, cpu=0.9),
        means={_FIRST_SECONDS: AtLeast(gpu=1.8, cpu=1)},
        worsts={_FIRST_PASSES: AtLeast(gpu=0.9, cpu=0.9)},
    )


def _row(dev, name, path):
    script = PROGRAMS[name].script(dev)
    theirs = WithPyOpenCL(Peer(dev), script, path)
    theirs.run()
    results = {number: theirs.result(number) for number in range(len(script.arrays))}
    changed = [number for number, each in results.items() if _differ(each, script.arrays[number])]
    theirs.keep_originals(changed)

    ours = WithFocl(dev, script, path, changed, with_groups=script.keeps_groups)
    passes, deadline = [ours.timed_pass()], time.perf_counter() + 4
    while len(passes) < 5 or time.perf_counter() < deadline:
        passes.append(ours.timed_pass())
    while dev.type == "cpu" and time.perf_counter() < deadline + _LONGER_ON_A_CPU:
        ours.timed_pass()
    tuned = pairs_of(ours.timed_pass, theirs.timed_pass, seconds=0.3)
    if any(_differ(ours.result(number), each) for number, each in results.items()):
        raise AssertionError(f"{name} has other results with focl")

    focl.configure(tune=False)
    as_written = WithFocl(dev, script, path, changed, with_groups=True)
    focl.configure(tune=True)
    untuned = pairs_of(as_written.timed_pass, theirs.timed_pass)
    usual = statistics.median(tuned.b)
    more = {
        _FIRST_SECONDS: usual / statistics.mean(passes[1:]),
        _FIRST_PASSES: usual / statistics.median(passes[:5]),
        TUNING_OFF: untuned.ratio,
    }
    note = f"{len(script.launches):,} launches"
    return Row.compared(name, tuned, peer="PyOpenCL", more=more, note=note)


def _differ(one, other):
    return not np.array_equal(one.reshape(-1).view("uint8"), other.reshape(-1).view("uint8"))
