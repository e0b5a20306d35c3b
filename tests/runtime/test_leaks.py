import gc
import tracemalloc
import weakref

import numpy as np
import pyopencl as cl
import pytest

import focl
from focl import background

SOURCE = "kernel void inc(global int *x) { x[get_global_id(0)] += 1; }"


def arrays(dev, inc, x):
    inc[64](dev.zeros(64, "int32"))


def views(dev, inc, x):
    inc[64](x[256:512])
    inc[64](x[1:])


def queues(dev, inc, x):
    with dev.queue():
        inc[64](x)


def gated_queues(dev, inc, x):
    dev.queue().wait_for(gate := dev.user_event())
    gate.complete()


def shared_queues(dev, inc, x):
    dev.queue().cl.finish()


def events(dev, inc, x):
    gate = dev.user_event()
    dev.current_queue.wait_for(gate, dev.current_queue.record())
    gate.complete()


def transfers(dev, inc, x):
    x[:4].write([1, 2, 3, 4])
    x.write_async(np.zeros(x.shape, x.dtype))
    x.read_async(dev.pinned(x.shape, x.dtype))


def profiles(dev, inc, x):
    with dev.profile():
        inc[64](x)


def shared(dev, inc, x):
    inc[64](dev.zeros(64, "int32").cl)


@pytest.mark.parametrize(
    "make",
    [arrays, views, queues, gated_queues, shared_queues, events, transfers, profiles, shared],
)
def test_nothing_is_left_behind(fresh, monkeypatch, make):
    monkeypatch.setenv("FOCL_TUNE", "0")
    inc, x = fresh.compile(SOURCE).inc, fresh.zeros(1024, "int32")

    def after(repeats):
        for _ in range(repeats):
            make(fresh, inc, x)
        fresh.sync()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], fresh.context.driver.cl.reference_count

    after(20)
    background.writes.run_all()  # Or storing the program could fall into the measurement.
    tracemalloc.start()
    try:
        (bytes_before, objects_before), (bytes_after, objects_after) = after(200), after(600)
    finally:
        tracemalloc.stop()
    assert bytes_after - bytes_before < 30_000
    assert objects_after - objects_before < 100
    assert fresh.memory.in_use == x.nbytes


def test_a_program_goes_with_its_last_reference(dev):
    program, x = dev.compile(SOURCE), dev.zeros(64, "int32")
    program.inc[64](x)
    kernel, array = weakref.ref(program.inc), weakref.ref(x.region.allocation)
    del x
    assert array() is None
    del program
    dev.sync()
    gc.collect()
    assert kernel() is None


def test_a_device_made_for_a_pyopencl_context_goes_too(dev):
    context = cl.Context([dev.cl])  # Intel's runtime needs a reference to it.
    queue = cl.CommandQueue(context)
    device = weakref.ref(focl.from_pyopencl(queue).device)
    device().array([1, 2, 3])
    gc.collect()
    assert device() is None
