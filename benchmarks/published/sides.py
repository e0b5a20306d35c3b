"""The two ways to run a script. A pass starts from the script's arrays, and ends with a wait."""

import numpy as np
import pyopencl as cl

import focl
from benchmarks.harness import seconds_of
from benchmarks.published.script import LocalWords, Name


class Side:
    def timed_pass(self):
        self.restore()
        return seconds_of(self.run)

    def arguments(self, launch, local_memory):
        for each in launch.arguments:
            if isinstance(each, Name):
                yield self.arrays[each.number]
            else:
                yield local_memory(each.count) if isinstance(each, LocalWords) else each


class WithPyOpenCL(Side):
    def __init__(self, peer, script, path):
        self._peer, self._script, self._originals = peer, script, {}
        options = [f"-D{name}={value}" for name, value in script.defines.items()]
        options += [f"-I{each}" for each in path.parents[:2]]
        program = peer.build(path.read_text("utf-8", "replace"), options)
        self.arrays = [peer.upload(each) for each in script.arrays]
        types = {each.kernel: list(map(_dtype_of, each.arguments)) for each in script.launches}
        kernels = {name: peer.kernel(program, name, each) for name, each in types.items()}
        self._calls = [
            (kernels[each.kernel], (each.padded, each.group, *self.arguments(each, _local_memory)))
            for each in script.launches
        ]

    def keep_originals(self, numbers):
        self._originals = {each: self._peer.upload(self._script.arrays[each]) for each in numbers}

    def restore(self):
        for number, original in self._originals.items():
            cl.enqueue_copy(self._peer.queue, self.arrays[number], original)
        self._peer.queue.finish()

    def run(self):
        queue = self._peer.queue
        for kernel, arguments in self._calls:
            kernel(queue, *arguments)
        queue.finish()

    def result(self, number):
        return self._peer.download(self.arrays[number], np.empty_like(self._script.arrays[number]))


class WithFocl(Side):
    def __init__(self, dev, script, path, changed, *, with_groups):
        self._dev = dev
        program = dev.compile(path, defines=script.defines, include_dirs=path.parents[1:2])
        self.arrays = [dev.array(each) for each in script.arrays]
        self._originals = {each: self.arrays[each].copy() for each in changed}
        self._calls = [
            (
                program[each.kernel],
                *((each.padded, each.group) if with_groups else (each.size, None)),
                tuple(self.arguments(each, focl.Local)),
            )
            for each in script.launches
        ]

    def restore(self):
        for number, original in self._originals.items():
            self.arrays[number].write(original)
        self._dev.sync()

    def run(self):
        for kernel, size, group, arguments in self._calls:
            if group:
                kernel[size](*arguments, local=group)
            else:
                kernel[size](*arguments)
        self._dev.sync()

    def result(self, number):
        return self.arrays[number].numpy()


def _dtype_of(argument):
    return {int: np.int32, float: np.float32}.get(type(argument), getattr(argument, "dtype", None))


def _local_memory(words):
    return cl.LocalMemory(4 * words)
