"""Random PyOpenCL programs on several queues, against NumPy. `test_run` runs it under `focl run`.

The programs wait for what they must and no more, and drop buffers that commands are still using.
"""

import functools

import numpy as np
import pyopencl as cl
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, consumes, rule

import focl
from focl.intercept.session import session_of
from focl.units import KiB

FLAGS = cl.mem_flags
SIZE = 32 * KiB
SOURCE = """
kernel void blend(global uint *out, global const uint *in, uint factor, int turns) {
    size_t i = get_global_id(0);
    uint value = in[i];
    for (int turn = 0; turn < turns; turn++) value = value * factor + 1;
    out[i] += value;
}"""
QUEUES, NUMBERS = st.integers(0, 3), st.integers(0, 1000)


@functools.cache
def opened():
    context = cl.Context([focl.device().cl])
    stager = session_of(context).context.transfers.stager
    stager.enabled, stager.threads, stager.patience = True, 3, 0
    stager.chunk, stager.smallest = 16 * KiB, 64 * KiB
    return context


class Memory:
    def __init__(self, buffer, model):
        self.buffer, self.model, self.events = buffer, model, []
        self.is_view = False


class Programs(RuleBasedStateMachine):
    memories = Bundle("memories")

    def __init__(self):
        super().__init__()
        self.context = opened()
        supported = self.context.devices[0].queue_properties
        kinds = 0, 0, cl.command_queue_properties.PROFILING_ENABLE, supported
        self.queues = [cl.CommandQueue(self.context, properties=each) for each in kinds]
        self.gate, self.reads, self.live = None, [], set()

    def open_gate(self):
        if self.gate:
            self.gate.set_status(0)
        self.gate = None

    @rule(target=memories, seed=NUMBERS, queue=st.none() | QUEUES)
    def create(self, seed, queue):
        model = np.arange(SIZE, dtype="uint32") * seed
        if queue is None:
            memory = Memory(cl.Buffer(self.context, FLAGS.COPY_HOST_PTR, hostbuf=model), model)
        else:
            memory = Memory(cl.Buffer(self.context, 0, model.nbytes), np.full_like(model, seed))
            fill = memory.buffer, np.uint32(seed), 0, model.nbytes
            memory.events = [cl.enqueue_fill_buffer(self.queues[queue], *fill)]
            self.queues[queue].flush()
        self.live.add(memory)
        return memory

    @rule(memory=consumes(memories), explicitly=st.booleans())
    def drop(self, memory, explicitly):
        if explicitly:
            memory.buffer.release()
        self.live.discard(memory)
        memory.buffer = None

    @rule(memory=memories)
    def replace_by_a_view(self, memory):
        if not memory.is_view:
            memory.is_view = True
            memory.buffer = memory.buffer[:]

    @rule(out=memories, source=memories, queue=QUEUES, factor=NUMBERS,
          turns=st.sampled_from([1, 1, 200]), local=st.sampled_from([None, (16,)]))  # fmt: skip
    def launch(self, out, source, queue, factor, turns, local):
        kernel = cl.Program(self.context, SOURCE).build().blend
        arguments = out.buffer, source.buffer, np.uint32(factor), np.int32(turns)
        waits = out.events + source.events
        event = kernel(self.queues[queue], (SIZE,), local, *arguments, wait_for=waits)
        self.queues[queue].flush()
        out.events = source.events = [event]
        value = source.model
        for _ in range(turns):
            value = value * np.uint32(factor) + 1
        out.model = out.model + value

    @rule(source=memories, queue=QUEUES, target=memories)
    def launch_on_a_temporary(self, source, queue):
        self.launch(temporary := self.create(1, queue), source, queue, 3, 200, None)
        self.drop(temporary, False)
        return self.create(2, (queue + 1) % len(self.queues))

    @rule(out=memories, source=memories, queue=QUEUES)
    def copy(self, out, source, queue):
        if out is not source:
            waits = out.events + source.events
            event = cl.enqueue_copy(self.queues[queue], out.buffer, source.buffer, wait_for=waits)
            self.queues[queue].flush()
            out.events = source.events = [event]
            out.model = source.model

    @rule(memory=memories, queue=QUEUES, seed=NUMBERS)
    def write(self, memory, queue, seed):
        self.open_gate()
        host = np.arange(SIZE, dtype="uint32") + seed
        memory.model = host.copy()
        event = cl.enqueue_copy(self.queues[queue], memory.buffer, host, wait_for=memory.events)
        memory.events, host[:] = [event], 0

    @rule(memory=memories, queue=QUEUES, blocking=st.booleans())
    def read(self, memory, queue, blocking):
        if blocking:
            self.open_gate()
        host, how = np.empty(SIZE, "uint32"), {"wait_for": memory.events, "is_blocking": blocking}
        memory.events = [cl.enqueue_copy(self.queues[queue], host, memory.buffer, **how)]
        self.queues[queue].flush()
        self.reads.append((memory.events[0], host, memory.model))

    @rule(memory=memories)
    def hold_back(self, memory):
        self.gate = self.gate or cl.UserEvent(self.context)
        memory.events = [*memory.events, self.gate]

    @rule(queue=QUEUES)
    def replace_a_queue(self, queue):
        self.open_gate()
        self.queues[queue].finish()
        self.queues[queue] = cl.CommandQueue(self.context, properties=self.queues[queue].properties)

    def teardown(self):
        self.open_gate()
        for memory in self.live:
            self.read(memory, 0, True)
        for queue in self.queues:
            queue.finish()
        for event, host, model in self.reads:
            event.wait()
            np.testing.assert_array_equal(host, model)


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(max_examples=60, stateful_step_count=30)
