"""`focl profile`: run a Python program as it is, and report on its OpenCL commands."""

from pathlib import Path
from typing import Annotated

import typer

from focl.api import mpi, whole_program
from focl.api.profile import TIMELINE
from focl.cli import as_python
from focl.cli.output import JsonOption, output_option
from focl.config.settings import configure
from focl.intercept import activation
from focl.profiling.report import Report
from focl.profiling.tables import as_json, as_text

# Whatever follows the program's name belongs to the program.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def profile(
    program: Annotated[list[str], typer.Argument(help="A script or module, and its arguments.")],
    output: Annotated[
        list[Path] | None, output_option("Also save a .json, .html or .csv file.")
    ] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(help="Record only this kernel or array. Can be repeated.")
    ] = None,
    sample: Annotated[float, typer.Option(help="The fraction of launches to time.")] = 1.0,
    timeline: Annotated[int, typer.Option(help="How many commands to keep singly.")] = TIMELINE,
    align: Annotated[
        bool, typer.Option("--mpi", help="Start MPI first, and align the ranks' clocks.")
    ] = False,
    by_size: Annotated[bool, typer.Option("--by-size", help="Split kernels by size.")] = False,
    accelerate: Annotated[
        bool, typer.Option("--accelerate", help="Speed the program up, as focl run does.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Run a focl or PyOpenCL program unchanged, and report on standard error when it ends."""
    execute = as_python.module(program) if module else as_python.script(program)
    comm = mpi.world() if align else None

    def render(report: Report) -> str:
        return (as_json if json else as_text)(*report.contents(by_size=by_size))

    whole = whole_program.start(
        output or (), render, by_size, only=only, sample=sample, timeline=timeline
    )
    if comm:
        whole.align(comm)
    whole.include_pyopencl()
    whole.is_accelerated = accelerate
    configure(profile=True)
    if accelerate:
        activation.accelerate()
    as_python.run(execute)
