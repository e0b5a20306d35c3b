"""Running a timed launch alone.

On a CPU, kernels of several queues share the cores, so each one's time says little. Taking turns
there loses nothing.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from focl.runtime.queues.command_queue import CommandQueue


class Solitude:
    """Holds back only queues that run the same workload: any other may be busy for hours."""

    def __init__(self) -> None:
        self.queues: weakref.WeakSet[CommandQueue] = weakref.WeakSet()

    @contextmanager
    def on(self, queue: CommandQueue) -> Iterator[None]:
        """Call under the device's lock."""
        others = self._rivals(queue)
        queue.follow([other.fence for other in others])
        yield
        launched = queue.fence
        for other in others:
            other.follow([launched])

    def _rivals(self, queue: CommandQueue) -> list[CommandQueue]:
        context = queue.scheduler
        if not context.target.is_cpu:
            return []
        # A user event, perhaps one of PyOpenCL's, could turn a needless wait into a hang.
        if context.gated or any(each.shared for each in context.queues.all()):
            return []
        return [each for each in self.queues if each is not queue]
