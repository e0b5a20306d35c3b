"""The command's entry point."""

import importlib
import sys
from collections.abc import Iterable

import typer

import focl
from focl.terminal import inert, printable

# Each is a module of this package, with a function of the same name or an `app` of subcommands.
_COMMANDS = (
    "devices", "demo", "profile", "report", "check", "bindings", "bench", "compare", "cache",
)  # fmt: skip


def main() -> None:
    # Loading only the chosen command spares it the others' libraries.
    chosen = [name for name in sys.argv[1:2] if name in _COMMANDS]
    # Typer quotes a wrong argument as it is. Those of a program that is to be run are its own.
    runs_a_program = chosen in (["profile"], ["compare"])
    arguments = None if runs_a_program else [*map(inert, sys.argv[1:])]
    try:
        _app(chosen or _COMMANDS)(arguments, prog_name="focl")
    except focl.Error as error:
        sys.exit(f"focl: {error}")
    except MemoryError as error:
        sys.exit(f"focl: The host is out of memory. {error} Choose smaller sizes.")
    except OSError as error:
        sys.exit(f"focl: {printable(str(error))}")


def _app(commands: Iterable[str]) -> typer.Typer:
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
