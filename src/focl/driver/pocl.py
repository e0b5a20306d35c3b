"""Where other drivers return an error, PoCL ends the process. So a child process goes first."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from focl.driver.discovery import DeviceInfo
from focl.errors import DeviceError

_OPEN = """
import os, sys, numpy, pyopencl as cl
from focl.driver.pocl_cpu import name_cpu
platform = next(each for each in cl.get_platforms() if each.version == sys.argv[1])
device = next(each for each in platform.get_devices() if each.name.strip() == sys.argv[2])
name_cpu(device)
context = cl.Context([device])
"""
_LAUNCH = """
queue, result = cl.CommandQueue(context), numpy.zeros(1, "i4")
flag = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
program = cl.Program(context, "kernel void mark(global int *x) { *x = 42; }").build()
program.mark(queue, (1,), None, flag)
cl.enqueue_copy(queue, result, flag)
sys.exit(int(result[0] != 42))
"""
# PoCL reads on past the end. There, these bytes make for lengths that it cannot survive.
_LOAD = """
binary = sys.stdin.buffer.read() + bytes([255]) * (1 << 20)
kernels = cl.Program(context, [device], [binary]).build().all_kernels()
os._exit(0)
"""


def require_linker(info: DeviceInfo) -> None:
    """PoCL links each kernel with the system's `ld`, at its first launch."""
    if info.is_pocl and info.type == "cpu" and not _can_link(info.cl.platform.version, info.name):
        raise DeviceError(
            f"{info.name} cannot run kernels: PoCL needs a working linker (`ld` on PATH) and the "
            "development files of libc and libgcc. Install them (Debian and Ubuntu: "
            "`apt install gcc libc6-dev`; Fedora: `dnf install gcc`), or choose another device."
        )


def require_loadable(info: DeviceInfo, binary: bytes) -> None:
    trial = [sys.executable, "-c", _OPEN + _LOAD, info.cl.platform.version, info.name]
    if info.is_pocl and not _succeeds(trial, binary):
        raise DeviceError("PoCL could not load it.")


@functools.cache
def _can_link(platform_version: str, device_name: str) -> bool:
    # The usual toolchain shows in milliseconds. PoCL may know of another, so only a launch says no.
    folders = [f"-L{library.parent}" for library in Path("/usr/lib/gcc").glob("*/*/libgcc.a")]
    link = ["ld", "-shared", "-o", os.devnull, *folders, "-lgcc", "-lc"]
    launch = [sys.executable, "-c", _OPEN + _LAUNCH, platform_version, device_name]
    return _succeeds(link) or _succeeds(launch)


def _succeeds(command: list[str], stdin: bytes = b"") -> bool:
    uncached = {**os.environ, "POCL_KERNEL_CACHE": "0"}
    try:
        ended = subprocess.run(command, input=stdin, capture_output=True, env=uncached)
    except OSError:
        return False
    return ended.returncode == 0
