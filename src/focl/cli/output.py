"""The options and the output that commands share."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from focl.profiling.tables import Table, as_json, as_text

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", "-d", help='"gpu", "cpu", part of a name, or "#1 text".'),
]


def output_option(help: str) -> Any:
    return typer.Option("--output", "-o", help=f"{help} Can be repeated.")


def show(tables: Iterable[Table], notes: Iterable[str] = (), *, json: bool) -> None:
    typer.echo((as_json if json else as_text)(tables, notes))
