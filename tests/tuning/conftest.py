import pytest

import focl
from focl.config.thresholds import Thresholds
from focl.runtime.launch import geometry, launcher
from focl.runtime.launch.bound import BoundLaunch
from focl.runtime.launch.tunable import TunableCall
from focl.tuning import workload
from focl.tuning.policy import Progress, Readiness
from focl.tuning.tiling import SizeClass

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

    return use


@pytest.fixture(scope="session")
def launch_of():
    """A call as the tuner sees it."""

    def make(kernel, key, *arguments):
        launch_range = geometry.launch_range(kernel.name, key, 64)
        bound = BoundLaunch.alone(kernel.compiled, *launch_range, kernel._strategy)
        return TunableCall(kernel._subject, launcher.call_for(bound, arguments, None, {}))

    return make


@pytest.fixture
def force(eager, launch_of):
    """Make a setting the winner, as if it had been found on these arguments."""

    def install(setting, kernel, key, *arguments):
        launch = launch_of(kernel, key, *arguments)
        key = SizeClass.of(launch.offset, launch.size), launch.layout, None
        tuned = kernel._tuner._workload(launch, key)
        variants = tuned.variants_for(tuned.space.observe(launch))
        assert variants.prepare_now(launch, setting) is Readiness.READY
        tuned.install(variants, Progress(setting, 2.0, 1e-9, settled=True), 1)

    return install
