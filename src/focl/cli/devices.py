"""`focl devices`"""

from typing import Annotated, Any

import typer

import focl
from focl.cli.output import JsonOption, show
from focl.driver.discovery import places_searched
from focl.driver.pocl import require_linker
from focl.profiling.tables import Table
from focl.units import format_bytes

_COLUMNS: dict[str, Any] = {
    "selector": str, "default": {True: "*", False: ""}.get, "name": str, "type": str,
    "vendor": str, "platform": str, "driver": str, "compute units": "{}".format,
    "clock": "{} MHz".format, "memory": format_bytes, "local memory": format_bytes,
    "largest group": "{}".format, "doubles": {True: "yes", False: "no"}.get,
}  # fmt: skip


def devices(
    type: Annotated[str | None, typer.Option(help="gpu, cpu or accelerator.")] = None,
    vendor: Annotated[str | None, typer.Option(help="Part of a vendor's name.")] = None,
    name: Annotated[str | None, typer.Option(help="Part of a device's name.")] = None,
    extension: Annotated[list[str] | None, typer.Option(help="One that it must have.")] = None,
    sort_by: Annotated[str | None, typer.Option(help="compute_units, memory or clock.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List extensions.")] = False,
    json: JsonOption = False,
) -> None:
    """List the OpenCL devices, best first."""
    key: Any = sort_by
    listed = focl.devices(type, vendor, name, extension or (), key)
    everything = focl.devices()
    notes = [f"Looked for drivers in: {'; '.join(places_searched())}."]
    try:
        default = focl.device()
    except focl.DeviceError as error:
        if not everything:
            raise
        default, notes = None, str(error).splitlines()
    for device in listed:
        try:
            require_linker(device.info)
        except focl.DeviceError as error:
            notes.append(str(error))
    rows = [_row(each, everything.index(each), each is default) for each in listed]
    columns = _COLUMNS | {"extensions": " ".join} if verbose or json else _COLUMNS
    show([Table("Devices", columns, [row[: len(columns)] for row in rows])], notes, json=json)


def _row(device: focl.Device, index: int, is_default: bool) -> tuple[object, ...]:
    info = device.info
    platform = info.platform + " (embedded)" * info.embedded
    identity = (f"#{index}", is_default, info.name, info.type, info.vendor, platform, info.driver)
    sizes = (info.compute_units, info.clock, info.memory, info.local_memory, info.max_group)
    return *identity, *sizes, info.doubles, info.extensions
