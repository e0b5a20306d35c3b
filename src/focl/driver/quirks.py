"""Where drivers depart from the specification, or from each other."""

import os
from typing import NamedTuple

POCL = "Portable Computing Language"
NVIDIA = "NVIDIA CUDA"

# Each changes the code that some driver builds from the same text and options.
_BUILD_VARIABLES = (
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "AMD_OCL_LINK_OPTIONS",
    "AMD_OCL_LINK_OPTIONS_APPEND",
    "CL_CONFIG_CPU_TARGET_ARCH",
    "CL_CONFIG_CPU_VECTORIZER_MODE",
    "CL_CONFIG_USE_VECTORIZER",
    "GPU_ENABLE_WAVE32_MODE",
    "GPU_ENABLE_WGP_MODE",
    "InjectApiBuildOptions",
    "OCLGRIND_BUILD_OPTIONS",
    "OverrideDefaultFP64Settings",
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_KERNELLIB_NAME",
    "POCL_LLVM_CPU_NAME",
    "POCL_WORK_GROUP_METHOD",
)


class Quirks(NamedTuple):
    """The defaults are all that the specification lets a program rely on."""

    offset_bits: int = 64
    """A larger global offset or id is cut short, with no error."""
    range_bits: int = 64
    """So is a larger global size."""
    holds_commands: bool = False
    """Nothing starts until the queue is flushed."""
    fills: bool = True
    """`clEnqueueFillBuffer` writes the right values."""
    tick: float = 1.0
    """The nanoseconds in one unit of an event's timestamps."""
    concurrent_views: bool = False
    """One queue may write a buffer while another uses other bytes of it through a sub-buffer."""
    exact_arithmetic: bool = False
    """The compiler divides exactly, and fuses a product and a sum only within one expression."""
    sound_loops: bool = True
    """Vectorising across work-items keeps the results of a loop with a hint or a branch."""
    builds_block: bool = False
    """A build holds up the context's launches, and every other build in the process."""
    device_fence: str = ""
    """The statement that orders memory between work-groups, if running ones can wait for others."""


# The first row whose platform, vendor and type are all part of the device's applies.
_TABLE = {
    (NVIDIA, "", ""): Quirks(
        offset_bits=31,
        concurrent_views=True,
        builds_block=True,
        device_fence='asm volatile("fence.acq_rel.gpu;" ::: "memory")',
    ),
    (POCL, "", "cpu"): Quirks(concurrent_views=True, exact_arithmetic=True),
    # It reorders the sums of a loop with an unrolling hint, and can mix up the lanes of a counter.
    ("Intel", "", "cpu"): Quirks(concurrent_views=True, exact_arithmetic=True, sound_loops=False),
    ("Intel", "", "gpu"): Quirks(offset_bits=32, range_bits=32, holds_commands=True),
    # Apple silicon counts Mach ticks, at 24 MHz.
    ("Apple", "Apple", ""): Quirks(fills=False, tick=125 / 3),
}


def quirks_of(platform: str, vendor: str, type: str) -> Quirks:
    for row, quirks in _TABLE.items():
        if all(part in whole for part, whole in zip(row, (platform, vendor, type), strict=True)):
            return quirks
    return Quirks()


def build_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
