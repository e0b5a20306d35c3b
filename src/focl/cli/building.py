"""The options of commands that compile a file."""

from pathlib import Path
from typing import Annotated

import typer

from focl.errors import ArgumentError
from focl.runtime.programs.options import quoted_define

FileArgument = Annotated[Path, typer.Argument(help="A file of OpenCL C.")]
Defines = Annotated[list[str] | None, typer.Option("--define", "-D", help="NAME=VALUE")]
Includes = Annotated[list[Path] | None, typer.Option("--include", "-I", help="A folder.")]
Options = Annotated[list[str] | None, typer.Option(help="More options for the compiler.")]
NamedSizes = Annotated[
    list[str] | None, typer.Option("--size", help="A named size: TILE=16, or GROUP=group.")
]


def compiler_words(defines: list[str] | None, options: list[str] | None) -> list[str]:
    return [*(options or ()), *map(quoted_define, defines or ())]


def declared_sizes(sizes: list[str] | None) -> dict[str, int | str]:
    declared: dict[str, int | str] = {}
    for size in sizes or ():
        name, _, value = size.partition("=")
        if not value:
            raise ArgumentError(f"--size needs NAME=NUMBER or NAME=CLASS, got {size!r}.")
        declared[name] = int(value[:99]) if value.isdecimal() else value
    return declared
