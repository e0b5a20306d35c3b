"""Each driver call fails in turn: that gives a focl error, leaks nothing, and harms nothing."""

import gc
import itertools

import numpy as np
import pyopencl as cl
import pytest

import focl
from focl.driver import context, native
from focl.units import KiB

SOURCE = """
typedef int cell;
kernel void add(int amount, global cell *x) { x[get_global_id(0)] += amount; }
"""
OUT_OF_HOST_MEMORY = -6
SIZE = 64 * KiB


class Saboteur:
    def __init__(self, victim):
        self.victim, self.calls, self.struck = victim, itertools.count(), None

    def strikes(self, name):
        if next(self.calls) == self.victim:
            self.struck = name
            return True
        return False

    def native(self, name, real):
        def call(*arguments):
            if not self.strikes(name):
                return real(*arguments)
            if not name.startswith("clCreate"):
                return OUT_OF_HOST_MEMORY
            arguments[-1][0] = OUT_OF_HOST_MEMORY
            return native.NULL

        return call

    def pyopencl(self, name, real):
        def call(*arguments):
            if self.strikes(name):
                raise cl.RuntimeError(cl._cl._ErrorRecord(name, OUT_OF_HOST_MEMORY, ""))
            return real(*arguments)

        call.from_int_ptr = getattr(real, "from_int_ptr", None)
        return call

    def install(self, patch):
        for name in dir(native.lib):
            if not name.startswith("clRelease"):
                patch.setitem(vars(native.lib), name, self.native(name, getattr(native.lib, name)))
        for owner, name in [
            (context, "construct"),
            (cl._cl, "_Program"),
            (cl._cl, "enqueue_map_buffer"),
        ]:
            patch.setattr(owner, name, self.pyopencl(name, getattr(owner, name)))


def workload(dev, add):
    x = dev.array(np.arange(SIZE, dtype="int32"))
    y, pinned = dev.zeros(SIZE, "int32"), dev.pinned(256, "int32")
    add[SIZE](1, x)
    add[SIZE](2, x)
    with dev.queue(out_of_order=True) as queue, dev.profile():
        y.write(x)
        add[256](4, y[256:])
        y[256:512].read_async(pinned).wait()
    gate = dev.user_event()
    queue.wait_for(gate)
    gate.complete()
    y[0] = 9
    return [*y.numpy()[:2], pinned[0]]


@pytest.mark.parametrize("compiles", [False, True])
def test_each_driver_call_fails_in_turn(staging, monkeypatch, compiles):
    monkeypatch.setenv("FOCL_TUNE", "0")
    dev, struck = staging, set()
    add = dev.compile(SOURCE).add
    for victim in itertools.count():
        saboteur = Saboteur(victim)
        with monkeypatch.context() as patch:
            saboteur.install(patch)
            try:
                if compiles:
                    unstored = f"{SOURCE}// {victim}"  # A stored program takes fewer calls.
                    dev.compile(unstored).add[1](1, dev.empty(1, "int32"))
                else:
                    assert workload(dev, add) == [9, 4, 263]
            except focl.Error as error:
                assert saboteur.struck, error
            saboteur.victim = None
        if not saboteur.struck:
            break
        struck.add(saboteur.struck)
        gc.collect(1)
        try:
            dev.sync(timeout=60)
        except focl.DeviceError as error:
            assert "dropped unfinished" in str(error)
        assert workload(dev, add) == [9, 4, 263], saboteur.struck
    gc.collect()
    assert dev.memory.in_use == 0
    assert len(struck) >= 7
