"""`focl report`: show saved profiles again, merged or compared."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from focl.cli.output import JsonOption, output_option, show
from focl.errors import ArgumentError
from focl.files import checked_destination
from focl.profiling import summary
from focl.profiling.capture import named_after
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
        from focl.profiling import profile_page  # It brings in Jinja2.

        if len(files) != 2:
            raise ArgumentError("--compare takes two files: the one before, and the one after.")
        paths = [checked_destination(path, (".html",)) for path in output or ()]
        table = summary.comparison(*map(load_trace, files))
        notes = [f"Before: {files[0]}. After: {files[1]}."]
        show([table], notes, json=json)
        for path in paths:
            profile_page.save_comparison(path, table, files[0].name, files[1].name)
        return
    paths = [checked_destination(path, SUFFIXES) for path in output or ()]
    names, runs = [file.stem for file in files], [*map(load_trace, files)]
    merged = Report(chain(*map(named_after, names, runs)) if files[1:] else runs[0])
    show(*merged.contents(by_size=by_size), json=json)
    for path in paths:
        merged.save(path, by_size=by_size)
