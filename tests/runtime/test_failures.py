"""No read hands out the result of a skipped command without raising."""

import asyncio
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import focl
from focl.runtime.queues import host_buffers
from focl.units import KiB

ADD = "kernel void add(global float *x, int n) { assert(n > 0); x[get_global_id(0)] += n; }"


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def spoil_by_assertion(dev, x):
    add = dev.compile(ADD).add
    for n in (0, 1):
        add[x.size](x, n)
    return focl.KernelError


def spoil_by_user_event(dev, x):
    dev.current_queue.wait_for(event := dev.user_event())
    x.fill(1)
    event.fail("no frame")
    return focl.DeviceError


def spoil_by_pyopencls_user_event(dev, x):
    if dev.type != "cpu":
        pytest.skip("a GPU's driver may never recover from a user event that fails")
    queue = dev.current_queue
    queue.wait_for(event := cl.UserEvent(queue.cl.context))
    x.fill(1)
    event.set_status(-1)
    return focl.DeviceError


spoilers = pytest.mark.parametrize(
    "spoil", [spoil_by_assertion, spoil_by_user_event, spoil_by_pyopencls_user_event]
)


@spoilers
def test_every_thread_hears_once_also_after_the_launching_one_has_ended(fresh, spoil):
    x, unrelated = fresh.full(4, 5), fresh.full(4, 9)
    fresh.sync()
    failure, derived = in_a_thread(lambda: (spoil(fresh, x), x.copy()))
    for read in (x.numpy, derived.numpy, lambda: x.cl, lambda: x.copy().numpy()):
        with pytest.raises(failure):
            in_a_thread(read)
    assert in_a_thread(unrelated.numpy)[0] == 9
    with pytest.raises(failure):
        x.numpy()
    assert x[0] == 5
    x.fill(2)
    assert in_a_thread(x.numpy)[0] == 2


@spoilers
def test_every_task_hears(fresh, spoil):
    async def read():
        return x.numpy()

    async def main():
        return await asyncio.gather(read(), read(), return_exceptions=True)

    failure = spoil(fresh, x := fresh.zeros(4))
    assert [type(each) for each in asyncio.run(main())] == [failure] * 2


@spoilers
def test_every_event_and_queue_behind_a_failure_raises(fresh, spoil):
    failure = spoil(fresh, x := fresh.zeros(4))
    events, queues = [], [fresh.queue() for _ in range(2)]
    for queue in [fresh.current_queue] * 3 + queues:
        with queue:
            events.append(x.read_async(np.empty(4, "float32")))
    for wait in [event.wait for event in events[:3]] + [queue.sync for queue in queues]:
        with pytest.raises(failure):
            wait()
    with pytest.raises(failure):
        while not events[0].done:
            time.sleep(0.001)
    fresh.sync()
    fresh.current_queue.record().wait()


def test_commands_behind_a_failed_user_event_do_not_run(staging):
    small, large = staging.full(4, 5), staging.full(64 * KiB, 5)
    hosts = [np.zeros(each.shape, "float32") for each in (small, large)]
    staging.current_queue.wait_for(event := staging.user_event())
    for array, host in zip((small, large), hosts, strict=True):
        array.read_async(host)
        array.write_async(np.ones_like(host))
    event.fail()
    small.fill(2)
    large.write(np.ones_like(hosts[1]))
    with pytest.raises(focl.DeviceError, match="skipped"):
        staging.sync()
    assert (small[3], large[-1]) == (5, 5) and not any(host.any() for host in hosts)


def test_commands_behind_a_completed_user_event_run_in_order_and_are_profiled(dev):
    step = dev.compile("kernel void step_(global uint *x, uint n) { *x = *x * 3 + n; }").step_[1]
    x, expected, event = dev.zeros(1, "uint32"), 0, dev.user_event()
    with dev.profile() as profile, dev.queue() as queue:
        queue.wait_for(event)
        for n in range(300):
            step(x, n)
            expected = (expected * 3 + n) % 2**32
            if n == 200:
                event.complete()
    assert x[0] == expected
    assert profile.kernels["step_"].timed == 300


@pytest.mark.parametrize(
    "spoil",
    [
        f"dev.compile({ADD!r}).add[4](x, 0)",
        "dev.current_queue.wait_for(e := dev.user_event()); x.fill(1); e.fail()",
    ],
)
@pytest.mark.parametrize("profile", ["0", "1"])
def test_a_failure_that_nothing_raised_is_the_exit_status(script, tmp_path, spoil, profile):
    start = "import focl; dev = focl.device(); x = dev.zeros(4); f = open('log', 'w'); f.write('.')"
    result = script(f"{start}\n{spoil}", check=False, FOCL_PROFILE=profile)
    assert result.returncode == 1 and "Error at exit" in result.stderr
    assert (tmp_path / "log").read_text() == "."


def test_a_kernel_with_too_much_local_memory_is_refused(dev):
    count = dev.info.local_memory // 2
    source = """kernel void flip(global float *x) {
        local float shelf[COUNT];
        shelf[get_local_id(0) * 99] = x[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[1] = shelf[(int)x[2]];
    }"""
    with pytest.raises(focl.Error, match=f"{4 * count // 100}\\d\\d|{4 * count:#x}"):
        dev.compile(source, defines={"COUNT": count}).flip[4](dev.zeros(4), local=4)


@pytest.mark.parametrize("new_queues", [False, True])
def test_a_loop_of_uploads_holds_a_bounded_number_of_bytes(
    fresh, set_slowly, monkeypatch, new_queues
):
    monkeypatch.setattr(host_buffers, "MOST_BYTES", 8 << 20)
    x, alive, queues = fresh.empty(1 << 19), weakref.WeakValueDictionary(), []
    for number in range(30):
        queues.append(fresh.queue() if new_queues else fresh.current_queue)
        with queues[-1]:
            frame = alive[number] = np.full(2 * x.size, number, "float32")
            x.write_async(frame[: x.size])
            set_slowly(x[:1], 0)
        assert len(alive) <= 6
    assert x[1] == 29
