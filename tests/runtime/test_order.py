"""Host memory, asyncio tasks, generators and PyOpenCL's queues all keep the program's order."""

import asyncio
import contextlib
import gc

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import focl


def written(dev, data, shape, method="write"):
    array = dev.zeros(shape)
    getattr(array, method)(data)
    return array


def assigned(dev, data, dtype="float32"):
    array = dev.zeros((2, 4), dtype)
    array[:] = data
    return array


def as_argument(dev, vector):
    out = dev.zeros(4)
    dev.compile("kernel void k(global float4 *x, float4 v) { *x = v; }").k[1](out, vector)
    return out


USES = {
    "whole": lambda dev, host: dev.array(host),
    "transposed": lambda dev, host: written(dev, host.T, (4, 2)),
    "transposed, not blocking": lambda dev, host: written(dev, host.T, (4, 2), "write_async"),
    "not blocking": lambda dev, host: written(dev, host, (2, 4), "write_async"),
    "backwards": lambda dev, host: dev.array(host[::-1, ::-2]),
    "converted": lambda dev, host: dev.array(host, "int16"),
    "in a list": lambda dev, host: dev.array([[host[1]], [host[0]]]),
    "a memoryview": lambda dev, host: dev.array(memoryview(host)),
    "broadcast": lambda dev, host: assigned(dev, host[0]),
    "assigned and converted": lambda dev, host: assigned(dev, host, "uint8"),
    "filled": lambda dev, host: dev.full(3, host[1, 1, ...]),
    "a kernel's argument": lambda dev, host: as_argument(dev, host[1]),
}


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("use", USES)
def test_a_use_of_host_memory_follows_its_download(dev, fresh, set_slowly, use, elsewhere):
    source, host = dev.zeros((2, 4)), np.zeros((2, 4), "float32")
    set_slowly(source, 7)
    source.read_async(host)
    assert set(USES[use](fresh if elsewhere else dev, host).numpy().flat) == {7}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_strided_download_follows_an_upload(dev, fresh, set_slowly, elsewhere):
    target, host = dev.zeros((2, 4)), np.ones((2, 4), "float32")
    set_slowly(target, 0)
    target.write_async(host)
    (fresh if elsewhere else dev).full((4, 2), 5).numpy(out=host.T)
    assert set(target.numpy().flat) == {1} and set(host.flat) == {5}


def test_a_strided_upload_behind_a_user_event_returns_at_once(dev):
    source, host, gate = dev.full((2, 4), 3), np.zeros((2, 4), "float32"), dev.user_event()
    with dev.queue() as queue:
        queue.wait_for(gate)
        source.read_async(host)
        target = written(dev, host.T, (4, 2), "write_async")
    gate.complete()
    assert set(target.numpy().flat) == {3}


def test_each_task_has_its_own_current_queue(dev, set_slowly):
    async def job(value):
        out = np.zeros(4, "float32")
        with dev.queue() as queue:
            x = dev.zeros(4)
            await asyncio.sleep(0)
            assert dev.current_queue is queue
            await asyncio.to_thread(set_slowly, x, value)
            x.read_async(out)
            queue.sync()
        return out[0]

    async def main():
        return await asyncio.gather(job(1), job(2))

    assert asyncio.run(main()) == [1, 2]


def test_generators_keep_their_queues_to_themselves(dev, set_slowly):
    def frames(value):
        out = np.zeros(4, "float32")
        with dev.queue() as queue:
            for step in range(3):
                assert dev.current_queue is queue
                set_slowly(x := dev.zeros(4), value + step)
                x.read_async(out)
                queue.sync()
                yield out[0]

    default, seen = dev.current_queue, []
    with dev.queue() as own:
        for pair in zip(frames(10), frames(20), strict=False):
            assert dev.current_queue is own
            seen += pair
    assert seen == [10, 20, 11, 21, 12, 22] and dev.current_queue is default


def test_a_queue_that_a_generator_yields_covers_its_consumers_commands(dev, set_slowly):
    def queues():
        with dev.queue() as queue:
            yield queue

    for queue in queues():
        set_slowly(x := dev.zeros(4), 7)
        x.read_async(out := np.zeros(4, "float32"))
        queue.sync()
        assert out[0] == 7


def test_a_context_manager_opens_a_block_for_its_user(dev):
    @contextlib.contextmanager
    def own_queue():
        with dev.queue() as queue:
            yield queue

    default = dev.current_queue
    with own_queue() as queue, contextlib.ExitStack() as stack:
        assert dev.current_queue is queue
        assert stack.enter_context(own_queue()) is dev.current_queue is not queue
    assert dev.current_queue is default


def test_each_pyopencl_queue_is_the_default_of_its_device(dev, set_slowly):
    context = cl.Context([dev.cl])
    queues = [cl.CommandQueue(context) for _ in range(3)]
    devices = [focl.from_pyopencl(queue).device for queue in queues]
    assert [each.current_queue.cl for each in devices] == queues
    total = devices[0].zeros(1)
    for queue, device in zip(queues, devices, strict=True):
        add = device.compile("""kernel void add(global float *x, global float *total) {
            for (int i = 0; i < 100000; i++) *x = sin(*x);
            *x = *total += 1;
        }""").add
        buffer, out = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, "f4")
        add[1](buffer, total)
        cl.enqueue_copy(queue, out, buffer)
        assert out[0] == queues.index(queue) + 1


@pytest.mark.parametrize("keep_queues", [False, True])
def test_handing_an_array_to_ever_new_queues_leaves_nothing_behind(fresh, keep_queues):
    x, kept = fresh.zeros(8), []
    for _ in range(50):
        with fresh.queue() as queue:
            x.cl += 1
        kept += [queue] * keep_queues
    assert x[0] == 50 and len(x.region.block.guests) <= 5
    assert keep_queues or len(fresh.context.queues.all()) <= 5


def test_a_queue_that_is_handed_out_again_keeps_its_order(fresh, set_slowly):
    x, first = fresh.zeros(4), fresh.queue()
    with first:
        buffer = x.cl.data
    for queue in [fresh.queue() for _ in range(8)]:
        with queue:
            x.cl.fill(1)
    set_slowly(x, 7)
    cl.enqueue_copy(first.cl, out := np.zeros(4, "f4"), buffer)
    assert out[0] == 7


def test_dropped_pyopencl_queues_are_let_go(fresh):
    context = fresh.current_queue.cl.context
    for _ in range(40):
        assert focl.from_pyopencl(cla.zeros(cl.CommandQueue(context), 4, "f4"))[0] == 0
        gc.collect(1)
    assert len(fresh.context.queues.all()) < 20
