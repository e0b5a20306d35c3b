import gc
import threading
import weakref

import numpy as np
import pytest

import focl
from focl.driver import native

SOURCE = """
kernel void add(global const int *x, global int *y) { y[get_global_id(0)] += x[get_global_id(0)]; }
"""
N = 1024


@pytest.fixture(scope="module")
def add(dev):
    return dev.compile(SOURCE).add[N]


@pytest.fixture
def gate(dev):
    return dev.user_event()


def ones(dev, size=N):
    return dev.full(size, 1, "int32")


def gated(dev, gate, **options):
    queue = dev.queue(**options)
    queue.wait_for(gate)
    return queue


@pytest.mark.parametrize("out_of_order", [False, True])
def test_a_reader_waits_for_a_writer_and_a_writer_for_it(dev, add, gate, out_of_order):
    x, y, z = ones(dev), ones(dev), ones(dev)
    with gated(dev, gate, out_of_order=out_of_order):
        add(x, y)
    with dev.queue(out_of_order=out_of_order) as reader:
        add(y, z)
    with dev.queue():
        y.fill(100)
    with pytest.raises(focl.WaitTimeoutError):
        reader.sync(timeout=0.05)
    gate.complete()
    assert (y[0], z[0]) == (100, 3)


def test_readers_run_together_and_disjoint_views_do_not_wait(dev, add, gate):
    x, y = ones(dev), ones(dev, 2 * N)
    with gated(dev, gate):
        add(x, y[:N])
    with dev.queue() as free:
        add(x, y[N:])
        free.sync(timeout=60)
        assert y[N] == 2
    gate.complete()
    assert set(y.numpy().tolist()) == {2}


def test_work_before_a_gate_is_not_held_up_by_it(dev, add, gate):
    with dev.queue() as queue:
        x, y = ones(dev), ones(dev)
        for _ in range(100):
            add(x, y)
        queue.wait_for(gate)
        add(y, x)
    y.read_async(out := np.empty(N, "int32")).wait(timeout=60)
    gate.complete()
    assert (out[0], x[0]) == (101, 102)


def test_one_queue_asks_for_no_events(fresh, monkeypatch):
    monkeypatch.setenv("FOCL_TUNE", "0")
    add = fresh.compile(SOURCE).add[N]
    x, y = ones(fresh), ones(fresh)
    with monkeypatch.context() as patch:
        patch.setattr("focl.driver.native.event_from", None)
        for _ in range(200):
            add(x, y)
        y[1:].write(x[1:])
    assert y[:2].numpy().tolist() == [201, 1]


def test_the_current_queue_nests_and_belongs_to_one_thread(dev):
    default, seen = dev.current_queue, []
    with dev.queue() as outer, dev.queue(name="inner"):
        thread = threading.Thread(target=lambda: seen.append(dev.current_queue))
        thread.start()
        thread.join()
        with outer:
            assert dev.current_queue is outer
        assert dev.current_queue.name == "inner"
    assert seen == [default] == [dev.current_queue]


def test_a_pool_takes_turns(dev):
    pool = dev.queue_pool(3)
    assert [pool.next() for _ in range(6)] == [*pool, *pool]
    pool.sync()


def test_record_wait_for_and_barrier(dev, gate):
    first, second = gated(dev, gate, out_of_order=True), dev.queue()
    first.barrier()
    second.wait_for([first.record()])
    after = second.record()
    assert not after.done
    with pytest.raises(TimeoutError):
        focl.wait(gate, after, timeout=0)
    with pytest.raises(focl.Error):
        dev.sync(timeout=0.01)
    threading.Timer(0.02, gate.complete).start()
    focl.wait([gate, after])
    assert after.done


def test_a_failed_user_event_is_an_error_once(dev, gate):
    with gated(dev, gate):
        x = ones(dev)
    gate.fail("the camera broke")
    with pytest.raises(focl.DeviceError, match="the camera broke"):
        x.numpy()
    dev.sync()
    with pytest.raises(focl.DeviceError, match="the camera broke"):
        gate.wait()
    with pytest.raises(focl.ArgumentError, match="already finished"):
        gate.complete()
    assert ones(dev)[0] == 1


def test_a_dropped_user_event_is_an_error_and_no_hang(dev):
    queue = gated(dev, dev.user_event())
    with pytest.raises(focl.DeviceError, match="dropped unfinished"):
        queue.sync(timeout=60)
    dev.sync()


def test_a_user_event_lost_in_a_cycle_is_found(dev):
    cycle = [dev.user_event()]
    cycle.append(cycle)
    queue = gated(dev, cycle[0])
    del cycle
    with pytest.raises(focl.DeviceError, match="dropped unfinished"):
        queue.sync(timeout=60)


def test_dropped_transfers_neither_stall_nor_lose_their_memory(dev, gate):
    array, out = dev.empty(1 << 20, "int32"), np.zeros(1 << 20, "int32")
    host = np.arange(1 << 20, dtype="int32")
    alive = weakref.ref(host)
    with gated(dev, gate):
        array.write_async(host)
        array.read_async(out)
    del host
    assert alive() is not None and not out.any()
    gate.complete()
    dev.sync()
    gc.collect()
    assert alive() is None and out[-1] == (1 << 20) - 1


def test_transfers_of_one_host_array_keep_their_order(dev, gate):
    host, source = np.zeros(N, "int32"), ones(dev)
    second, third = dev.empty(N, "int32"), dev.empty(N, "int32")
    with gated(dev, gate):
        source.read_async(host)
    with dev.queue():
        second.write_async(host)
    threading.Timer(0.02, gate.complete).start()
    third.write(host)
    assert (second[0], third[0]) == (1, 1)


def test_bad_events_and_timeouts(dev):
    elsewhere = focl.Device(dev.info).current_queue.record()
    for mistake in [
        lambda: dev.current_queue.wait_for(elsewhere),
        lambda: focl.wait("event"),
        lambda: dev.sync(timeout=-1),
        lambda: dev.queue_pool(0),
    ]:
        with pytest.raises(focl.ArgumentError):
            mistake()


def test_a_command_cut_short_by_ctrl_c_keeps_its_place(dev, monkeypatch):
    x, fill = ones(dev), native.lib.clEnqueueFillBuffer

    def interrupted(*arguments):
        fill(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, dev.queue(), pytest.raises(KeyboardInterrupt):
        patch.setitem(vars(native.lib), "clEnqueueFillBuffer", interrupted)
        x.fill(2)
    assert x[0] == 2


def test_holding_back_the_host_is_not_giving_up(fresh, monkeypatch):
    """Or exit would not wait for a loop of slow kernels."""
    x = ones(fresh)
    monkeypatch.setattr("focl.runtime.queues.driver_queue._LONGEST_THROTTLE", 0)
    monkeypatch.setattr(native, "is_complete", lambda event: False)
    for _ in range(2500):
        x.fill(1)
    assert not fresh.context.given_up
