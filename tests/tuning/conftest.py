import pytest

import focl
from focl.config.thresholds import Thresholds
from focl.runtime.autotune import search, workload
from focl.runtime.launch import geometry
from focl.runtime.launch.site import Site
from focl.tuning.policy import Progress

EAGER = Thresholds(warm_up_seconds=0, launch_bound=0, budget=1e9, sample_every=4)


@pytest.fixture
def eager(tmp_path):
    """Tune at once, with an empty store."""
    focl.configure(tune=True, thresholds=EAGER, cache_dir=tmp_path / "cache")
    yield
    focl.configure(tune=None, thresholds=None, cache_dir=None)


@pytest.fixture
def favour(eager, monkeypatch):
    """Replace the device's clock: a launch takes half as long for each phrase in its label."""

    def use(*phrases):
        def seconds_of(timing, plan):
            return 1e-3 / 2 ** sum(phrase in plan.command.variant for phrase in phrases)

        monkeypatch.setattr(workload, "seconds_of", seconds_of)
        monkeypatch.setattr(search, "seconds_of", seconds_of)

    return use


@pytest.fixture(scope="session")
def call_of():
    def make(kernel, key, *arguments):
        site = Site(kernel, *geometry.launch_range(kernel.name, key, 64))
        return site.call_for(arguments, None, {})

    return make


@pytest.fixture
def force(eager, call_of):
    """Make a setting the winner, as if it had been found on these arguments."""

    def install(setting, kernel, key, *arguments):
        call = call_of(kernel, key, *arguments)
        tuned = kernel.planner.tuner._workload(call)
        workshop = tuned.workshop_for(tuned.family.observe(call))
        assert workshop.build(setting)
        workshop.trust(setting)
        tuned.install(workshop, Progress(setting, 2.0, 1e-9, settled=True))

    return install
