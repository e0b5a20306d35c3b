import os

import pytest

SPIN = """
import os, signal, sys, threading, numpy as np, focl
dev = focl.device()
spin = dev.compile('''kernel void spin(ulong n, global uint *x) {
    for (ulong i = 0; i < n; i++) *x = *x * *x + 1;
}''').spin[1]
x = dev.zeros(1 << 20, "uint32")
spin(1, x)
dev.sync()
"""


@pytest.mark.parametrize("wait", ["dev.sync()", "x.numpy()", "dev.current_queue.record().wait()"])
def test_ctrl_c_interrupts_a_wait_for_an_endless_kernel(on_cpu, script, wait):
    result = script(
        f"""{SPIN}
spin(1 << 62, x)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted", flush=True)
    os._exit(0)
"""
    )
    assert result.stdout == "interrupted\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_spawn(script):
    result = script(
        f"""{SPIN}
if not os.fork():
    for use in [lambda: spin(1, x), x.numpy, dev.sync, focl.device, dev.queue, lambda: x.fill(0),
                lambda: dev.zeros(1), lambda: dev.compile(""), dev.user_event, lambda: x.cl]:
        try:
            use()
        except focl.DeviceError as error:
            print("spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
print(x[0])
"""
    )
    assert result.stdout.split() == ["True"] * 10 + ["1"]


def test_exit_with_work_in_flight_is_clean(script):
    result = script(
        f"""{SPIN}
gate, queue = dev.user_event(), dev.queue()
for _ in range(200):
    spin(10_000, x)
x.read_async(np.empty(1 << 20, "uint32"))
x.read_async(dev.pinned(1 << 20, "uint32"))
with queue:
    queue.wait_for(gate)
    spin(10_000, x)
"""
    )
    assert result.stdout + result.stderr == ""


def test_overlapping_views_are_used_and_released(script):
    """NVIDIA's driver has crashed at the release."""
    result = script(
        """
        import gc, focl
        dev = focl.device()
        mark = dev.compile('''
            kernel void mark(global int *a, global int *b) { a[0] += 1; b[1] += 10; }
        ''').mark[1]
        for start, other_start in [(0, 0), (256, 256), (0, 256), (256, 512)] * 3:
            x = dev.zeros(1024, "int32")
            long, short = x[start : start + 512], x[other_start : other_start + 2]
            mark(long, short)
            mark(long, long)
            mark(short, short)
            print(x.numpy().sum())
            x.free()
            dev.memory.trim()
            del x, long, short
            gc.collect()
        """
    )
    assert result.stdout.split() == ["33"] * 12


def test_ctrl_c_ends_a_tight_loop_that_meets_an_endless_kernel(on_cpu, script):
    result = script(
        f"""{SPIN}
try:
    for turn in range(301):
        if turn == 300:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        spin(1 << 62 if turn == 300 else 1, x)
        x[0]
except KeyboardInterrupt:
    sys.exit(7)
""",
        check=False,
    )
    assert result.returncode == 7


def test_exit_after_a_timeout_is_clean(on_cpu, script):
    for _ in range(3):
        result = script(
            f"""{SPIN}
for turn in range(3000):
    spin(300_000, x)
    if turn == 1000:
        x.read_async(np.empty(1 << 20, "uint32"))
        try:
            dev.sync(timeout=0.001)
        except focl.WaitTimeoutError:
            print("gave up")
            break
"""
        )
        assert result.stdout + result.stderr == "gave up\n"
