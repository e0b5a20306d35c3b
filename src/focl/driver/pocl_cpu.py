"""Telling PoCL 3.0 which CPU it runs on, when its LLVM is too old to know.

On such a CPU, as on AMD's Zen 5, LLVM answers "generic", which its own compiler then refuses as a
target. PoCL 3.0 has no setting for the name. But a device's handle points to a record that holds
it, right after the target triple, so the name is replaced there, in this process's memory only.
"""

import functools
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyopencl as cl

from focl.driver.native import address_of

_UNKNOWN = "generic"
# PoCL picks its library of built-in functions by these flags. Kernels must be built for the same
# CPU as that library, or they would pass it vectors in other registers.
_CPU_BY_FLAG = {
    "avx512f": b"skylake-avx512",
    "avx2": b"haswell",
    "f16c": b"ivybridge",
    "avx": b"sandybridge",
    "sse4_1": b"penryn",
    "sse2": b"x86-64",
}
_POINTER = struct.Struct("P")
_RECORD_BYTES = 1024


def lacks_cpu_name(device: cl.Device) -> bool:
    return "PoCL" in device.version and device.version.endswith(f"-{_UNKNOWN}")


def name_cpu(device: cl.Device) -> None:
    """Does nothing to any other device. If it fails, so does each build, which then says why."""
    if lacks_cpu_name(device):
        # Through this file, a word that is no pointer gives an error and not a crash.
        with suppress(OSError), Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            places = range(device.int_ptr, device.int_ptr + _RECORD_BYTES, _POINTER.size)
            for place in places:
                is_name = _points_to(memory, place, f"{_UNKNOWN}\0".encode())
                if is_name and _points_to(memory, place - _POINTER.size, b"x86_64-"):
                    memory.seek(place)
                    memory.write(_POINTER.pack(address_of(_this_cpu())))
                    return


def _points_to(memory: BinaryIO, place: int, text: bytes) -> bool:
    try:
        memory.seek(place)
        memory.seek(*_POINTER.unpack(memory.read(_POINTER.size)))
        return memory.read(len(text)) == text
    except (OSError, OverflowError, ValueError):
        return False


@functools.cache
def _this_cpu() -> bytes:
    flags = Path("/proc/cpuinfo").read_text("ascii", "replace").split()
    return next(name for flag, name in _CPU_BY_FLAG.items() if flag in flags)
