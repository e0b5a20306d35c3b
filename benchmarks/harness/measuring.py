"""The careful PyOpenCL user whom focl is timed against, and the timing itself."""

import gc
import os
import threading
import time

import numpy as np
import pyopencl as cl

from benchmarks.harness.rows import FEWEST_PAIRS, Row
from focl import background
from focl.bench.comparison import Comparison, compare_samplers
from focl.bench.timing import compare

PATIENCE = "FOCL_BENCHMARK_PATIENCE"
"""The variable through which `--patience` scales every budget in a topic's process."""

ONLY = "FOCL_BENCHMARK_ONLY"
"""The variable through which `--only` names some of a topic's programs."""

_GROUPS = {1: (256,), 2: (16, 16), 3: (16, 4, 4)}


class Peer:
    """PyOpenCL at its best on focl's device: its own context, a plain queue, kernels reused."""

    def __init__(self, dev, *, profiling=False):
        self._dev = dev
        self.context = cl.Context([dev.cl])
        properties = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
        self.queue = cl.CommandQueue(self.context, properties=properties)

    def build(self, source, options=()):
        return cl.Program(self.context, source).build(list(options))

    def kernel(self, program, name, dtypes):
        """`dtypes` has a NumPy type for each scalar parameter, and None for each pointer."""
        kernel = cl.Kernel(program, name)
        kernel.set_scalar_arg_dtypes(dtypes)
        return kernel

    def empty(self, nbytes):
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)

    def upload(self, host):
        buffer = self.empty(host.nbytes)
        cl.enqueue_copy(self.queue, buffer, host)
        return buffer

    def download(self, buffer, out):
        cl.enqueue_copy(self.queue, out, buffer)
        return out

    @staticmethod
    def grid(*size):
        """The global and local size for groups of 256 items, for a kernel that has a guard."""
        local = _GROUPS[len(size)]
        return tuple(-(-n // group) * group for n, group in zip(size, local, strict=True)), local

    def sync(self):
        """Wait for both sides, so that each pays the same for waiting."""
        self._dev.sync()
        self.queue.finish()


def race(what, ours, theirs, *, sync, budget=1.0, precision=0.01, calls=None, **row):
    """Time two callables with `focl.compare`. Other keywords go to `Row.compared`."""
    comparison = compare(
        ours, theirs, sync=sync, budget=_patient(budget), precision=precision, calls=calls
    )
    return Row.compared(what, comparison, **{"peer": "PyOpenCL", **row})


def race_samplers(what, ours, theirs, *, budget, precision=0.01, **row):
    """The same for callables that time themselves and return seconds. There is no warm-up."""
    comparison = compare_samplers(ours, theirs, budget=_patient(budget), precision=precision)
    return Row.compared(what, comparison, **{"peer": "PyOpenCL", **row})


def pairs_of(ours, theirs, *, seconds=0.0):
    """Let two samplers take turns, for enough pairs to judge by, and for `seconds` at least."""
    samples, start = {ours: [], theirs: []}, time.perf_counter()
    while len(samples[ours]) < FEWEST_PAIRS or time.perf_counter() - start < _patient(seconds):
        for side in (theirs, ours) if len(samples[ours]) % 2 else (ours, theirs):
            samples[side].append(side())
    a, b = map(np.array, samples.values())
    return Comparison.of_pairs(a, b, confidence=0.95, precision=0, elapsed=0)


def selected(names):
    words = os.environ.get(ONLY, "").split() or [""]
    return [name for name in names if any(word in name for word in words)]


def seconds_of(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def leave_nothing_running():
    """End a run as exit would, so that what it left to do slows neither side down."""
    for thread in threading.enumerate():
        if thread.name == "focl-tuner":
            thread.join()
    background.writes.run_all()
    gc.collect()


def _patient(budget):
    return budget * float(os.environ.get(PATIENCE, 1))
