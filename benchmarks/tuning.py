"""Tuning.

The 21 kernels of `benchmarks/suite` are launched at sizes drawn afresh for each run, with an empty
cache. Each is raced against the same source under PyOpenCL, once in groups of 256 or 16×16 with
its guard, and once with the groups left to the driver. Their outputs must agree bit for bit.
Random sizes are tuned by launching alone, for at most 3 s on a GPU and 10 s on a CPU. Round sizes
(every size a power of two) are tuned by `tune`. On a CPU, where that would take too long, a third
of the kernels are tuned online and run at round sizes, and the others use `tune`.

The exhaustive search builds every variant of a kernel drawn from each family, and times it in every
group shape. Kernel Tuner sweeps the same shapes of one kernel as `tune` is given, and both start
from source that the driver has not seen. A whole run goes from `compile` to the last result, for
`triad` at a round size, which tuning cannot improve; exit would also wait for a build that is under
way.
"""

import itertools
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyopencl as cl

import focl
from benchmarks import suite
from benchmarks.harness import (
    AtLeast,
    Peer,
    Row,
    geometric_mean,
    leave_nothing_running,
    race,
    race_samplers,
    seconds_of,
)
from benchmarks.suite.exhaustive import best_of_all
from focl.bench.timing import compare

CAREFUL, DRIVER = "groups of 256 or 16×16", "the driver's groups"
CACHE = focl.configure().cache_dir
SHAPES = [
    shape for shape in itertools.product(2 ** np.arange(9), repeat=2) if 32 <= np.prod(shape) <= 256
]


def rows(dev):
    peer, seed = Peer(dev), random.randrange(2**32)
    on_cpu = dev.type == "cpu"
    scale = suite.CPU if on_cpu else suite.GPU
    audited = [random.choice(family) for family in suite.FAMILIES.values()]
    others = [case for case in suite.CASES if case not in audited]
    online = audited + random.sample(others, 4) if on_cpu else suite.CASES

    results, audits = [], []
    for case, problem in _drawn(suite.CASES, seed, scale, rounded=False):
        contest = Contest(dev, peer, case, problem)
        contest.tune(seconds=(10 if on_cpu else 3) * (case in online))
        results.append(contest.rows())
        yield from results[-1]
        if case in audited:
            audits.append(contest.against_exhaustive_search())
    yield from _summary(f"random sizes (seed {seed})", results, held=True)
    yield from audits
    target = AtLeast(gpu=1 / 1.05, cpu=1 / 1.1)
    yield geometric_mean("online against exhaustive: mean", audits, target=target)

    yield from _against_kernel_tuner(dev, suite.Draw(seed, scale))
    yield from _whole_runs(dev, seed, scale)

    results = []
    for case, problem in _drawn(online, seed, scale, rounded=True):
        contest = Contest(dev, peer, case, problem)
        contest.tune(seconds=0)
        results.append(contest.rows())
        yield from results[-1]
    yield from _summary("round sizes", results, held=False)


def _drawn(cases, seed, scale, rounded):
    def draw(case):
        return case, case.problem(suite.Draw(seed + suite.CASES.index(case), scale, rounded))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(draw, cases))


def _summary(what, results, held):
    careful, driver = zip(*results, strict=True)
    targets = [AtLeast(gpu=2, cpu=1.3), AtLeast(gpu=4, cpu=1.2), AtLeast(1 / 1.03, 1 / 1.1)]
    targets = targets if held else [None] * 3
    yield geometric_mean(f"{what}: geometric mean", careful, peer=CAREFUL, target=targets[0])
    yield geometric_mean(f"{what}: geometric mean", driver, peer=DRIVER, target=targets[1])
    worst = min(careful + driver, key=lambda row: row.speedup)
    figures = {"speedup": worst.speedup, "interval": worst.interval, "target": targets[2]}
    yield Row(f"{what}: worst kernel", peer="the better of the two", note=worst.what, **figures)


class Contest:
    """One kernel of the suite on one problem, in focl and in PyOpenCL."""

    def __init__(self, dev, peer, case, problem):
        self.dev, self.peer, self.case = dev, peer, case
        self.size, self.host = problem
        self.kernel = _fresh_kernel(dev, case)
        self.args = _on_device(dev, self.host)
        self.launch = partial(self.kernel[self.size], *self.args)
        self.theirs = cl.Kernel(peer.build(case.source), case.name)
        self.buffers = [peer.upload(arg) if arg.ndim else arg for arg in self.host]
        self.theirs.set_args(*self.buffers)

    def tune(self, seconds):
        """Launch until the tuner settles or the time is up. With no time, search on request."""
        if not seconds:
            self.kernel[self.size].tune(*self.args)
        end = time.perf_counter() + seconds
        while time.perf_counter() < end and not self._settled():
            for _ in range(16):
                self.launch()
        self.dev.sync()
        self.how = "online" if seconds else "tune"

    def rows(self):
        self._check()
        what = f"{self.case.name} {'×'.join(map(str, self.size))}"
        note = f"{self.how}: {self.kernel.tunings[0].variant}"
        timing = {"sync": self.peer.sync, "budget": 0.07}
        if self.dev.type == "cpu":  # Several calls to a sample hide how each side wakes up.
            timing |= {"budget": 0.6, "calls": 4}
        careful = race(
            what,
            self.launch,
            self.in_groups(*self.peer.grid(*self.size)),
            peer=CAREFUL,
            note=note,
            **timing,
        )
        return careful, race(
            what, self.launch, self.in_groups(self.size, None), peer=DRIVER, **timing
        )

    def in_groups(self, size, local):
        return partial(cl.enqueue_nd_range_kernel, self.peer.queue, self.theirs, size, local)

    def against_exhaustive_search(self):
        setting, best, count = best_of_all(self.kernel, self.size, self.args)
        return race(
            f"online against exhaustive: {self.case.name}",
            self.launch,
            best,
            sync=self.dev.sync,
            budget=0.4,
            peer=f"the best of {count} settings",
            note=str(setting),
        )

    def _settled(self):
        return any(each.history and each.history[-1].state == "run" for each in self.kernel.tunings)

    def _check(self):
        """One launch each, from the same data."""
        written = [place for place, writes in self.kernel.compiled.accesses if writes]
        for place in written:
            self.args[place].write(self.host[place])
        self.launch()
        self.in_groups(*self.peer.grid(*self.size))()
        for place in written:
            theirs = self.peer.download(self.buffers[place], np.empty_like(self.host[place]))
            if not np.array_equal(self.args[place].numpy().view("u1"), theirs.view("u1")):
                raise AssertionError(f"{self.case.name} gives other bits under focl")


def _fresh_kernel(dev, case, source=None):
    """With an empty store."""
    focl.configure(cache_dir=CACHE / uuid.uuid4().hex)
    return dev.compile(source or case.source)[case.name]


def _on_device(dev, host):
    return [dev.array(arg) if arg.ndim else arg.item() for arg in host]


def _case(name):
    return next(case for case in suite.CASES if case.name == name)


def _unseen(case):
    """A variant has only what its kernel needs, so the novelty goes into the kernel."""
    head, start, body = case.source.partition(f"void {case.name}(")
    return head + start + body.replace("{", f"{{ int unseen_{uuid.uuid4().hex};", 1)


def _against_kernel_tuner(dev, draw):
    try:
        import kernel_tuner
    except ImportError:
        yield Row("tune against Kernel Tuner", note="not measured: pip install kernel_tuner")
        return
    case = _case("transpose")
    problem = case.problem(draw)
    platform = dev.cl.platform
    widths, heights = (sorted({int(shape[axis]) for shape in SHAPES}) for axis in (0, 1))

    def padded(shape):
        return tuple(map(focl.round_up, problem.size, shape))

    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        case.name,
        _unseen(case),
        problem.size,
        problem.args,
        {"block_size_x": widths, "block_size_y": heights},
        restrictions=lambda p: 32 <= p["block_size_x"] * p["block_size_y"] <= 256,
        lang="OpenCL",
        platform=cl.get_platforms().index(platform),
        device=platform.get_devices().index(dev.cl),
        quiet=True,
    )
    their_seconds = time.perf_counter() - start
    best = min(results, key=lambda result: result["time"])
    their_shape = (best["block_size_x"], best["block_size_y"])

    start = time.perf_counter()
    kernel, args = _fresh_kernel(dev, case, _unseen(case)), _on_device(dev, problem.args)
    kernel.tune_over(local=SHAPES, size=lambda size, choice: padded(choice.local))
    tuning = kernel[problem.size].tune(*args)
    seconds = time.perf_counter() - start

    figures = {"peer_figure": their_seconds, "speedup": their_seconds / seconds}
    what = f"time to tune over {len(SHAPES)} shapes"
    yield Row(what, seconds, peer="Kernel Tuner", target=AtLeast(gpu=10, cpu=3), **figures)
    winners = compare(
        partial(kernel[problem.size], *args),
        partial(kernel[padded(their_shape)], *args, local=their_shape),
        budget=0.5,
    )
    yield Row.compared(
        "its winner",
        winners,
        peer="Kernel Tuner's winner",
        target=AtLeast(gpu=1 / 1.03, cpu=1 / 1.03),
        note=f"{tuning.variant} against {'x'.join(map(str, their_shape))}",
    )


def _whole_runs(dev, seed, scale):
    case = _case("triad")
    for launches, share, budget in [(10, 1, 1.5), (1000, 1, 3.5), (100_000, 1 / 4, 7)]:
        size, host = case.problem(suite.Draw(seed, scale * share, rounded=True))
        run = partial(_whole_run, dev, case, size, _on_device(dev, host), launches)
        yield race_samplers(
            f"a whole run of {launches:,} launches of {size[0]:,} items, cold",
            partial(run, tune=True),
            partial(run, tune=False),
            budget=budget * (2 if dev.type == "cpu" else 1),
            peer="FOCL_TUNE=0",
            target=AtLeast(gpu=1 / 1.05, cpu=1 / 1.1),
        )
    focl.configure(tune=None)


def _whole_run(dev, case, size, args, launches, tune):
    def run():
        launch = _fresh_kernel(dev, case, _unseen(case))[size]
        for _ in range(launches):
            launch(*args)
        dev.sync()

    leave_nothing_running()
    focl.configure(tune=tune)
    return seconds_of(run)
