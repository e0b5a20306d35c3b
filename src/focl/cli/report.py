"""`focl report`: show saved profiles again, merged or compared."""

from pathlib import Path
from typing import Annotated

import typer

from focl.cli.output import JsonOption, output_option, show
from focl.errors import ArgumentError
from focl.files import checked_destination
from focl.profiling import summary
from focl.profiling.report import SUFFIXES, Report
from focl.profiling.saved import load_trace


def report(
    files: Annotated[list[Path], typer.Argument(help="Profiles saved as .json.")],
    output: Annotated[
        list[Path] | None, output_option("Save them as one .json, .html or .csv.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Set two profiles side by side.")
    ] = False,
    by_size: Annotated[bool, typer.Option("--by-size", help="Split kernels by size.")] = False,
    json: JsonOption = False,
) -> None:
    """Show saved profiles, merged into one."""
    if compare:
        if len(files) != 2 or output:
            raise ArgumentError("--compare takes two files, before and after, and no --output.")
        table = summary.comparison(load_trace(files[0]), load_trace(files[1]))
        show([table], json=json)
        return
    paths = [checked_destination(path, SUFFIXES) for path in output or ()]
    merged = Report(process for file in files for process in load_trace(file))
    show(*merged.contents(by_size=by_size), json=json)
    for path in paths:
        merged.save(path)
