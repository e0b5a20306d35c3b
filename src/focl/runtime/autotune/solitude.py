"""Running a timed launch alone.

On a CPU, kernels of several queues share the cores, so each one's time says little. Taking turns
there loses nothing.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from focl.runtime.queues.stream import Stream


class Solitude:
    """Holds back only queues that run the same workload: any other may be busy for hours."""

    def __init__(self) -> None:
        self.streams: weakref.WeakSet[Stream] = weakref.WeakSet()

    @contextmanager
    def on(self, stream: Stream) -> Iterator[None]:
        """Call under the device's lock."""
        others = self._rivals(stream)
        stream.follow([other.fence for other in others])
        yield
        launched = stream.fence
        for other in others:
            other.follow([launched])

    def _rivals(self, stream: Stream) -> list[Stream]:
        engine = stream.engine
        if not engine.device.target.is_cpu:
            return []
        # A user event, perhaps one of PyOpenCL's, could turn a needless wait into a hang.
        if engine.gated or any(each.shared for each in engine.streams):
            return []
        return [each for each in self.streams if each is not stream]
