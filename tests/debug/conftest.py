import atexit

import pytest

import focl
from focl.api import whole_program


@pytest.fixture(scope="package")
def debug_dev(dev):
    """A second opening of the device, because debug mode changes one for good."""
    yield focl.Device(dev.info)
    if whole_program._running:
        atexit.unregister(whole_program._running._report)
