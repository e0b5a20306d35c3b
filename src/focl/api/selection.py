"""Finding devices, and choosing one."""

import copyreg
import os
import re
import threading
from collections.abc import Collection, Sequence
from typing import Any, Literal

from focl.api import mpi
from focl.api.device import Device
from focl.config.settings import settings
from focl.driver import discovery
from focl.errors import ArgumentError, DeviceError
from focl.runtime import lifecycle

SortKey = Literal["compute_units", "memory", "clock"]

_TYPES = ("gpu", "cpu", "accelerator")
_SORT_KEYS = ("compute_units", "memory", "clock")
_SELECTOR = re.compile(r"(?:#(\d{1,9})(?:\s+|$))?(.*)", re.DOTALL)

_found: list[Device] = []
_searching = threading.Lock()


def devices(
    type: str | None = None,
    vendor: str | None = None,
    name: str | None = None,
    extensions: str | Sequence[str] = (),
    sort_by: SortKey | None = None,
) -> list[Device]:
    """The devices that pass every filter: the best first, or the largest by `sort_by`.

    `vendor` and `name` match any part, in any case.
    """
    if type is not None and str(type).lower() not in _TYPES:
        raise ArgumentError(f"A device type is one of {', '.join(_TYPES)}; got {type!r}.")
    if sort_by is not None and sort_by not in _SORT_KEYS:
        raise ArgumentError(f"sort_by is one of {', '.join(_SORT_KEYS)}; got {sort_by!r}.")
    if not isinstance(extensions, Collection | None):
        raise ArgumentError(f"extensions is a list of names, got {extensions!r}.")
    needed = set(extensions.split() if isinstance(extensions, str) else extensions or ())
    chosen = [
        each
        for each in _all_devices()
        if _contains(each.type, type) and _contains(each.vendor, vendor)
        if _contains(each.name, name) and needed.issubset(each.info.extensions)
    ]
    return sorted(chosen, key=lambda each: -getattr(each.info, sort_by)) if sort_by else chosen


def device(selector: str | None = None) -> Device:
    """The device that `selector`, FOCL_DEVICE or PYOPENCL_CTX names, or else the best one.

    A selector is "gpu", "cpu", "accelerator", or part of a device's, vendor's or platform's name.
    "#1 text" is the second match.
    """
    everything = _all_devices()
    if not everything:
        raise _no_device("No OpenCL device was found")
    if selector is not None:
        return _select(selector, "")
    if configured := settings().device:
        return _select(configured, " (from FOCL_DEVICE)")
    if answers := os.environ.get("PYOPENCL_CTX"):
        try:
            chosen = discovery.pyopencl_choice(answers)
        except DeviceError as error:
            raise _no_device(str(error)) from error
        return next((each for each in everything if each.cl == chosen), everything[0])
    return _for_this_rank(everything)


def _select(selector: str, origin: str) -> Device:
    if not isinstance(selector, str):
        raise ArgumentError(f'A device selector is text, such as "gpu" or "#1"; got {selector!r}.')
    parts = _SELECTOR.fullmatch(selector.strip())
    assert parts
    index, text = int(parts[1] or 0), parts[2]
    if text.lower() in _TYPES:
        matches = devices(type=text)
    else:
        matches = devices(name=text) or [
            each for each in devices() if _contains(f"{each.vendor}\n{_platform(each)}", text)
        ]
    if index >= len(matches):
        count = f": {len(matches)} match, counted from #0" if matches else ""
        raise _no_device(f"No device matches {selector!r}{origin}{count}")
    return matches[index] if parts[1] else _for_this_rank(matches)


def _for_this_rank(ranked: list[Device]) -> Device:
    """The best device. The MPI ranks of one machine share out those of its kind."""
    kinds = [(each.type, each.info.platform, each.info.driver) for each in ranked]
    peers = [each for each, kind in zip(ranked, kinds, strict=True) if kind == kinds[0]]
    return peers[mpi.local_rank() % len(peers)]


def _all_devices() -> list[Device]:
    lifecycle.claim_driver()
    with _searching:
        if not _found:
            _found.extend(sorted(map(Device, discovery.discover()), key=_rank))
    return _found


def _rank(device: Device) -> tuple[int, ...]:
    info = device.info
    power = info.compute_units * info.clock
    return _TYPES.index(info.type), info.embedded, not info.discrete, -power


def _platform(device: Device) -> str:
    return device.info.platform + " (PoCL)" * device.info.is_pocl


def _contains(text: str, part: str | None) -> bool:
    return part is None or str(part).casefold() in text.casefold()


def _recipe(chosen: Device) -> tuple[Any, ...]:
    """A pickle names a device, as another process has to open its own."""
    kind = chosen.name, chosen.info.platform
    handles = [each.cl for each in _of_kind(*kind)]
    return _restored, (*kind, handles.index(chosen.cl) if chosen.cl in handles else 0)


def _restored(name: str, platform: str, number: int) -> Device:
    alike = _of_kind(name, platform)
    return alike[number % len(alike)] if alike else device()


def _of_kind(name: str, platform: str) -> list[Device]:
    return [each for each in _all_devices() if (each.name, each.info.platform) == (name, platform)]


copyreg.pickle(Device, _recipe)


def _no_device(problem: str) -> DeviceError:
    found = [
        f"\n  #{i} {each.name} ({each.type}, {_platform(each)})" for i, each in enumerate(_found)
    ]
    return DeviceError(
        f"{problem}.\nLooked for drivers in: {'; '.join(discovery.places_searched())}.\n"
        f"Found:{''.join(found) or ' no device.'}\n{discovery.INSTALL_ADVICE}"
    )
