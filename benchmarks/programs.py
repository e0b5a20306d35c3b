"""Whole programs.

Each of the six `examples/` runs against its twin in `benchmarks/twins/`, and their results must
agree. A twin has the same kernels and steps; it reuses kernels and buffers, declares its scalar
types, and launches groups of 256 or 16×16.

For both sides the clock starts with the inputs in NumPy and the device open, in a process that has
run a program before. It covers building the program, allocating, uploading, the kernels,
downloading into a new array, and giving the device's memory back to the driver. What a process
pays only once is under Start-up. What focl's threads still build or store when the result is there
is waited for outside the clock. For a cold cache, each run gets source that neither the driver nor
focl has seen. For a warm one, the example has first been rerun for a while, as a user reruns a
script: at the large size for six seconds on a GPU and ten on a CPU, at the small one for one and
four. Each run compiles anew, and finds only what earlier ones left on disk. Nothing calls `tune`.
The image pipeline has a second twin, which is given its frames in pinned memory and leaves its
results there.
"""

import importlib
import itertools
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch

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

NEVER_MUCH_SLOWER = AtLeast(gpu=1 / 1.05, cpu=1 / 1.1)

# What the examples' `problem` functions take: small, large for a CPU, and large for a GPU.
SIZES = {
    "lattice_boltzmann": {
        "nx": (211, 601, 3001),
        "ny": (83, 251, 1499),
        "steps": (50, 100, 1500),
    },
    "nbody": {"n": (503, 2003, 50_021), "steps": (40, 50, 50)},
    "image_pipeline": {
        "count": (11, 23, 53),
        "width": (487, 981, 2463),
        "height": (195, 1043, 2527),
    },
    "conjugate_gradients": {"side": (17, 53, 131)},
    "kmeans": {
        "n": (20_011, 200_003, 4_000_037),
        "dims": (13, 23, 23),
        "k": (7, 19, 19),
        "rounds": (10, 30, 30),
    },
    "monte_carlo": {
        "volatilities": (3, 9, 9),
        "paths": (10_007, 20_011, 5_000_011),
        "days": (21, 252, 252),
    },
}


class Scale(NamedTuple):
    label: str
    column: int
    """Its place in the tuples of `SIZES`."""
    warm_up: float
    budget: float
    cold_budget: float


# A CPU's times vary more, and its builds take longer.
ON_CPU = Scale("small", 0, 4, 3, 10), Scale("large", 1, 10, 20, 25)
ON_GPU = Scale("small", 0, 1, 0.5, 0), Scale("large", 2, 6, 2, 0)


def rows(dev):
    peer = Peer(dev)
    _, large = scales = ON_CPU if dev.type == "cpu" else ON_GPU
    headline = []
    for name, scale in itertools.product(selected(SIZES), scales):
        contest = Contest.of(name, scale, dev, peer)
        contest.check()
        cold = contest.row(
            f"{scale.label}, cold", budget=scale.cold_budget, cache=contest.unseen_source
        )
        yield cold
        contest.warm_up(scale.warm_up)
        warm = contest.row(f"{scale.label}, warm", budget=scale.budget)
        contest.check()  # Tuning may have changed the kernels by now.
        if scale is large:
            warm = replace(warm, more={"first run": cold.speedup} | contest.other_speedups())
            headline.append(warm)
        yield warm
    yield from summaries(headline, mean=AtLeast(gpu=2, cpu=1.2))


@dataclass
class Contest:
    """One example and its twin, on one problem."""

    name: str
    size: dict
    example: ModuleType
    ours: Callable
    theirs: Callable
    make_pinned: Callable | None

    @classmethod
    def of(cls, name, scale, dev, peer):
        size = {parameter: values[scale.column] for parameter, values in SIZES[name].items()}
        example = importlib.import_module(f"examples.{name}")
        twin = importlib.import_module(f"benchmarks.twins.{name}")
        inputs = example.problem(**size)

        def ours():
            result = example.run(dev, *inputs)
            dev.memory.trim()
            return result

        make_pinned = partial(twin.pinned, peer, *inputs) if hasattr(twin, "pinned") else None
        return cls(name, size, example, ours, partial(twin.run, peer, *inputs), make_pinned)

    def check(self):
        ours, theirs = self.ours(), self.theirs()
        if not np.array_equal(ours, theirs):
            # A compiler may fuse multiplies and adds differently for another shape of group.
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())

    def warm_up(self, seconds):
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self.ours()
            leave_nothing_running()
        self.theirs()

    def row(self, label, *, budget, cache=nullcontext):
        return Row.compared(
            f"{self.name}: {label}",
            _compared(self.ours, self.theirs, budget, cache),
            peer="PyOpenCL",
            target=NEVER_MUCH_SLOWER,
            note=", ".join(f"{parameter}={value}" for parameter, value in self.size.items()),
        )

    def other_speedups(self):
        focl.configure(tune=False)
        speedups = {TUNING_OFF: _compared(self.ours, self.theirs).ratio}
        focl.configure(tune=True)
        if self.make_pinned:
            speedups["against pinned memory"] = _compared(self.ours, self.make_pinned()).ratio
        return speedups

    @contextmanager
    def unseen_source(self):
        # A comment would not do: some drivers look a program up after preprocessing it.
        novelty = f"kernel void unseen_{uuid.uuid4().hex}(int unused) {{}}\n"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.example.KERNELS.name)
            path.write_text(self.example.KERNELS.read_text("utf-8-sig") + novelty, "utf-8")
            with patch.object(self.example, "KERNELS", path):
                yield


def _compared(ours, theirs, seconds=0, cache=nullcontext):
    samplers = (partial(_seconds, each, cache) for each in (ours, theirs))
    return pairs_of(*samplers, seconds=seconds)


def _seconds(program, cache):
    leave_nothing_running()
    with cache():
        start = time.perf_counter()
        result = program()
        seconds = time.perf_counter() - start
    # Freeing a large result takes a while, and is no part of computing it.
    del result
    return seconds
