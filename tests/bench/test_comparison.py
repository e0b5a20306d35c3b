"""The statistics, on a simulated machine whose true ratio is known."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.bench.comparison import compare_samplers
from focl.bench.confidence import estimate
from focl.errors import ArgumentError


class Machine:
    """Runs millisecond jobs under noise, drift, sudden steps, outliers and a second-run bonus."""

    def __init__(self, seed, noise=0.1):
        self.random = random.Random(seed)
        self.noise = noise
        self.now = 0.0
        self.level = 1.0
        self.jobs = 0

    def run(self, cost):
        self.jobs += 1
        if self.random.random() < 0.002:
            self.level = self.random.uniform(0.7, 1.5)
        seconds = 1e-3 * cost * self.level * self.random.lognormvariate(0, self.noise)
        seconds *= 1 + 0.3 * math.sin(self.now)
        seconds *= 1.03 if self.jobs % 2 else 1
        if self.random.random() < 0.02:
            seconds *= self.random.uniform(2, 30)
        self.now += seconds
        return seconds

    def compare(self, ratio, *, precision=0.005, budget=math.inf):
        return compare_samplers(
            lambda: self.run(1),
            lambda: self.run(ratio),
            precision=precision,
            budget=budget,
            clock=lambda: self.now,
            coin=self.random.random,
        )


def test_false_alarms_stay_under_five_percent():
    alarms = [Machine(seed).compare(1, precision=0.03).significant for seed in range(200)]
    assert np.mean(alarms) <= 0.05


def test_stopping_at_the_first_alarm_stays_under_five_percent():
    def ever_alarmed(seed):
        samples = np.random.default_rng(seed).standard_t(2, 300)
        looks = (estimate(samples[:seen], 0.95) for seen in (7, 10, 15, 25, 50, 100, 200, 300))
        return any(look.low > 0 or look.high < 0 for look in looks)

    assert np.mean([ever_alarmed(seed) for seed in range(200)]) <= 0.05


def test_one_percent_under_ten_percent_noise_is_found_nine_times_in_ten():
    results = [Machine(seed).compare(1.01) for seed in range(20)]
    assert np.mean([result.interval[0] > 1 for result in results]) >= 0.9
    assert np.mean([result.interval[0] < 1.01 < result.interval[1] for result in results]) >= 0.95


def test_three_in_a_thousand_under_five_percent_noise_gets_its_sign():
    result = Machine(0, noise=0.05).compare(0.997, precision=0.0015)
    assert result.significant
    assert result.ratio == pytest.approx(0.997, abs=0.0015)


def test_a_clear_difference_needs_few_pairs():
    result = Machine(0, noise=0.01).compare(3, precision=0.2)
    assert result.a.size <= 16
    assert result.interval[0] < 3 < result.interval[1]
    assert str(result).startswith("b takes")


def test_a_spent_budget_says_what_would_be_needed():
    short = Machine(1).compare(1.001, precision=0.01, budget=1)
    assert short.elapsed == pytest.approx(1, abs=0.1)
    assert not short.significant
    assert short.resolution > 0.01
    assert "Cannot tell" in str(short)
    assert "Seeing 1.00% needs about" in str(short)
    full = Machine(1).compare(1.001, precision=0.01)
    assert 0.5 < full.elapsed / short.time_needed < 2


def test_too_few_pairs_give_no_interval():
    result = Machine(0).compare(5, budget=1e-9)
    assert result.interval == (0, math.inf)
    assert not result.significant
    assert "no interval" in str(result)


@pytest.mark.parametrize("limit", ["precision", "budget", "confidence"])
@pytest.mark.parametrize("value", [0, -1, math.nan])
def test_senseless_limits_are_refused(limit, value):
    limits = {"precision": 0.1, "budget": 1, limit: value}
    with pytest.raises(ArgumentError, match=limit):
        compare_samplers(lambda: 1, lambda: 1, **limits)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-5, 5), min_size=1, max_size=60))
def test_swapping_the_sides_mirrors_the_interval(values):
    ahead = estimate(np.array(values), 0.95)
    back = estimate(-np.array(values), 0.95)
    assert ahead.low <= ahead.high
    assert (ahead.low, ahead.high) == (-back.high, -back.low)
    assert min(values) - 1e-5 <= ahead.centre <= max(values) + 1e-5


def test_samples_without_noise_give_an_exact_answer():
    assert estimate(np.full(7, 0.25), 0.95) == pytest.approx((0.25, 0.25, 0.25))
