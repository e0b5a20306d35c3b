"""Call OpenCL kernels like functions: checked, ordered, self-tuning and profiled."""

import importlib
from typing import TYPE_CHECKING, Any

from focl.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    KernelError,
    OutOfMemoryError,
    OutOfRangeError,
    UnknownKernelError,
    UnknownSizeError,
    UnreadAxisError,
    WaitTimeoutError,
)

if TYPE_CHECKING:
    from focl.api.array import Array, swap
    from focl.api.device import Device
    from focl.api.events import Event, wait
    from focl.api.image import Image
    from focl.api.interop import from_pyopencl
    from focl.api.kernel import Kernel
    from focl.api.profile import Profile
    from focl.api.program import Program
    from focl.api.queue import Queue
    from focl.api.selection import device, devices
    from focl.bench.timing import benchmark, compare
    from focl.config.settings import Config, configure
    from focl.config.thresholds import Thresholds
    from focl.intercept.activation import accelerate
    from focl.ndrange import round_up
    from focl.runtime.launch.parameters import Local

__version__ = "0.1.0"

__all__ = [
    "ArgumentError", "Array", "CompileError", "Config", "Device", "DeviceError", "Error", "Event",
    "Image", "Kernel", "KernelError", "Local", "OutOfMemoryError", "OutOfRangeError", "Profile",
    "Program", "Queue", "Thresholds", "UnknownKernelError", "UnknownSizeError", "UnreadAxisError",
    "WaitTimeoutError", "accelerate", "benchmark", "compare", "configure", "device", "devices",
    "from_pyopencl", "round_up", "swap", "wait",
]  # fmt: skip

# Loaded on first use. A program under `focl run` needs none of them, and imports NumPy and PyOpenCL
# when it chooses to.
_LAZY = {
    "api.array": ("Array", "swap"),
    "api.device": ("Device",),
    "api.events": ("Event", "wait"),
    "api.image": ("Image",),
    "api.interop": ("from_pyopencl",),
    "api.kernel": ("Kernel",),
    "api.profile": ("Profile",),
    "api.program": ("Program",),
    "api.queue": ("Queue",),
    "api.selection": ("device", "devices"),
    "bench.timing": ("benchmark", "compare"),
    "config.settings": ("Config", "configure"),
    "config.thresholds": ("Thresholds",),
    "intercept.activation": ("accelerate", "load_ipython_extension"),
    "ndrange": ("round_up",),
    "runtime.launch.parameters": ("Local",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"focl.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'focl' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
