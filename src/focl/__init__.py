"""Call OpenCL kernels like functions: checked, ordered, self-tuning and profiled."""

import importlib
from typing import TYPE_CHECKING, Any

from focl.api.array import Array, swap
from focl.api.device import Device
from focl.api.events import Event, wait
from focl.api.interop import from_pyopencl
from focl.api.kernel import Kernel
from focl.api.program import Program
from focl.api.queue import Queue
from focl.api.selection import device, devices
from focl.config.settings import Config, configure
from focl.config.thresholds import Thresholds
from focl.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    KernelError,
    OutOfMemoryError,
    WaitTimeoutError,
)
from focl.ndrange import round_up
from focl.runtime.launch.parameters import Local

if TYPE_CHECKING:
    from focl.api.profile import Profile
    from focl.bench.timing import benchmark, compare

__version__ = "0.1.0"
__all__ = [
    "ArgumentError", "Array", "CompileError", "Config", "Device", "DeviceError", "Error", "Event",
    "Kernel", "KernelError", "Local", "OutOfMemoryError", "Profile", "Program", "Queue",
    "Thresholds", "WaitTimeoutError", "benchmark", "compare", "configure", "device", "devices",
    "from_pyopencl", "round_up", "swap", "wait",
]  # fmt: skip

# Loaded on first use, so that a program which needs none of them starts sooner.
_LAZY = {
    "benchmark": "focl.bench.timing",
    "compare": "focl.bench.timing",
    "Profile": "focl.api.profile",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'focl' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
