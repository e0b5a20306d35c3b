"""The cost of profiling.

A sample of launches is 1,000 launches of a tiny kernel, and reading their times. By hand, PyOpenCL
keeps the events of a profiling queue and reads the start and end of each; focl reads all four
timestamps and keeps its statistics and timeline. Sampling times one launch in 100. The client is
silx, which filters and measures a stack of frames; its time is that of the whole process. Memory
is the growth of the resident set, over a shorter run on a GPU. The trace holds the timeline of that
run several times over.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyopencl as cl

from benchmarks.harness import AtLeast, AtMost, Peer, Row, race_samplers, seconds_of
from benchmarks.launches import SOURCE, TYPES, N
from focl.profiling.report import Report
from focl.units import MiB

CALLS = 1000
BY_HAND = "PyOpenCL, events read by hand"

CLIENT = """
import numpy as np
from silx.opencl.medfilt import MedianFilter2D
from silx.opencl.statistics import Statistics

frames, side = {frames}, {side}
stack = np.random.default_rng(0).poisson(100, (4, side, side)).astype("float32")
median = MedianFilter2D((side, side), (5, 5))
statistics = Statistics(template=stack[0], ctx=median.ctx)
print(sum(statistics(median(stack[frame % 4])).mean for frame in range(frames)))
"""


def rows(dev):
    saxpy = dev.compile(SOURCE).saxpy
    x, y = dev.zeros(N, "float32"), dev.zeros(N, "float32")

    def launch():
        for _ in range(CALLS):
            saxpy[N](N, 2.0, x, y)
        dev.sync()
        dev.context.timings.collect()

    yield from _long_run(dev, launch)  # First, before other profiles leave memory to reuse.
    yield from _launches(dev, launch)
    yield from _whole_programs(dev)


def _launches(dev, launch):
    def profiled(prof):
        with prof:
            return seconds_of(launch)

    timed, sampled = partial(profiled, dev.profile()), partial(profiled, dev.profile(sample=0.01))
    unprofiled, by_hand = partial(seconds_of, launch), partial(seconds_of, _by_hand(dev))
    for sampler in (timed, sampled, unprofiled, by_hand) * 5:
        sampler()
    race = partial(race_samplers, budget=2)
    what = f"{CALLS:,} launches"
    yield race(f"{what}, all timed", timed, by_hand, peer=BY_HAND, target=AtLeast(gpu=1 / 1.15))
    yield race(f"{what}, sampled", sampled, by_hand, peer=BY_HAND, target=AtLeast(gpu=1.8))
    yield race(
        f"{what}, sampled", sampled, unprofiled, peer="no profile", target=AtLeast(gpu=1 / 1.1)
    )


def _by_hand(dev):
    peer = Peer(dev, profiling=True)
    saxpy = peer.kernel(peer.build(SOURCE), "saxpy", TYPES)
    x, y = (peer.upload(np.zeros(N, "float32")) for _ in range(2))
    queue, size, start, end = peer.queue, (N,), cl.profiling_info.START, cl.profiling_info.END

    def launch():
        events = [saxpy(queue, size, size, N, 2.0, x, y) for _ in range(CALLS)]
        queue.finish()
        return [event.get_profiling_info(end) - event.get_profiling_info(start) for event in events]

    return launch


def _long_run(dev, launch):
    launches = 5_000_000 if dev.type == "cpu" else 1_000_000
    process = psutil.Process()
    launch()
    before = process.memory_info().rss
    with dev.profile() as prof:
        for _ in range(launches // CALLS):
            launch()
    assert prof.kernels["saxpy"].count == prof.kernels["saxpy"].timed == launches
    yield Row(
        f"host memory for {launches:,} profiled launches",
        process.memory_info().rss - before,
        "B",
        target=AtMost(gpu=100 * MiB, cpu=100 * MiB),
        note="count exact",
    )
    merged = Report([*prof.processes] * (1_000_000 // len(prof.commands)))
    with tempfile.TemporaryDirectory() as folder:
        seconds = seconds_of(merged.save, Path(folder, "trace.json"))
    yield Row("saving a trace of 1,000,000 commands", seconds, target=AtMost(gpu=5))


def _whole_programs(dev):
    platform = dev.cl.platform
    place = f"{cl.get_platforms().index(platform)}:{platform.get_devices().index(dev.cl)}"
    variables = os.environ | {"PYOPENCL_CTX": place}
    run = partial(subprocess.run, env=variables, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")

        def race(what, text, *, warm_up, **row):
            alone = partial(seconds_of, run, [sys.executable, script])
            watched = partial(seconds_of, run, [sys.executable, "-m", "focl", "profile", script])
            try:
                run([sys.executable, "-c", warm_up])  # Fills the compiler's cache.
            except subprocess.CalledProcessError as error:
                return Row(what, note=f"not run: {error.stderr.decode().splitlines()[-1]}")
            script.write_text(text, "utf-8")
            return race_samplers(what, watched, alone, peer="the script alone", **row)

        bare = "import pyopencl"
        yield race("`focl profile` on a script that only imports", bare, warm_up=bare, budget=2)
        frames, side = (90, 256) if dev.type == "cpu" else (300, 2048)
        job, short = (CLIENT.format(frames=count, side=side) for count in (frames, 1))
        target = AtLeast(gpu=1 / 1.05)
        yield race("`focl profile` on silx", job, warm_up=short, budget=15, target=target)
