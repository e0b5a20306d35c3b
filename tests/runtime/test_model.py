"""Random programs on several queues must match NumPy run in program order."""

import dataclasses
import functools

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import focl

SOURCE = """
kernel void mix(uint salt, global const uint *x, global uint *y) {
    size_t i = get_global_id(0);
    uint value = x[i] + 3 * y[i];
    for (uint round = 0; round < salt; round++) value = value * 1664525u + 1013904223u;
    y[i] = value;
}
"""
LENGTH, COUNT = 1024, 3

arrays = st.integers(0, COUNT - 1)
starts = st.sampled_from([0, 0, 128, 256, 512]) | st.integers(0, 512)
lengths = st.sampled_from([0, 1, 128, 512, LENGTH])
queues = st.integers(0, 4)


@functools.cache
def mix_on(discrete):
    """Either kind of device takes its own routes, so both are played on any hardware."""
    dev = focl.Device(dataclasses.replace(focl.device().info, discrete=discrete))
    stager = dev.context.transfers.stager
    stager.enabled, stager.patience, stager.chunk, stager.smallest = discrete, 0, 1024, 4096
    return dev, dev.compile(SOURCE).mix


class Program(RuleBasedStateMachine):
    @initialize(discrete=st.booleans())
    def start(self, discrete):
        self.dev, self.mix = dev, _ = mix_on(discrete)
        self.profile = dev.profile()
        self.queues = [dev.current_queue, *dev.queue_pool(2), *dev.queue_pool(2, out_of_order=True)]
        self.hosts = [np.arange(LENGTH, dtype="u4") * (index + 1) for index in range(COUNT)]
        self.arrays = [dev.array(host) for host in self.hosts]
        self.gates, self.reads = [], []

    def views(self, which, start, length):
        part = slice(0, None) if length == LENGTH else slice(start, start + length)
        return self.arrays[which][part], self.hosts[which][part]

    @rule(queue=queues, which=arrays, start=starts, length=lengths, value=st.integers(0, 2**32 - 1))
    def fill(self, queue, which, start, length, value):
        array, host = self.views(which, start, length)
        with self.queues[queue]:
            array.fill(value)
        host[:] = value

    @rule(queue=queues, which=arrays, start=starts, length=lengths, blocking=st.booleans())
    def write(self, queue, which, start, length, blocking):
        array, host = self.views(which, start, length)
        host[:] = np.arange(length) + start
        with self.queues[queue]:
            (array.write if blocking else array.write_async)(host.copy())

    @rule(
        queue=queues,
        source=st.tuples(arrays, starts),
        into=st.tuples(arrays, starts),
        length=lengths,
    )
    def copy(self, queue, source, into, length):
        (x, host_x), (y, host_y) = self.views(*source, length), self.views(*into, length)
        with self.queues[queue]:
            y.write(x)
        host_y[:] = host_x.copy()

    @rule(
        queue=queues, source=st.tuples(arrays, starts), into=st.tuples(arrays, starts),
        length=lengths, salt=st.sampled_from([0, 1, 200]), times=st.sampled_from([1, 1, 20]),
    )  # fmt: skip
    def launch(self, queue, source, into, length, salt, times):
        (x, host_x), (y, host_y) = self.views(*source, length), self.views(*into, length)
        if np.shares_memory(host_x, host_y):  # Other overlaps would race within the launch.
            x, host_x = y, host_y
        for _ in range(times):
            with self.queues[queue]:
                self.mix[length](salt, x, y)
            host_y[:] = host_x + 3 * host_y
            for _ in range(salt):
                host_y[:] = host_y * np.uint32(1664525) + np.uint32(1013904223)

    @rule(first=arrays, second=arrays)
    def swap(self, first, second):
        focl.swap(self.arrays[first], self.arrays[second])
        self.hosts[first], self.hosts[second] = self.hosts[second], self.hosts[first]

    @rule(queue=queues, which=arrays, explicit=st.booleans())
    def replace(self, queue, which, explicit):
        with self.queues[queue]:
            old, self.arrays[which] = self.arrays[which], self.arrays[which].copy()
        if explicit:
            old.free()

    @rule(queue=queues)
    def hold(self, queue):
        """A queue that is held back shows any dependency that focl has missed."""
        self.gates.append(self.dev.user_event())
        self.queues[queue].wait_for(self.gates[-1])

    @rule(on=st.booleans())
    def watch(self, on):
        self.profile.resume() if on else self.profile.pause()

    @precondition(lambda self: self.gates)
    @rule()
    def release(self):
        self.gates.pop().complete()

    @rule(queue=queues, which=arrays, start=starts, length=lengths)
    def read(self, queue, which, start, length):
        array, host = self.views(which, start, length)
        with self.queues[queue]:
            if self.gates:
                array.read_async(out := np.empty_like(host))
                self.reads.append((out, host.copy()))
            else:
                np.testing.assert_array_equal(array.numpy(), host)

    def teardown(self):
        if not hasattr(self, "reads"):
            return
        self.profile.pause()
        while self.gates:
            self.release()
        finals = [
            (array.numpy(), host) for array, host in zip(self.arrays, self.hosts, strict=True)
        ]
        self.dev.sync(timeout=60)
        for got, expected in self.reads + finals:
            np.testing.assert_array_equal(got, expected)


TestRandomPrograms = Program.TestCase
TestRandomPrograms.settings = settings(max_examples=120, stateful_step_count=40)
