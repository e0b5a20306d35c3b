"""Copies of a launch's arguments to experiment on, and comparing two of them on the device."""

import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from focl.driver.build import Build
from focl.errors import OutOfMemoryError
from focl.profiling.records import Command
from focl.runtime.kernels.entry import Entry
from focl.runtime.kernels.geometry import round_up
from focl.runtime.kernels.site import Call
from focl.runtime.memory import on_device, transfer
from focl.runtime.memory.region import Allocation, Region
from focl.tuning.tiling import Box
from focl.units import format_bytes

if TYPE_CHECKING:
    from focl.runtime.engine import Engine
    from focl.runtime.kernels.kernel import Kernel

_LANES = 16
_COMPARE = """
kernel void compare(global const T *expected, global const T *actual, ulong count,
                    float tolerance, global uchar *findings) {
    size_t id = get_global_id(0), first = 16 * id;
    bool agree = true, blank = true;
    if (first + 16 <= count) {
        T16 e = ((global const T16 *)expected)[id], a = ((global const T16 *)actual)[id];
        agree = all(AGREE(e, a));
        blank = all(e == (T)0);
    } else {
        for (size_t i = first; i < count; i++) {
            agree &= AGREE(expected[i], actual[i]);
            blank &= expected[i] == 0;
        }
    }
    if (!agree) findings[0] = 1;
    if (!blank && !findings[1]) findings[1] = 1;
}
"""
_EXACT = "(e == a)"
_CLOSE = "((e == a) | (isnan(e) & isnan(a)) | (isfinite(e) & (fabs(e - a) <= MARGIN(e))))"
_ELEMENTS = {"uchar": 1, "float": 4, "double": 8}

_comparers: "weakref.WeakKeyDictionary[Engine, dict[str, Build]]" = weakref.WeakKeyDictionary()


class Outcome(Enum):
    MATCHED = auto()
    BLANK = auto()
    """Both are zero throughout, which shows little."""
    DIFFERED = auto()


class Scratch:
    """A call's values, with copies in place of all that it may write. Overlaps are kept."""

    def __init__(self, call: Call) -> None:
        self.values = call.values
        self._call = call
        self._copies: list[tuple[Region, Region]] = []

    def restore(self) -> None:
        for original, copy in self._copies:
            on_device.copy(original, copy, "")

    def _allocate(self) -> None:
        values = list(self.values)
        for allocation, places in _written_allocations(self._call).items():
            start = min(values[place].start for place in places)
            nbytes = max(values[place].stop for place in places) - start
            copy = _spare(allocation.engine, nbytes)
            self._copies.append((Region(allocation, start, nbytes), copy))
            for place in places:
                values[place] = copy.part(values[place].start - start, values[place].nbytes)
                if values[place].pointer is None:
                    values[place].make_pointer()
        self.values = tuple(values)

    def _release(self) -> None:
        """The driver frees the memory once the commands that use it have run."""
        for _, copy in self._copies:
            copy.free()
        self.values = ()
        self._call.stream.engine.memory._take_back()


@contextmanager
def scratch_copy(call: Call) -> Iterator[Scratch]:
    """Raises `OutOfMemoryError` unless the device has plenty to spare."""
    scratch = Scratch(call)
    try:
        scratch._allocate()
        scratch.restore()
        yield scratch
    finally:
        scratch._release()


class Comparer:
    """Compares what a kernel wrote: bit for bit, or floating-point arrays within a tolerance."""

    def __init__(self, kernel: "Kernel", tolerance: float) -> None:
        self._engine = kernel.engine
        self._tolerance = tolerance
        self._builds = _comparers.setdefault(kernel.engine, {})
        floating = {"f": "float", "d": "double"} if tolerance else {}
        self._elements = {
            place: floating.get(kernel.parameters[place].slot.ctype.dtype.base.char, "uchar")
            for place in _written_places(kernel)
        }

    @property
    def ready(self) -> bool:
        return set(self._elements.values()) <= self._builds.keys()

    def build(self) -> None:
        for element in set(self._elements.values()) - self._builds.keys():
            lines = [
                "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" * (element == "double"),
                f"typedef {element} T; typedef {element}16 T16;",
                "#define MARGIN(e) ((T)tolerance * (1 + fabs(e)))",
                f"#define AGREE(e, a) {_EXACT if element == 'uchar' else _CLOSE}",
            ]
            self._builds[element] = Build(self._engine.context, "\n".join([*lines, _COMPARE]), [])

    def compare(self, call: Call, expected: Scratch, actual: Scratch) -> Outcome:
        findings = _spare(self._engine, 2)
        on_device.fill(findings, b"\0", "")
        group = min(256, self._engine.device.target.largest_group)
        for place, element in self._elements.items():
            pair = expected.values[place], actual.values[place]
            if count := pair[0].nbytes // _ELEMENTS[element]:
                box = Box((0,), (round_up(-(-count // _LANES), group),), (group,))
                numbers = struct.pack("Q", count), struct.pack("f", self._tolerance)
                entry = Entry(self._builds[element].kernel("compare"), [])
                step = entry.step(box, (*pair, *numbers, findings))
                accesses = [(pair[0], False), (pair[1], False), (findings, True)]
                call.stream.submit(Command("kernel", ""), accesses, [step])
        found = np.zeros(2, np.uint8)
        transfer.start(Command("read", ""), findings, found).wait()
        findings.free()
        differed, substantial = found
        return Outcome.DIFFERED if differed else Outcome.MATCHED if substantial else Outcome.BLANK


def _spare(engine: "Engine", nbytes: int) -> Region:
    if region := engine.memory._try_scratch(nbytes):
        return region
    raise OutOfMemoryError(
        f"Tuning needs a scratch copy of {format_bytes(nbytes)}, and {engine.info.name} has too "
        "little to spare. Tune with smaller arrays, or free some."
    )


def _written_places(kernel: "Kernel") -> list[int]:
    """Of a kernel that is not understood, even a `const` array may be written."""
    return [
        place
        for place, _ in kernel.accesses
        if kernel.facts.may_write(place)
        and kernel.parameters[place].slot.declaration.space == "global"
    ]


def _written_allocations(call: Call) -> dict[Allocation, list[int]]:
    """Each allocation that may be written, with the places of all the arguments that lie in it."""
    kernel, values = call.site.kernel, call.values
    found: dict[Allocation, list[int]] = {
        values[place].allocation: [] for place in _written_places(kernel) if values[place].nbytes
    }
    for place, _ in kernel.accesses:
        if values[place].nbytes and values[place].allocation in found:
            found[values[place].allocation].append(place)
    return found
