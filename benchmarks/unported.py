"""Unchanged PyOpenCL programs under `focl run`.

Each job runs in two processes, one under `python` and one under `focl run`. Both start with empty
caches. The second repeats the job for 6 s and the first for 0.5 s, and then they take turns, for
seven pairs or more. A job's results must have the same bits in both. The first pass includes the
job's builds, and is timed once. The jobs are in `benchmarks/jobs`, and on a CPU they get smaller
inputs. A short run is a whole process that sets a job up and makes three passes.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import psutil
import pyopencl as cl

from benchmarks.__main__ import CACHES
from benchmarks.harness import AtLeast, AtMost, Row, geometric_mean, seconds_of
from benchmarks.jobs import JOBS
from focl.bench.comparison import Comparison
from focl.units import MiB

PLAIN, ACCELERATED = [sys.executable], [sys.executable, "-m", "focl", "run"]
SHORT_RUNS = ("tutorials.addition", "tutorials.heat", "arrays.formula")
PEER = "`python`"
_PAIRS = 7
_ONLY = "FOCL_BENCHMARK_JOBS"
"""A variable that limits the run to the jobs whose names contain one of its words."""


def rows(dev):
    place = (
        f"{cl.get_platforms().index(dev.cl.platform)}:{dev.cl.platform.get_devices().index(dev.cl)}"
    )
    os.environ["PYOPENCL_CTX"] = place
    words = os.environ.get(_ONLY, ".").split()
    passes, firsts = [], []
    for name in (name for name in JOBS if any(word in name for word in words)):
        try:
            row, first = _job(name)
        except _JobError as error:
            yield Row(JOBS[name], note=str(error))
            continue
        passes.append(row)
        firsts.append(first)
        yield row
    speedups = [row.speedup for row in passes]
    yield geometric_mean("geometric mean", passes, peer=PEER, target=AtLeast(gpu=2, cpu=1.2))
    yield Row("median", peer=PEER, speedup=statistics.median(speedups))
    yield Row("worst", peer=PEER, speedup=min(speedups), target=AtLeast(gpu=0.97, cpu=0.9))
    yield Row("first pass: geometric mean", peer=PEER, speedup=statistics.geometric_mean(firsts))
    if _ONLY not in os.environ:
        yield from map(_short_run, SHORT_RUNS)
        yield _growth()


class _JobError(Exception):
    pass


@contextlib.contextmanager
def _started(runner, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in (*CACHES, "XDG_CACHE_HOME")}
        with subprocess.Popen(
            [*runner, "-m", "benchmarks.jobs", *arguments],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | caches,
        ) as process:  # fmt: skip
            yield process


def _repeat(process, seconds):
    """The mean time of a pass, and a digest of its result."""
    with contextlib.suppress(BrokenPipeError):
        print(seconds, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline().split()):
        raise _JobError(f"it fails under {'`focl run`' if 'focl' in process.args else PEER}")
    return float(answer[0]), answer[1]


def _job(name):
    with _started(PLAIN, name) as plain, _started(ACCELERATED, name) as ours:
        first = _repeat(plain, 0)[0] / _repeat(ours, 0)[0]
        _repeat(plain, 0.5)
        _repeat(ours, 6)
        pairs = [(_repeat(ours, 0.08), _repeat(plain, 0.08)) for _ in range(_PAIRS)]
    (own, own_digests), (theirs, digests) = (
        zip(*side, strict=True) for side in zip(*pairs, strict=True)
    )
    samples = np.array(own), np.array(theirs)
    comparison = Comparison.of_pairs(*samples, confidence=0.95, precision=0, elapsed=0)
    note = f"first pass {first:.2f}×"
    if len(set(digests)) > 1:
        note += "; its results vary under `python` too"
    elif set(own_digests) != set(digests):
        raise AssertionError(f"{name} has other results under focl run")
    return Row.compared(JOBS[name], comparison, peer=PEER, note=note), first


def _short_run(name):
    def run(runner):
        with _started(runner, name, "3") as process:
            assert process.wait() == 0

    pairs = [
        [seconds_of(partial(run, each)) for each in (ACCELERATED, PLAIN)] for _ in range(_PAIRS)
    ]
    extra = statistics.median(ours - plain for ours, plain in pairs)
    note = f"{statistics.median(plain for _, plain in pairs):.2f} s under `python`"
    what = f"added to a short run with empty caches: {JOBS[name]}"
    return Row(what, extra, target=AtMost(gpu=0.15, cpu=0.15), note=note)


def _growth():
    with _started(ACCELERATED, "tutorials.everything") as process:
        sizes = []
        for passes in (20, 1000):
            for _ in range(passes):
                _repeat(process, 0)
            sizes.append(psutil.Process(process.pid).memory_info().rss)
    limit = AtMost(gpu=10 * MiB, cpu=10 * MiB)
    return Row("host memory gained over a million commands", sizes[1] - sizes[0], "B", target=limit)
