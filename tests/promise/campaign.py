"""Tunes random kernels on bland data, then holds them to the untuned bits on other data.

Run as `python campaign.py --count 500`. A real search would keep only the fastest variant. Here
each one that the validator lets through is made the winner in turn, and some kernels get a real
search as well.
"""

import argparse
import atexit
import itertools
import math
import random
import sys
import tempfile
import time
from collections import Counter

import numpy as np
from random_kernels import GROUP, ROW, generate

import focl
from focl.api import whole_program
from focl.runtime.launch import geometry, launcher
from focl.runtime.launch.bound import BoundLaunch
from focl.runtime.launch.tunable import TunableCall
from focl.tuning.policy import Progress, Readiness
from focl.tuning.tiling import SizeClass

# Two sizes of one class for each number of axes. The second has no useful divisors.
SIZES = {1: [(6144,), (4099,)], 2: [(96, 64), (67, 71)]}
TURNS = 5


def bland(kernel, size, rng):
    count = math.prod(size) * ROW
    values = np.ones(count) if rng.random() < 0.5 else rng.random(count) + 0.5
    reals = values.astype(kernel.dtype)
    return [reals, reals, np.ones(count, "uint32")], (TURNS, 1.0, 1.0)


def wild(kernel, size, rng):
    count = math.prod(size) * ROW
    scales = 10.0 ** rng.choice([0, 0, 0, 0, 0, -3, 2, -20], (2, count))
    reals = (rng.normal(size=(2, count)) * scales).astype(kernel.dtype)
    arrays = [*reals, rng.integers(0, 2**32, count, dtype="uint32")]
    return arrays, (TURNS, *rng.normal(size=2).tolist())


def arguments(dev, size, data):
    arrays, numbers = data
    outputs = [dev.array(arrays[1]), dev.zeros(arrays[2].size, "uint32")]
    return [*map(dev.array, arrays), *outputs, *(*size, 1)[:2], *numbers]


def bits(dev, kernel, launchable, size, data):
    given = arguments(dev, size, data)
    launchable[size](*given, local=GROUP if kernel.has_barriers else None)
    reals, integers = given[3].numpy(), given[4].numpy()
    reals[np.isnan(reals)] = np.nan  # OpenCL leaves the sign and the payload of a NaN open.
    return np.concatenate([reals.view("uint32"), integers])


def winners(dev, tuned, size, data, rng, most):
    """Install random settings, as far as they pass the tuner's own comparison."""
    bound = BoundLaunch.alone(
        tuned.compiled, *geometry.launch_range("k", size, 64), tuned._strategy
    )
    launch = TunableCall(
        tuned._subject, launcher.call_for(bound, arguments(dev, size, data), None, {})
    )
    if tuned._tuner._reason(launch):
        return
    workload = tuned._tuner._workload(
        launch, (SizeClass.of(launch.offset, size), launch.layout, None)
    )
    variants = workload.variants_for(workload.space.observe(launch))
    for _ in range(most):
        setting = workload.space.plain
        for _ in range(rng.randint(1, 4)):
            setting = rng.choice(
                [*itertools.chain(*workload.space.directions(setting))] or [setting]
            )
        is_ready = variants.prepare_now(launch, setting) is Readiness.READY
        if is_ready:
            workload.install(variants, Progress(setting, 2.0, 1e-9, settled=True), 1)
        yield setting, is_ready


def check(dev, debugged, seed, settings, searches):
    """Counts what was run, and prints each difference."""
    kernel, rng, tally = generate(seed), np.random.default_rng(seed), Counter(kernels=1)
    sizes = SIZES[kernel.axes][: 2 - kernel.has_barriers]
    later = {size: wild(kernel, size, rng) for size in sizes}
    focl.configure(tune=False)
    plain = dev.compile(kernel.text, options=kernel.options).k
    expected = {size: bits(dev, kernel, plain, size, data) for size, data in later.items()}

    def compare(launchable, what, dev=dev):
        for size, data in later.items():
            if count := int((bits(dev, kernel, launchable, size, data) != expected[size]).sum()):
                tally["differences"] += 1
                print(f"seed {seed}: {what} changes {count} words at the size {size}", flush=True)

    focl.configure(tune=True)
    tuned, first = dev.compile(kernel.text, options=kernel.options).k, bland(kernel, sizes[0], rng)
    compare(tuned, "a first launch")
    for setting, is_ready in winners(dev, tuned, sizes[0], first, random.Random(seed), settings):
        kind = "variants" if setting.variant else "shapes"
        tally[f"{kind} {'run' if is_ready else 'refused'}"] += 1
        if is_ready:
            compare(tuned, setting)
    if searches and seed % searches == 0 and not kernel.has_barriers:
        tally["searches"] += 1
        compare(tuned, tuned[sizes[0]].tune(*arguments(dev, sizes[0], first)).variant)
    checked = debugged.compile(kernel.text, options=kernel.options, debug=True).k
    compare(checked, "debug mode", debugged)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10**9, help="the most kernels")
    parser.add_argument("--seconds", type=float, default=60, help="start no kernel after this")
    parser.add_argument("--settings", type=int, default=3, help="how many to try on each kernel")
    parser.add_argument("--searches", type=int, default=25, help="one kernel in so many gets one")
    options = parser.parse_args()
    dev, tally, deadline = focl.device(), Counter(differences=0), time.time() + options.seconds
    debugged = focl.Device(dev.info)  # Debug mode changes a device for good.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        focl.configure(cache_dir=cache)
        for seed in range(options.first, options.first + options.count):
            tally.update(check(dev, debugged, seed, options.settings, options.searches))
            if time.time() > deadline:
                break
    atexit.unregister(whole_program._running._report)
    print(f"{dev.name}: {dict(sorted(tally.items()))}")
    return bool(tally["differences"])


if __name__ == "__main__":
    sys.exit(main())
