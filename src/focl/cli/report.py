"""`focl report`: show saved profiles again, merged or compared."""

from pathlib import Path
from typing import Annotated

import typer

from focl.errors import ArgumentError
from focl.profiling import summary
from focl.profiling.report import Report
from focl.profiling.saved import load_trace
from focl.profiling.tables import as_json, as_text

BySize = Annotated[bool, typer.Option("--by-size", help="Split kernels by launch size.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def report(
    files: Annotated[list[Path], typer.Argument(help="Profiles saved as .json.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save them as one .json, .html or .csv.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Set two profiles side by side.")
    ] = False,
    by_size: BySize = False,
    json: Json = False,
) -> None:
    """Show saved profiles, merged into one."""
    if compare:
        if len(files) != 2 or output:
            raise ArgumentError("--compare takes two files, before and after, and no --output.")
        table = summary.comparison(load_trace(files[0]), load_trace(files[1]))
        print((as_json if json else as_text)([table]))
        return
    merged = Report(process for file in files for process in load_trace(file))
    print(render(merged, by_size=by_size, json=json))
    if output:
        merged.save(output)


def render(profile: Report, *, by_size: bool, json: bool) -> str:
    return (as_json if json else as_text)(*profile.contents(by_size=by_size))
