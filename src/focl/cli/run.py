"""`focl run`: run a PyOpenCL program as it is, and faster."""

from typing import Annotated

import typer

from focl.cli import as_python

# Whatever follows the program's name belongs to the program.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def run(
    program: Annotated[list[str], typer.Argument(help="A script or module, and its arguments.")],
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Say at the end what was sped up, and what was not.")
    ] = False,
) -> None:
    """Run a PyOpenCL program unchanged and faster, with the same results."""
    as_python.accelerated(program, is_module=module, summary=summary)
