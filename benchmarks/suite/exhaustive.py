"""Every variant of a kernel in every shape: the yardstick for the tuner's own search."""

import itertools
import math
from functools import partial

from focl.errors import Error
from focl.runtime.launch import launcher
from focl.runtime.launch.bound import BoundLaunch
from focl.runtime.launch.tunable import TunableCall
from focl.tuning.budget import Budget
from focl.tuning.candidates import WINDOWS
from focl.tuning.first_plans import FirstPlans
from focl.tuning.search_spaces import Automatic
from focl.tuning.setting import Setting, Variant
from focl.tuning.variants import VariantCache

FINALISTS = 8


def best_of_all(kernel, size, args):
    """The fastest setting, a function that launches it, and how many settings were timed.

    Results are not compared, so the yardstick may use variants that the tuner has to refuse.
    """
    subject = kernel._subject
    bound = BoundLaunch.alone(kernel.compiled, (0,) * len(size), size, kernel._strategy)
    launch = TunableCall(subject, launcher.call_for(bound, args, None, {}))
    space = Automatic(subject, launch, FirstPlans(subject))
    known = space.observe(launch)
    variants = VariantCache(subject, space, launch.layout, known, Budget(subject.config.thresholds))
    settings = _on_cpu(len(size)) if subject.target.is_cpu else _on_gpu(len(size), space.levers)
    plans = {}
    for setting in [Setting(), *settings]:
        if space.allows(setting, known):
            variants.trust(setting)
            variants.build(setting)
            if plan := variants.plan(launch, setting):
                plans[setting] = plan
    seconds = partial(_seconds, launch, subject.timings)
    first = {setting: seconds(plan, runs=1) for setting, plan in plans.items()}
    finalists = sorted(first, key=first.get)[:FINALISTS]
    best = min(finalists, key=lambda setting: seconds(plans[setting], runs=10))
    return best, partial(launch.enqueue, plans[best]), len(plans)


def _powers(axes, least, most, step=2):
    extents = [step**power for power in range(17)]
    shapes = itertools.product(extents, repeat=axes)
    return [shape for shape in shapes if least <= math.prod(shape) <= most]


def _on_gpu(axes, levers):
    """Up to 8 items, or 2 in strides. The levers of a row's loop are tried with one axis only."""
    swaps = (False, True)[:axes]
    variants = {
        Variant(items, math.prod(items) > 1, swapped)
        for items, swapped in itertools.product(_powers(axes, 1, 8), swaps)
    }
    residents = [0]
    if axes == 1 and levers.loops:
        residents = [0, 1, 2, 4]
        variants |= {variant.but(unrolled=True) for variant in variants}
        windows = (0, *WINDOWS) if levers.rows else (0,)
        variants |= {Variant(items, window=w) for items in _powers(1, 1, 8) for w in windows}
        variants |= {each.but(strided=True) for each in variants if each.items[0] <= 2}
    if levers.registers and levers.loops:
        variants |= {variant.but(roomy=True) for variant in variants}
    groups = [shape for shape in _powers(axes, 32, 1024 // axes) if shape[0] >= 8]
    return itertools.starmap(Setting, itertools.product(groups, variants, residents))


def _on_cpu(axes):
    for count, swapped in itertools.product((1, 2, 4, 8, 16), (False, True)[:axes]):
        variant = Variant((count, *[1] * (axes - 1)), count > 1, swapped, looped=True)
        blocks = [shape for shape in _powers(axes, 64, 16384, step=4) if shape[0] >= 16]
        yield from (Setting(block, variant) for block in blocks)


def _seconds(launch, source, plan, runs):
    timings = []
    try:
        for _ in range(runs):
            launch.enqueue(plan, 0, timings.append)
    except Error:
        return math.inf
    launch.wait()
    source.deliver()
    return min(timing.end - timing.start for timing in timings)
