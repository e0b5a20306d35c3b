"""Background builds in helper processes."""

import dataclasses
import functools
import math
import os
import time

import numpy as np
import pytest

import focl
from focl.helpers import Helpers


def test_work_is_done_in_other_processes_and_raises_here():
    helpers = Helpers(1)
    helpers.most = 1
    assert helpers.call(os.getpid, os.getpid) != os.getpid()
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        helpers.call(functools.partial(math.sqrt, -1), os.getpid)
    assert helpers.call(functools.partial(print, "noise"), os.getpid) is None


def test_work_is_done_here_if_no_helper_starts():
    helpers = Helpers(1)
    helpers.most = 1
    assert helpers.call(os.getpid, functools.partial(os._exit, 1)) == os.getpid()
    assert not helpers.most


def test_exit_does_not_wait_for_a_helper(script):
    started = time.monotonic()
    script("""
        import functools, os, time
        from focl import background, helpers
        pool = helpers.Helpers(1)
        pool.most = 1
        background.builds.offer(lambda: pool.call(functools.partial(time.sleep, 40), os.getpid))
        time.sleep(0.3)
    """)
    assert time.monotonic() - started < 30


def test_variants_come_from_helpers_where_builds_would_block(dev, favour, monkeypatch):
    info, calls, call = dataclasses.replace(dev.info), [], Helpers.call
    vars(info)["quirks"] = dev.info.quirks._replace(builds_block=True)
    monkeypatch.setattr(Helpers, "call", lambda *work: calls.append(1) or call(*work))
    favour(" items")
    device = focl.Device(info)
    kernel = device.compile("kernel void k(global float *x) { x[get_global_id(0)] += 1; }").k
    x, launches, deadline = device.zeros(100_000), 0, time.monotonic() + 60
    while not any(" items" in each.variant for each in kernel.tunings):
        assert time.monotonic() < deadline
        kernel[x.size](x)
        launches += 1
    np.testing.assert_array_equal(x.numpy(), launches)
    assert calls or len(os.sched_getaffinity(0)) == 1
