import pytest

import focl
from focl.units import KiB


@pytest.fixture
def fresh(dev):
    """The same hardware, with a context, queues and a pool of its own."""
    return focl.Device(dev.info)


@pytest.fixture
def staging(fresh):
    """A device that stages transfers from 128 KiB, whatever its kind."""
    stager = fresh.engine.stager
    stager.enabled, stager.threads, stager.patience = True, 3, 0
    stager.chunk, stager.smallest = 32 * KiB, 128 * KiB
    return fresh
