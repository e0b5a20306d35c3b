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

import psutil
import pyopencl as cl

from benchmarks.__main__ import CACHES
from benchmarks.harness import AtLeast, AtMost, Row, pairs_of, seconds_of, selected, summaries
from benchmarks.jobs import JOBS
from focl.units import MiB

PLAIN, ACCELERATED = [sys.executable], [sys.executable, "-m", "focl", "run"]
SHORT_RUNS = ("tutorials.addition", "tutorials.heat", "arrays.formula")
PEER = "`python`"


def rows(dev):
    place = (
        f"{cl.get_platforms().index(dev.cl.platform)}:{dev.cl.platform.get_devices().index(dev.cl)}"
    )
    os.environ["PYOPENCL_CTX"] = place
    measured = []
    for name in selected(JOBS):
        try:
            measured.append(_job(name))
            yield measured[-1]
        except _JobError as error:
            yield Row(JOBS[name], note=str(error))
    yield from summaries(measured, mean=AtLeast(gpu=2, cpu=1.2), worst=AtLeast(gpu=0.97, cpu=0.9))
    if selected(JOBS) == list(JOBS):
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
        digests = {ours: set(), plain: set()}

        def sample(process):
            seconds, digest = _repeat(process, 0.08)
            digests[process].add(digest)
            return seconds

        comparison = pairs_of(partial(sample, ours), partial(sample, plain))
    varies = len(digests[plain]) > 1
    if not varies and digests[ours] != digests[plain]:
        raise AssertionError(f"{name} has other results under focl run")
    note = "its results vary under `python` too" * varies
    return Row.compared(JOBS[name], comparison, peer=PEER, more={"first pass": first}, note=note)


def _short_run(name):
    def run(runner):
        with _started(runner, name, "3") as process:
            assert process.wait() == 0

    times = pairs_of(partial(seconds_of, run, ACCELERATED), partial(seconds_of, run, PLAIN))
    extra = statistics.median(times.a - times.b)
    note = f"{statistics.median(times.b):.2f} s under `python`"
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
