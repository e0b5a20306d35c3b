"""An open device: its queues, its memory, and the transfers between that and the host."""

from collections.abc import Sequence
from typing import Any

from focl.driver.context import Context, RawContext
from focl.driver.discovery import DeviceInfo
from focl.driver.polling import NEVER
from focl.ndrange import Target
from focl.runtime.memory.pool import Pool
from focl.runtime.memory.region import Allocation, Block, Region
from focl.runtime.memory.sharing import SharedMemory
from focl.runtime.memory.transfer import Transfers
from focl.runtime.queues.command_queue import CommandQueue, HostQueue
from focl.runtime.queues.current import CurrentQueue
from focl.runtime.queues.registry import QueueRegistry
from focl.runtime.queues.scheduler import Scheduler


def target_of(info: DeviceInfo) -> Target:
    limits = (info.compute_units, info.max_group, info.max_group_shape, info.local_memory)
    return Target(info.type, info.vendor, *limits)


class DeviceContext(Scheduler):
    def __init__(self, info: DeviceInfo, existing: RawContext | None = None) -> None:
        """Open the device, or join a context of PyOpenCL's."""
        super().__init__(Context(info, existing))
        self.target = target_of(info)
        self.queues = QueueRegistry(self)
        self.current = CurrentQueue()
        self.host_queue = HostQueue(self)
        self.pool = Pool(self, self.queues)
        self.transfers = Transfers(self.host_queue)
        self.null = Region(Allocation(self, Block(None, 0), 0), 0, 0)
        self.null.make_pointer()
        self.freed = Region(Allocation(self, None, 0), 0, 0)
        self.shared = SharedMemory(self.host_queue, self.queues, self.null)
        self.shared_state: dict[type, Any] = {}
        """What the layers above keep for the whole device, by its class."""
        self.poison = False
        """Whether new arrays are filled with 0xFF bytes, so that reading them unwritten shows."""

    def sync(self, queues: Sequence[CommandQueue] | None = None, deadline: float = NEVER) -> None:
        """Wait for some queues, or for all. A failure on several is raised once."""
        queues = self.queues.all() if queues is None else queues
        for queue in queues:
            queue.drain(deadline)
        live = [fault for queue in queues for fault in queue.live_faults]
        self.conclude(live, [fault for queue in queues for fault in queue.take_doubtful_reads()])
