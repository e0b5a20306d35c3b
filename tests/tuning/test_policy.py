"""The adaptive policy, on a simulated device."""

import math
import random
from collections import deque
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.config.thresholds import Thresholds
from focl.tuning.budget import Budget
from focl.tuning.policy import Policy, Progress, Readiness, State
from focl.tuning.setting import Verdict

MS = 1e-3


def along_a_line(best):
    return [range(best + 1, 10), range(best - 1, -10, -1)]


def valley(setting, bottom=4):
    return MS * (1 + 0.2 * abs(setting - bottom))


class Simulation:
    """Settings are numbers. `cost(setting, launch)` is reported `delay` launches late."""

    def __init__(self, cost, delay=0, prepare=lambda setting: Readiness.READY, **limits):
        limits = Thresholds(**limits)
        self.policy = Policy(0, along_a_line, limits, Budget(limits))
        self.cost, self.delay, self.prepare = cost, delay, prepare
        self.used, self.timed, self.total = [], 0, 0.0
        self.pending = deque()

    def run(self, launches):
        end = len(self.used) + launches
        while len(self.used) < end:
            while self.pending and self.pending[0][0] <= len(self.used):
                _, report, seconds = self.pending.popleft()
                report(seconds)
            step = self.policy.step(self.prepare)
            seconds = self._launch(step.setting)
            self.pending.append((len(self.used) + self.delay, step.report, seconds))
            self.timed += 1
            for _ in range(step.untimed):
                self._launch(step.setting)
            self.policy.count(1 + step.untimed)
        return self.policy

    def _launch(self, setting):
        seconds = self.cost(setting, len(self.used))
        self.used.append(setting)
        self.total += seconds if seconds > 0 else 0
        return seconds


def noisy(cost, spread, seed):
    rng = random.Random(seed)
    return lambda *launch: cost(*launch) * rng.lognormvariate(0, spread)


def test_it_goes_through_warm_up_and_adapt_to_run():
    simulation = Simulation(lambda setting, _: valley(setting))
    assert simulation.run(30).state is State.WARM_UP
    assert set(simulation.used) == {0}
    assert simulation.run(40).state is State.ADAPT
    policy = simulation.run(1000)
    assert (policy.state, policy.best) == (State.RUN, 4)
    assert policy.gain == pytest.approx(1.8)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(bottom=st.integers(-6, 6), delay=st.integers(0, 500), seed=st.integers(0, 1000))
def test_it_finds_the_best_under_noise_however_late_the_times(bottom, delay, seed):
    cost = noisy(lambda setting, _: valley(setting, bottom), 0.02, seed)
    assert Simulation(cost, delay).run(25_000).best == bottom


@pytest.mark.parametrize("rate", [-0.002, 0.002])
def test_drift_is_not_taken_for_a_gain(rate):
    simulation = Simulation(lambda _, launch: MS * math.exp(rate * launch), change=math.inf)
    assert simulation.run(1000).best == 0


def test_a_gain_is_found_under_drift():
    simulation = Simulation(lambda setting, launch: valley(setting) * (1 + launch / 200))
    assert simulation.run(2000).best == 4


@pytest.mark.parametrize("period", [2, 3, 4, 5, 7, 16])
def test_a_periodic_workload_is_not_taken_for_a_gain(period):
    simulation = Simulation(lambda _, launch: MS * (0.5 if launch % period == 0 else 1))
    assert simulation.run(5000).best == 0


def test_noise_alone_rarely_causes_a_switch():
    flat = (noisy(lambda *_: MS, 0.05, seed) for seed in range(100))
    assert sum(Simulation(cost).run(3000).best != 0 for cost in flat) <= 10


def test_it_does_not_switch_within_the_margin():
    simulation = Simulation(lambda setting, _: MS * (0.99 if setting else 1))
    assert simulation.run(5000).best == 0
    assert Simulation(simulation.cost, margin=0.005).run(5000).best != 0


def test_a_losing_direction_is_abandoned():
    simulation = Simulation(lambda setting, _: valley(setting, 0))
    simulation.run(5000)
    assert set(simulation.used) == {-1, 0, 1}


def test_it_adapts_again_after_a_step_in_the_workload():
    def cost(setting, launch):
        return valley(setting) if launch < 3000 else 3 * valley(setting, -2)

    simulation = Simulation(cost)
    assert simulation.run(2900).best == 4
    assert simulation.run(4000).best == -2


def test_a_winner_is_sampled_sparsely():
    simulation = Simulation(lambda setting, _: valley(setting) / 10)
    simulation.run(5000)
    before = simulation.timed
    simulation.run(100_000)
    assert 0 < simulation.timed - before < 1000


@pytest.mark.parametrize("launches", [10, 1000, 100_000])
def test_exploring_stays_within_its_budget_when_every_trial_loses(launches):
    simulation = Simulation(lambda setting, _: MS * (10 if setting else 1))
    simulation.run(launches)
    assert simulation.total <= 1.04 * MS * len(simulation.used)


def test_a_kernel_bound_by_launch_cost_is_left_alone():
    simulation = Simulation(lambda setting, _: valley(setting) / 500)
    assert simulation.run(100_000).state is State.RUN
    assert set(simulation.used) == {0}


def test_only_prepared_settings_are_launched():
    readiness = {1: Readiness.READY, 2: Readiness.DROPPED, -1: Readiness.PENDING}
    simulation = Simulation(lambda setting, _: valley(setting), prepare=readiness.get)
    assert simulation.run(3000).best == 1
    assert set(simulation.used) == {0, 1}


def test_lesser_settings_wait_while_it_saves_up_for_a_better_one():
    readiness = {1: Readiness.SAVING, -1: Readiness.READY}
    simulation = Simulation(lambda setting, _: valley(setting), prepare=readiness.get)
    simulation.run(3000)
    assert set(simulation.used) == {0}


@pytest.mark.parametrize("impossible", [0.0, -1.0, math.nan])
def test_impossible_times_are_not_believed(impossible):
    simulation = Simulation(lambda setting, _: impossible if setting else MS)
    policy = simulation.run(5000)
    assert (policy.state, policy.best) == (State.RUN, 0)


def test_short_runs_add_up_to_a_search():
    progress = Progress(0)
    for _ in range(12):
        simulation = Simulation(lambda setting, _: valley(setting))
        simulation.policy.resume(progress)
        progress = simulation.run(40).progress
    assert (progress.best, progress.settled) == (4, True)


def test_a_setting_that_was_paid_for_gets_its_trial_even_if_the_search_has_moved_on():
    limits = Thresholds(budget=0)
    policy = Policy(0, lambda best: pytest.fail("nothing pays for a list"), limits, Budget(limits))
    policy.resume(Progress(0, seconds=MS, launches=100, balance=-1))
    for _ in range(20):
        step = policy.step(lambda setting: Readiness.READY, paid_for=[9])
        step.report(valley(step.setting, bottom=0))
    assert dict(policy.progress.verdicts) == {9: Verdict.LOST}


def test_the_kernels_of_a_program_spend_each_others_savings_but_no_more():
    circle, limits = set(), Thresholds(budget=0)
    rich, poor = Budget(limits, circle), Budget(limits, circle)
    rich.earn(1, gain=3)
    assert poor.affords(1) and not poor.affords(1.1)
    poor.spend(0.75)
    assert poor.affords(0.25) and not poor.affords(0.3)


def test_the_gain_survives_one_slow_launch():
    def cost(slow, setting, launch):
        return valley(setting) * (1 + 50 * (launch == slow))

    for slow in range(20, 400):
        policy = Simulation(partial(cost, slow)).run(1500)
        assert policy.gain == pytest.approx(valley(0) / valley(policy.best)), slow
