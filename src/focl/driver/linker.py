"""PoCL links each kernel with the system's `ld`, and aborts the process if that fails."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from focl.driver.discovery import DeviceInfo
from focl.errors import DeviceError

_TRIAL = """
import sys, numpy, pyopencl as cl
platform = next(each for each in cl.get_platforms() if each.version == sys.argv[1])
queue = cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)[:1]))
flag, result = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4), numpy.zeros(1, "i4")
program = cl.Program(queue.context, "kernel void mark(global int *x) { *x = 42; }").build()
program.mark(queue, (1,), None, flag)
cl.enqueue_copy(queue, result, flag)
sys.exit(int(result[0] != 42))
"""


def require_linker(info: DeviceInfo) -> None:
    if info.is_pocl and info.type == "cpu" and not _can_link(info.cl.platform.version):
        raise DeviceError(
            f"{info.name} cannot run kernels: PoCL needs a working linker (`ld` on PATH) and the "
            "development files of libc and libgcc. Install them (Debian and Ubuntu: "
            "`apt install gcc libc6-dev`; Fedora: `dnf install gcc`), or choose another device."
        )


@functools.cache
def _can_link(platform_version: str) -> bool:
    # The usual toolchain shows in milliseconds. PoCL may know of another, so only a real launch,
    # in a process that can afford to abort, says no.
    folders = [f"-L{library.parent}" for library in Path("/usr/lib/gcc").glob("*/*/libgcc.a")]
    link = ["ld", "-shared", "-o", os.devnull, *folders, "-lgcc", "-lc"]
    return _succeeds(link) or _succeeds([sys.executable, "-c", _TRIAL, platform_version])


def _succeeds(command: list[str]) -> bool:
    uncached = {**os.environ, "POCL_KERNEL_CACHE": "0"}
    try:
        return subprocess.run(command, capture_output=True, env=uncached).returncode == 0
    except OSError:
        return False
