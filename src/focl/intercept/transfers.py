"""The program's large blocking transfers, through the runtime's staging."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from focl.driver.hooks import memory
from focl.driver.hooks.memory import Box, Bytes, HostTransfer, Span
from focl.errors import Error
from focl.intercept.queues import ForeignContext, ForeignQueue
from focl.intercept.summary import tally


def fill(context: ForeignContext, place: Span | Box, host: Bytes) -> None:
    """Give memory that no queue is using its first contents."""
    if not (context.transfers.stager.suits(host) and _move(context, place, host, True)):
        context.driver.run_errand(place.step(True, 0, host), "The write")


def staged(
    queue: ForeignQueue, transfer: HostTransfer, uploading: bool, enqueue: Callable[..., Any]
) -> Any | None:
    """The transfer's event, or None if it is for the driver. `enqueue` takes its `last_part`."""
    context = queue.scheduler
    if queue.out_of_order or not context.transfers.stager.suits(transfer.host):
        return None
    try:
        # An earlier command may be writing the host memory, too.
        (first := memory.marker(queue.raw, transfer.wait_for)).wait()
        if not _move(context, transfer.place, transfer.host, uploading):
            return None
        event = enqueue(*transfer.last_part)
    except (*memory.UNUSUAL, Error):  # PyOpenCL's own attempt has the error to raise.
        return None
    memory.StagedEvent.adopt(event, first, transfer.hostbuf)
    return event


def _move(context: ForeignContext, place: Span | Box, host: Bytes, uploading: bool) -> bool:
    stager, started = context.transfers.stager, perf_counter()
    if chunk := place.chunk(stager.chunk):
        stager.move(host, partial(place.step, uploading), uploading=uploading, chunk=chunk)
        tally.staged[uploading].add(host.size, perf_counter() - started)
    return bool(chunk)
