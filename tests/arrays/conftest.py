import dataclasses

import numpy as np
import pytest

import focl


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session", params=["as it is", "as a GPU"])
def device(request, dev):
    """On a GPU, groups of work-items share a row. A CPU's driver can run those kernels too."""
    if request.param == "as it is":
        return dev
    if dev.type != "cpu":
        pytest.skip("it is one")
    return focl.Device(dataclasses.replace(dev.info, type="gpu", max_group=32))
