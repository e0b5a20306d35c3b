"""Which devices the installed drivers offer, and what each can do."""

import functools
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyopencl as cl

from focl.driver.pocl_cpu import name_cpu
from focl.driver.quirks import NVIDIA, POCL, Quirks, quirks_of
from focl.driver.status import translating
from focl.errors import DeviceError, Error

DeviceType = Literal["gpu", "cpu", "accelerator"]

_LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
# The only build that pocl-binary-distribution 3.0 ships.
_EMBEDDED_VERSION = "PoCL 3.0-rc2"
_EXACT_DIVISION = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT

INSTALL_ADVICE = (
    "For a GPU, install its vendor's driver with OpenCL 1.2 or later (NVIDIA's driver, AMD's ROCm "
    "runtime, intel-opencl-icd). For the CPU, install your system's PoCL (Debian: "
    'pocl-opencl-icd; Alpine: pocl), or run `pip install ".[intel]"` in focl\'s source folder.'
)


@dataclass(frozen=True)
class DeviceInfo:
    """A device's identity and limits. Sizes are bytes, and the clock is in MHz."""

    name: str
    type: DeviceType
    vendor: str
    platform: str
    driver: str
    embedded: bool
    """It belongs to the PoCL that comes with focl."""
    discrete: bool
    """It has memory of its own, so transfers cross a bus."""
    compute_units: int
    clock: int
    memory: int
    max_allocation: int
    local_memory: int
    constant_memory: int
    alignment: int
    max_group: int
    max_group_shape: tuple[int, ...]
    address_bits: int
    doubles: bool
    exact_division: bool
    """It can be told to round single-precision division and square roots correctly."""
    compiler: bool
    out_of_order: bool
    uneven_groups: bool
    """From OpenCL C 2.0 on, its last work-groups may be smaller than the others."""
    extensions: tuple[str, ...] = field(repr=False)
    cl: "cl.Device" = field(repr=False, compare=False)

    @property
    def is_nvidia(self) -> bool:
        return self.platform == NVIDIA

    @functools.cached_property
    def quirks(self) -> Quirks:
        return quirks_of(self.platform, self.vendor, self.type)

    @property
    def max_offset(self) -> int:
        return (1 << min(self.quirks.offset_bits, self.address_bits)) - 1

    @property
    def id_bits(self) -> int:
        return min(self.quirks.range_bits, self.address_bits)

    @property
    def is_pocl(self) -> bool:
        return self.platform == POCL


def describe(device: cl.Device) -> DeviceInfo:
    with translating("Querying a device"):
        name_cpu(device)
        kind = type_of(device)
        extensions = tuple(device.extensions.split())
        ordering = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        return DeviceInfo(
            name=device.name.strip(),
            type=kind,
            vendor=device.vendor.strip(),
            platform=device.platform.name,
            driver=device.driver_version,
            embedded=_EMBEDDED_VERSION in device.platform.version,
            discrete=kind != "cpu" and not device.host_unified_memory,
            compute_units=device.max_compute_units,
            clock=device.max_clock_frequency,
            memory=device.global_mem_size,
            max_allocation=device.max_mem_alloc_size,
            local_memory=device.local_mem_size,
            constant_memory=device.max_constant_buffer_size,
            alignment=device.mem_base_addr_align // 8,
            max_group=device.max_work_group_size,
            max_group_shape=tuple(device.max_work_item_sizes),
            address_bits=device.address_bits,
            doubles="cl_khr_fp64" in extensions or "cl_amd_fp64" in extensions,
            exact_division=bool(device.single_fp_config & _EXACT_DIVISION),
            compiler=bool(device.compiler_available),
            out_of_order=bool(device.queue_properties & ordering),
            uneven_groups=_has_uneven_groups(device),
            extensions=extensions,
            cl=device,
        )


def type_of(device: cl.Device) -> DeviceType:
    if device.type & cl.device_type.CPU:
        return "cpu"
    return "gpu" if device.type & cl.device_type.GPU else "accelerator"


def _has_uneven_groups(device: cl.Device) -> bool:
    if device.version.startswith(("OpenCL 1.", "OpenCL 2.")):
        return device.version.startswith("OpenCL 2.")
    return bool(getattr(device, "non_uniform_work_group_support", False))


def discover() -> list[DeviceInfo]:
    """Every device once, in the loader's order."""
    # The "intel" extra installs Intel's CPU runtime where no loader looks.
    if (intel := Path(sys.prefix, "lib", "libintelocl.so")).exists():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(intel))
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # The loader reports "no platform" as an error.
        return []
    # A driver named by two ICD files is loaded once, so it repeats the same handles.
    return list({info.cl.int_ptr: info for each in platforms for info in _offered(each)}.values())


def _offered(platform: cl.Platform) -> list[DeviceInfo]:
    try:
        return [describe(device) for device in platform.get_devices() if _is_usable(device)]
    except (cl.Error, Error):  # One broken driver must not hide the others.
        return []


def _is_usable(device: cl.Device) -> bool:
    """Before OpenCL 1.2, as in Mesa's Clover, calls that focl needs are null pointers."""
    return bool(device.available) and not device.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))


def pyopencl_choice(answers: str) -> cl.Device:
    """The device that a PYOPENCL_CTX value selects."""
    try:
        return cl.choose_devices(interactive=False, answers=answers.split(":"))[0]
    except (RuntimeError, cl.Error) as error:
        raise DeviceError(f"PYOPENCL_CTX={answers!r} selects no device: {error}.") from error


def places_searched() -> list[str]:
    """Where the loader looks for drivers."""
    variables = [f"{name}={os.environ[name]}" for name in _LOADER_VARIABLES if name in os.environ]
    return [*variables, "the system's list (on Linux, /etc/OpenCL/vendors)", "PyOpenCL's folder"]
