"""How often `focl.compare` is wrong.

Each call launches a kernel whose loop length is drawn afresh, with 10% noise on top of the
machine's own, and waits for it. For a planted difference, b's loop is lengthened by 1% of the whole
call's time. `tests/bench/test_comparison.py` makes the same checks under simulated drift, steps
and outliers.
"""

import random
from functools import partial

import numpy as np

import focl
from benchmarks.harness import AtLeast, AtMost, Row

SOURCE = """
kernel void spin(int turns, global float *x) {
    float value = x[0];
    for (int i = 0; i < turns; i++) value = value * 0.5f + 1;
    x[0] = value;
}"""
TURNS = 20_000


def rows(dev):
    spin, x = dev.compile(SOURCE).spin[1], dev.zeros(1, "float32")

    def launch(turns):
        spin(round(turns * random.lognormvariate(0, 0.1)), x, local=1)

    a = partial(launch, TURNS)
    alarms = [focl.compare(a, a, budget=0.02, calls=1).significant for _ in range(100)]
    yield Row(
        "false alarms when a is b", np.mean(alarms), "%", target=AtMost(0.05, 0.05), note="100 runs"
    )

    doubling = focl.compare(a, partial(launch, 2 * TURNS), precision=0.01, calls=1).ratio - 1
    b = partial(launch, TURNS * (1 + 0.01 / doubling))
    found = [focl.compare(a, b, calls=1).interval[0] > 1 for _ in range(10)]
    yield Row("a planted 1% found", np.mean(found), "%", target=AtLeast(0.9, 0.9), note="10 runs")
