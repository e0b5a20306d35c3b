"""The command's entry point."""

import importlib
import itertools
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import focl
from focl.terminal import inert, printable

if TYPE_CHECKING:
    import typer

# Each is a module of this package, with a function of the same name or an `app` of subcommands.
_COMMANDS = (
    "run", "profile", "report", "devices", "demo", "check", "bindings", "bench", "compare", "cache",
)  # fmt: skip


def main() -> None:
    # Loading only the chosen command spares it the others' libraries.
    chosen = [name for name in sys.argv[1:2] if name in _COMMANDS]
    # Typer quotes a wrong argument as it is. Those of a program that is to be run are its own.
    runs_a_program = chosen in (["run"], ["profile"], ["compare"])
    arguments = None if runs_a_program else [*map(inert, sys.argv[1:])]
    try:
        if not (chosen == ["run"] and _run_at_once(sys.argv[2:])):
            _app(chosen or _COMMANDS)(arguments, prog_name="focl")
    except focl.Error as error:
        sys.exit(f"focl: {error}")
    except MemoryError as error:
        sys.exit(f"focl: The host is out of memory. {error} Choose smaller sizes.")
    except OSError as error:
        sys.exit(f"focl: {printable(str(error))}")


def _run_at_once(arguments: list[str]) -> bool:
    """Importing Typer would be a third of what `focl run` adds. It is left help and mistakes."""
    from focl.cli import as_python

    program = list(itertools.dropwhile(("--summary", "-m").__contains__, arguments))
    if is_plain := bool(program) and not program[0].startswith("-"):
        flags = arguments[: -len(program)]
        as_python.accelerated(program, is_module="-m" in flags, summary="--summary" in flags)
    return is_plain


def _app(commands: Iterable[str]) -> "typer.Typer":
    import typer

    app = typer.Typer(
        help="Run, inspect, tune and profile OpenCL kernels.",
        callback=lambda: None,  # Keeps a lone command a subcommand.
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name in commands:
        module = vars(importlib.import_module(f"focl.cli.{name}"))
        if "app" in module:
            app.add_typer(module["app"], name=name)
        else:
            app.command(context_settings=module.get("CONTEXT_SETTINGS"))(module[name])
    return app
