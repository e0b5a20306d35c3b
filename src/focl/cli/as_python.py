"""Running a script or a module in this process, as the `python` command would."""

import builtins
import importlib.util
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from focl.errors import ArgumentError

_INTERRUPTED = 130


def script(argv: list[str]) -> Callable[[], object]:
    """Not `runpy.run_path`, which takes `__main__` away from threads and exit handlers."""
    path = Path(argv[0]).absolute()
    if not path.is_file():
        raise ArgumentError(f"There is no script {argv[0]}. To run a module, put -m before it.")
    _arrange(argv, path.resolve().parent)
    main = ModuleType("__main__")
    loader = SourceFileLoader("__main__", str(path))
    vars(main).update(__file__=str(path), __loader__=loader, __builtins__=builtins)

    def execute() -> None:
        sys.modules["__main__"] = main
        exec(compile(path.read_bytes(), path, "exec"), vars(main))

    return execute


def module(argv: list[str]) -> Callable[[], object]:
    _arrange(argv, Path.cwd())
    package = argv[0].partition(".")[0]
    if not package or not importlib.util.find_spec(package):
        raise ArgumentError(f"There is no module {argv[0]}. To run a script, leave out -m.")
    return partial(runpy.run_module, argv[0], run_name="__main__", alter_sys=True)


def run(program: Callable[[], object]) -> None:
    """Show an exception without focl's frames, and keep it from the command's own handlers."""
    try:
        program()
    except SystemExit:
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.last_value = error.with_traceback(frames)
        sys.excepthook(type(error), error, frames)
        sys.exit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1)


def _arrange(argv: list[str], folder: Path) -> None:
    """Put the program's arguments and folder in the places that Python gave to focl's own."""
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
