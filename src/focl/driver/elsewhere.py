"""Doing a device's background builds in helper processes, where its driver calls for that."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import pyopencl as cl

from focl import background
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl_cpu import name_cpu
from focl.units import GiB

if TYPE_CHECKING:
    from focl.helpers import Helpers

# Each helper has a context of its own, which takes a few hundred MiB of the device.
_MEMORY_EACH = 12 * GiB

Result = TypeVar("Result")
_Place = tuple[int, int, str]
"""The numbers of a platform and of a device, and the device's name."""


def builds_for(info: DeviceInfo) -> background.Turnstile:
    """Where the device's background builds take their turns."""
    return _helpers(info.cl)[1] if _has_helpers(info) else background.builds


def prepare(info: DeviceInfo) -> None:
    """Builds are likely soon, and a helper takes half a second to start."""
    if _has_helpers(info):
        _helpers(info.cl)[0].start(functools.partial(_warm_up, _place(info.cl)))


def is_due(info: DeviceInfo) -> bool:
    """Whether this thread's builds belong in a helper. A caller who waits is better off without."""
    return background.is_aside() and _has_helpers(info)


def call(info: DeviceInfo, work: Callable[[], Result]) -> Result:
    return _helpers(info.cl)[0].call(work, functools.partial(_warm_up, _place(info.cl)))


def binary_of(info: DeviceInfo, text: str, options: bytes) -> tuple[bytes, str] | None:
    """With the build's log. None if it fails, as only a build in this process can say why."""
    return call(info, functools.partial(_build, _place(info.cl), text, options))


def _has_helpers(info: DeviceInfo) -> bool:
    return info.quirks.builds_block and _helpers(info.cl)[0].most > 0


@functools.cache
def _helpers(device: cl.Device) -> tuple["Helpers", background.Turnstile]:
    from focl.helpers import Helpers

    helpers = Helpers(device.global_mem_size // _MEMORY_EACH)
    devices = device.platform.get_devices()
    helpers.most *= device in devices  # A helper could not find a sub-device.
    return helpers, background.Turnstile(helpers.most)


@functools.cache
def _place(device: cl.Device) -> _Place:
    platform = device.platform
    return cl.get_platforms().index(platform), platform.get_devices().index(device), device.name


@functools.cache
def _context(place: _Place) -> cl.Context:
    device = cl.get_platforms()[place[0]].get_devices()[place[1]]
    if device.name != place[2]:
        raise LookupError("The environment has changed.")
    name_cpu(device)
    return cl.Context([device])


def _warm_up(place: _Place) -> None:
    background.start(_load_compiler, "focl-imports")
    _context(place)


def _load_compiler() -> None:
    for module in ("frontend.program", "pipeline"):
        importlib.import_module(f"focl.compiler.{module}")


def _build(place: _Place, text: str, options: bytes) -> tuple[bytes, str] | None:
    context = _context(place)
    try:
        program: Any = cl._cl._Program(context, text)
        program._build(options, context.devices)
        log = program.get_build_info(context.devices[0], cl.program_build_info.LOG)
        return bytes(program.get_info(cl.program_info.BINARIES)[0]), log
    except cl.Error:
        return None
