"""Tilings and candidates."""

import random

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.ndrange import Target, body_and_tails, divides, fits
from focl.tuning.candidates import Candidates, Levers
from focl.tuning.setting import Setting
from focl.tuning.tiling import is_cliff

GPU = Target("gpu", "NVIDIA", 132, 1024, (1024, 1024, 64), 49152)
CPU = Target("cpu", "AMD", 8, 4096, (4096, 4096, 4096), 1 << 20)
SMALL = Target("gpu", "ARM", 2, 64, (64, 64, 1), 16384)

quick = settings(max_examples=100, derandomize=True, deadline=None)
axes = st.tuples(st.integers(0, 5), st.integers(1, 20), st.integers(1, 9))


@quick
@given(st.lists(axes, min_size=1, max_size=3), st.sampled_from([GPU, CPU]))
def test_a_body_and_its_tails_run_each_item_once(launch, target):
    offset, size, local = zip(*launch, strict=True)
    runs = np.zeros([30] * len(size), int)
    for box in body_and_tails(offset, size, local, target):
        assert box.local is None or divides(box.local, box.size)
        runs[tuple(map(slice, box.offset, np.add(box.offset, box.size)))] += 1
    assert (runs[tuple(map(slice, offset, np.add(offset, size)))] == 1).all()
    assert runs.sum() == np.prod(size)


@pytest.mark.parametrize(
    ("size", "expected"),
    [((1_000_003,), True), ((1_000_000,), False), ((1009,), False), ((1009, 1013), True)],
)
def test_large_sizes_without_divisors_are_cliffs(size, expected):
    assert is_cliff(size, GPU) == expected


@quick
@given(
    size=st.lists(st.integers(1, 5000), min_size=1, max_size=3).map(tuple),
    target=st.sampled_from([GPU, CPU, SMALL]),
    levers=st.builds(Levers, *[st.booleans()] * 6, st.frozensets(st.integers(0, 2))),
    seed=st.integers(0, 100),
)
def test_every_reachable_setting_is_allowed_and_can_be_stored(size, target, levers, seed):
    best, rng = Setting(), random.Random(seed)
    for _ in range(8):
        reachable = [setting for run in Candidates(size, target, levers)(best) for setting in run]
        best = rng.choice(reachable or [best])
        assert msgspec.json.decode(msgspec.json.encode(best), type=Setting) == best
        assert levers.registers or not (best.variant and best.variant.roomy)
        assert levers.rewrite or not best.variant
        assert (best.variant and best.variant.looped) or fits(best.local or (), target)


def test_a_setting_stored_before_a_lever_existed_opens():
    variant = {
        "items": [4], "interleaved": True, "swapped": False, "looped": False, "unrolled": False,
        "window": 0,
    }  # fmt: skip
    record = {"local": [128], "variant": variant, "resident": 1, "sizes": []}
    assert (
        str(msgspec.convert(record, Setting)) == "groups of 128, 4 items side by side, 1 resident"
    )
