"""Ctrl-C lands at each point of a command in turn. Later commands still give the right results."""

import itertools
import sys
import weakref
from contextlib import suppress

import numpy as np
import pytest

from focl.units import KiB

SIZE = 64 * KiB
SOURCE = "kernel void put(int value, global int *x) { x[get_global_id(0)] = value; }"
COMMANDS = {
    "launch": lambda x, put: put[SIZE](-1, x),
    "fill": lambda x, put: x.fill(-1),
    "copy": lambda x, put: x.write(x.copy()),
    "small write": lambda x, put: x[:4].write([-1] * 4),
    "staged write": lambda x, put: x.write(np.full(SIZE, -1, "int32")),
    "staged write_async": lambda x, put: x.write_async(np.full(SIZE, -1, "int32")),
    "read": lambda x, put: x[:4].numpy(),
}

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def is_interrupted(point, work):
    """Python looks for signals on entering a function, and after a call into C."""
    points = itertools.count()

    def interrupt(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith("focl.")
        if ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            work()
        finally:
            sys.setprofile(None)
    return next(points) > point


@pytest.mark.parametrize("name", COMMANDS)
def test_later_commands_keep_their_order(staging, monkeypatch, name):
    monkeypatch.setenv("FOCL_TUNE", "0")
    put, x, other = staging.compile(SOURCE).put, staging.zeros(SIZE, "int32"), staging.queue()
    for point in itertools.count():
        with other:
            interrupted = is_interrupted(point, lambda: COMMANDS[name](x, put))
        put[SIZE](point, x)
        staging.sync(timeout=60)
        assert (x.numpy() == point).all()
        if not interrupted:
            break
    assert point > 10


def test_host_memory_outlives_a_transfer_that_was_enqueued(fresh):
    x, queue = fresh.full(4, 7), fresh.queue()
    for point in itertools.count():
        queue.wait_for(gate := fresh.user_event())
        memory = bytearray(x.nbytes)
        hosts = [np.frombuffer(memory, x.dtype)]
        alive = weakref.ref(hosts[0])
        with queue:
            interrupted = is_interrupted(point, lambda hosts=hosts: x.read_async(hosts.pop()))
        was_kept = alive() is not None
        gate.complete()
        queue.sync(timeout=60)
        assert was_kept or not any(memory)
        if not interrupted:
            break
    assert any(memory)
