import dataclasses

import pytest

import focl
from focl.units import KiB


@pytest.fixture
def fresh(dev):
    """The same hardware, with a context, queues and a pool of its own."""
    return focl.Device(dev.info)


@pytest.fixture
def staging(dev):
    """A device that is treated as a discrete GPU, and stages transfers from 128 KiB."""
    fresh = focl.Device(dataclasses.replace(dev.info, discrete=True))
    stager = fresh.context.transfers.stager
    stager.enabled, stager.threads, stager.patience = True, 3, 0
    stager.chunk, stager.smallest = 32 * KiB, 128 * KiB
    return fresh
