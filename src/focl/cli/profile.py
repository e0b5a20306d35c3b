"""`focl profile`: run a Python program as it is, and report on its OpenCL commands."""

import importlib.util
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Annotated

import typer

from focl.cli.output import JsonOption
from focl.cli.report import BySizeOption
from focl.config.settings import configure
from focl.errors import ArgumentError
from focl.profiling.report import Report
from focl.profiling.tables import as_json, as_text
from focl.runtime import mpi, whole_program
from focl.runtime.profile import TIMELINE

# Whatever follows the program's name belongs to the program.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}

_INTERRUPTED = 130


def profile(
    program: Annotated[list[str], typer.Argument(help="A script or module, and its arguments.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also save a .json, .html or .csv file.")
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
    by_size: BySizeOption = False,
    json: JsonOption = False,
) -> None:
    """Run a focl or PyOpenCL program unchanged, and report on standard error when it ends."""
    sys.argv = list(program)
    run = _module(program[0]) if module else _script(Path(program[0]))
    if output and not output.parent.is_dir():
        raise ArgumentError(f"Cannot save {output}: there is no folder {output.parent}.")
    comm = mpi.world() if align else None

    def render(report: Report) -> str:
        return (as_json if json else as_text)(*report.contents(by_size=by_size))

    whole = whole_program.start(output, render=render, only=only, sample=sample, timeline=timeline)
    if comm:
        whole.align(comm)
    whole.watch_pyopencl()
    configure(profile=True)
    _run_as_python_would(run)


def _script(path: Path) -> Callable[[], object]:
    """Not `runpy.run_path`, which takes `__main__` away from threads and exit handlers."""
    if not path.is_file():
        raise ArgumentError(f"There is no script {path}. To run a module, put -m before its name.")
    _import_from(path.resolve().parent)
    main = ModuleType("__main__")
    main.__file__ = str(path.absolute())
    main.__loader__ = SourceFileLoader("__main__", main.__file__)

    def run() -> None:
        sys.modules["__main__"] = main
        exec(compile(path.read_bytes(), path.absolute(), "exec"), vars(main))

    return run


def _module(name: str) -> Callable[[], object]:
    _import_from(Path.cwd())
    package = name.partition(".")[0]
    if not package or not importlib.util.find_spec(package):
        raise ArgumentError(f"There is no module {name}. To run a script, leave out -m.")
    return partial(runpy.run_module, name, run_name="__main__", alter_sys=True)


def _import_from(folder: Path) -> None:
    """Put the program's folder in the place that Python gave to focl's own."""
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)


def _run_as_python_would(run: Callable[[], object]) -> None:
    """Keep the program's exceptions from the command's own handlers."""
    try:
        run()
    except SystemExit:
        raise
    except BaseException as error:
        sys.last_value = error.with_traceback(_without_own_frames(error.__traceback__))
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1)


def _without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return traceback
