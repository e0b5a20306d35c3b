"""Whether two launches wrote the same: bit for bit, or floats within a tolerance."""

import struct
import weakref
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from focl.driver.build import Build
from focl.profiling.records import Command
from focl.runtime.autotune.scratch import Scratch, spare, written_places
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.geometry import round_up
from focl.runtime.memory import on_device
from focl.runtime.memory.host import Bytes
from focl.runtime.memory.region import Region
from focl.tuning.tiling import Box
from focl.units import MiB

if TYPE_CHECKING:
    from focl.runtime.context import DeviceContext
    from focl.runtime.launch.kernel import Kernel

_LANES = 16
_COMPARE = """
kernel void compare(global const T *expected, global const T *actual, ulong count,
                    float tolerance, global uchar *findings) {
    size_t id = get_global_id(0), first = 16 * id;
    bool agree = true, blank = true;
    if (sizeof(T) == 1 && first + 16 <= count) {
        uint4 e = ((global const uint4 *)expected)[id], a = ((global const uint4 *)actual)[id];
        agree = all(e == a);
        blank = all(e == 0u);
    } else {
        for (size_t i = first; i < first + 16 && i < count; i++) {
            T e = expected[i], a = actual[i];
            agree &= e == a || CLOSE;
            blank &= e == 0;
        }
    }
    if (!agree) findings[0] = 1;
    if (!blank && !findings[1]) findings[1] = 1;
}
"""
_CLOSE = "(isnan(e) ? isnan(a) : isfinite(e) && fabs(e - a) <= tolerance * (1 + fabs(e)))"
_DTYPES = {"uchar": "u1", "float": "f4", "double": "f8"}
_HOST_PIECE = MiB

_comparers: "weakref.WeakKeyDictionary[DeviceContext, dict[str, Build]]" = (
    weakref.WeakKeyDictionary()
)


class Outcome(Enum):
    MATCHED = auto()
    BLANK = auto()
    """Both are zero throughout, which shows little."""
    DIFFERED = auto()


class Comparer:
    """Compares on the device. On a CPU, NumPy is as near to the data and needs no build."""

    def __init__(self, kernel: "Kernel", tolerance: float) -> None:
        self._context = context = kernel.context
        self._tolerance = tolerance
        self._default = kernel.module.device.default_queue
        self._on_host = context.target.is_cpu
        self._builds = _comparers.setdefault(context, {})
        floating = {"f": "float", "d": "double"} if tolerance else {}
        self._elements = {
            place: floating.get(kernel.parameters[place].slot.ctype.dtype.base.char, "uchar")
            for place in written_places(kernel)
        }

    @property
    def unbuilt(self) -> set[str]:
        return set() if self._on_host else set(self._elements.values()) - self._builds.keys()

    def build(self) -> None:
        for element in self.unbuilt:
            lines = [
                "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" * (element == "double"),
                f"typedef {element} T;",
                f"#define CLOSE {'false' if element == 'uchar' else _CLOSE}",
            ]
            self._builds[element] = Build(self._context.driver, "\n".join([*lines, _COMPARE]), [])

    def compare(self, expected: Scratch, actual: Scratch) -> Outcome:
        """Waits for both launches."""
        compare = self._compare_on_host if self._on_host else self._compare_on_device
        findings = [
            finding
            for place, element in self._elements.items()
            if expected.values[place].nbytes
            for finding in compare(expected.values[place], actual.values[place], element)
        ]
        if Outcome.DIFFERED in findings:
            return Outcome.DIFFERED
        return Outcome.MATCHED if Outcome.MATCHED in findings else Outcome.BLANK

    def _compare_on_device(
        self, expected: Region, actual: Region, element: str
    ) -> Iterator[Outcome]:
        context, count = self._context, expected.nbytes // np.dtype(_DTYPES[element]).itemsize
        findings = spare(context, 2)
        queue = context.current.get() or self._default
        on_device.fill(queue, findings, b"\0", "")
        group = min(256, context.target.largest_group)
        box = Box((0,), (round_up(count // _LANES + 1, group),), (group,))
        numbers = struct.pack("Q", count), struct.pack("f", self._tolerance)
        entry = Entry(self._builds[element].kernel("compare"), [])
        step = entry.step(box, (expected, actual, *numbers, findings))
        accesses = [(expected, False), (actual, False), (findings, True)]
        queue.submit(Command("kernel", ""), accesses, [step])
        differed, substantial = _fetch(queue, findings)
        findings.free()
        yield _outcome(differed, substantial)

    def _compare_on_host(self, expected: Region, actual: Region, element: str) -> Iterator[Outcome]:
        tolerance = self._tolerance
        for start in range(0, expected.nbytes, _HOST_PIECE):
            piece = (start, min(_HOST_PIECE, expected.nbytes - start))
            right, got = (
                _fetch(self._context.current.get() or self._default, each.part(*piece)).view(
                    _DTYPES[element]
                )
                for each in (expected, actual)
            )
            if element == "uchar":
                agree = np.array_equal(got, right)
            else:
                with np.errstate(all="ignore"):
                    agree = np.allclose(got, right, tolerance, tolerance, equal_nan=True)
            yield _outcome(not agree, right.any())


def _fetch(queue, region: Region) -> Bytes:
    """A read that, unlike the user's, reports no failure of another kernel."""
    host = np.empty(region.nbytes, np.uint8)
    queue.scheduler.transfers.start(queue, Command("read", ""), region, host).wait()
    return host


def _outcome(differed: object, substantial: object) -> Outcome:
    return Outcome.DIFFERED if differed else Outcome.MATCHED if substantial else Outcome.BLANK
