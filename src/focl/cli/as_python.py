"""Running a script or a module in this process, as the `python` command would.

The public functions of `runpy` will not do: they take `__main__` away again while the program's
threads and exit handlers still need it.
"""

import builtins
import importlib.util
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from focl.errors import ArgumentError
from focl.intercept.activation import accelerate

_HOOKS = ("focl.intercept.", "focl.driver.hooks.")


def script(argv: list[str]) -> Callable[[], object]:
    path = Path(argv[0]).absolute()
    if not path.is_file():
        raise ArgumentError(f"There is no script {argv[0]}. To run a module, put -m before it.")
    _arrange(argv, path.resolve().parent)
    loader = SourceFileLoader("__main__", str(path))

    def execute() -> None:
        names = vars(sys.modules["__main__"])
        names.update(__file__=str(path), __loader__=loader)
        exec(compile(path.read_bytes(), path, "exec"), names)

    return execute


def module(argv: list[str]) -> Callable[[], object]:
    _arrange(argv, Path.cwd())
    package = argv[0].partition(".")[0]
    if not package or not importlib.util.find_spec(package):
        raise ArgumentError(f"There is no module {argv[0]}. To run a script, leave out -m.")
    return partial(runpy._run_module_as_main, argv[0])  # type: ignore[attr-defined]


def accelerated(argv: list[str], *, is_module: bool, summary: bool) -> None:
    execute = module(argv) if is_module else script(argv)
    accelerate(summary=summary)
    run(execute)


def run(program: Callable[[], object]) -> None:
    """Show an exception without focl's frames, and keep it from the command's own handlers."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    try:
        program()
    except SystemExit:
        raise
    except BaseException as error:
        frames = _without_own_frames(error.__traceback__)
        sys.last_value = error.with_traceback(frames)
        sys.excepthook(type(error), error, frames)
        if not isinstance(error, KeyboardInterrupt):
            sys.exit(1)
        sys.excepthook = lambda *_: None
        raise  # Python then ends by the signal.


def _without_own_frames(frames: TracebackType | None) -> TracebackType | None:
    kept = []
    while frames:
        module_name = frames.tb_frame.f_globals.get("__name__", "")
        if module_name != __name__ and not module_name.startswith(_HOOKS):
            kept.append(frames)
        frames = frames.tb_next
    for each in reversed(kept):
        each.tb_next, frames = frames, each
    return frames


def _arrange(argv: list[str], folder: Path) -> None:
    """Put the program's arguments and folder in the places that Python gave to focl's own."""
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
