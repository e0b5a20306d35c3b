"""Installs the accelerator's hooks, once PyOpenCL has been imported."""

from typing import Any

from focl import call_sites
from focl.config.settings import settings
from focl.driver import patching
from focl.intercept.summary import tally
from focl.terminal import tell


def install() -> None:
    if version := patching.unknown_version():
        tell(f"focl: PyOpenCL {version} is not one that focl knows, so nothing is accelerated.")
        return
    # These take PyOpenCL's private names as they are imported.
    from focl.driver.hooks import arguments
    from focl.intercept import commands, memory, programs

    hooks = arguments.HOOKS | commands.HOOKS | programs.HOOKS
    if settings().debug:
        hooks["Program.build"] = lambda build: _tracing(programs.HOOKS["Program.build"](build))
    patching.install(patching.Layer.ACCELERATOR, hooks)
    # Commands that no hook sees could be using any memory.
    if unseen := patching.held_elsewhere(commands.ENQUEUES):
        tally.left_alone("memory", f"the program took {unseen[0]} before focl was turned on")
    else:
        patching.install(patching.Layer.ACCELERATOR, memory.HOOKS)


def _tracing(build: Any) -> Any:
    call_sites.watch_files()

    def traced(*arguments: Any, **named: Any) -> Any:
        call_sites.note_callers()
        return build(*arguments, **named)

    return traced
