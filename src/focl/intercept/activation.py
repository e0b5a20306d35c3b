"""Turning the accelerator on, in this process and in its workers.

Neither NumPy nor PyOpenCL is imported here: a program may set their variables before it does that.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_activating = threading.Lock()
_is_active = False
_has_summary = False


def accelerate(*, summary: bool = False) -> None:
    """Speed up what this process does through PyOpenCL from now on, with the same results.

    With `summary`, say at exit what was sped up, and what was left alone.
    """
    global _is_active, _has_summary
    with _activating:
        is_new, _is_active = not _is_active, True
        is_summary_new, _has_summary = summary and not _has_summary, summary or _has_summary
    if is_summary_new:
        from focl.intercept.summary import tally

        tally.report_at_exit()
    if is_new:
        _when_imported("pyopencl", _install)
        _when_imported("multiprocessing.spawn", _include_workers)


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext focl` calls."""
    accelerate()


def _install(pyopencl: ModuleType) -> None:
    from focl.intercept import accelerator

    accelerator.install()


def _include_workers(spawn: Any) -> None:
    """A forked worker inherits the hooks. A spawned one unpickles this before the program."""
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: prepare(name) | {"focl": _Worker()}


class _Worker:
    def __reduce__(self) -> tuple[Callable[[bool], None], tuple[bool]]:
        return _start_worker, (_has_summary,)


def _start_worker(summary: bool) -> None:
    accelerate(summary=summary)


def _when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))


class _ImportWatcher:
    """A finder that lets the others find one module, and acts once that has run."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = [each for each in sys.meta_path if each is not self] if name == self._name else []
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                del loader.exec_module
                execute(module)
                sys.meta_path.remove(self)
                self._action(module)

            loader.exec_module = execute_and_act
        return spec
