"""`focl profile`: run a Python program as it is, and report on its OpenCL commands.

This is the one command without Typer, whose start-up would be added to every profiled run.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from focl.cli import as_python
from focl.config.settings import configure
from focl.errors import ArgumentError, Error
from focl.profiling.report import Report
from focl.profiling.tables import as_json, as_text
from focl.runtime import mpi, whole_program
from focl.runtime.profile import TIMELINE

CONTEXT_SETTINGS = {
    "allow_interspersed_args": False,
    "ignore_unknown_options": True,
    "help_option_names": [],
}


def profile(arguments: list[str]) -> None:
    """Run a focl or PyOpenCL program unchanged, and report on standard error when it ends."""
    try:
        program = _prepare(_parser().parse_args(arguments))
    except Error as error:
        sys.exit(f"focl: {error}")
    as_python.run(program)


def _parser() -> argparse.ArgumentParser:
    usage = "%(prog)s [options] (script.py | -m module) [arguments]"
    parser = argparse.ArgumentParser("focl profile", usage, profile.__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("program", nargs=argparse.REMAINDER, help="a script or module, and its arguments")
    add("-m", dest="module", action="store_true", help="run a module, as python -m does")
    add("-o", "--output", type=Path, metavar="FILE", help="also save a .json, .html or .csv file")
    add("--only", action="append", metavar="NAME", help="record only this kernel or array; repeats")
    add("--sample", type=float, default=1.0, metavar="F", help="the fraction of launches to time")
    add("--timeline", type=int, default=TIMELINE, metavar="N", help="commands to keep singly")
    add("--mpi", action="store_true", help="start MPI first, and align the ranks' clocks")
    add("--by-size", action="store_true", help="split kernels by launch size")
    add("--json", action="store_true", help="print JSON instead of tables")
    return parser


def _prepare(options: argparse.Namespace) -> Callable[[], object]:
    """Start the profile, and return what runs the program."""
    argv = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not argv:
        raise ArgumentError("Name a program: focl profile script.py, or focl profile -m module.")
    program = as_python.module(argv) if options.module else as_python.script(argv)
    comm = mpi.world() if options.mpi else None

    def render(report: Report) -> str:
        return (as_json if options.json else as_text)(*report.contents(by_size=options.by_size))

    whole = whole_program.start(
        options.output, render, only=options.only, sample=options.sample, timeline=options.timeline
    )
    if comm:
        whole.align(comm)
    whole.watch_pyopencl()
    configure(profile=True)
    return program
