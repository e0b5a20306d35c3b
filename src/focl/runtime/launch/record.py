"""The device memory in which a checked kernel reports."""

import struct
from typing import NamedTuple

import numpy as np

from focl.compiler.failure import BUFFER_BYTES, RECORD
from focl.driver import native, steps
from focl.driver.context import Context

_OPERATION = "A check for failed assertions"


class FailureRecord:
    """Hazard tracking leaves it out, or it would put all of a program's launches in one line."""

    def __init__(self, driver: Context) -> None:
        self._driver = driver
        self._buffer = driver.allocate(BUFFER_BYTES)
        self.pointer = native.handle_bytes(self._buffer.int_ptr)
        self.clear()

    def clear(self) -> None:
        blank = steps.Write(self._buffer.int_ptr, 0, bytes(RECORD.itemsize))
        self._driver.run_errand(blank, _OPERATION)

    def read(self) -> np.void:
        host = np.empty(1, RECORD)
        self._driver.run_errand(
            steps.Read(self._buffer.int_ptr, 0, host.view(np.uint8)), _OPERATION
        )
        record: np.void = host[0]
        return record

    def ticket(self, launch: int = 0) -> "Ticket":
        return Ticket(self, struct.pack("I", launch))


class Ticket(NamedTuple):
    """What a checked launch is given after its arguments."""

    record: FailureRecord
    launch: bytes
    """The number that it writes in the record, to say that it was the one."""
