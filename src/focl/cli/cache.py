"""`focl cache`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from focl.cli.output import JsonOption, show
from focl.config.settings import settings
from focl.profiling.tables import Table
from focl.runtime.kernels import program_cache
from focl.tuning.store import Store

app = typer.Typer(help="List, export, import or clear the stored tuning results.")

_COLUMNS: dict[str, Any] = {
    "kernel": str, "device": str, "sizes": str, "variant": str, "gain": "{:.2f}x".format,
    "finished": {True: "yes", False: "no"}.get,
}  # fmt: skip

FileArgument = Annotated[Path, typer.Argument(help="A JSON file of results.")]


@app.callback(invoke_without_command=True)
def default(context: typer.Context, json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        list_winners(json)


@app.command("list")
def list_winners(json: JsonOption = False) -> None:
    """List the best setting for each kernel, device and class of sizes."""
    store = _store()
    rows = sorted(
        (each.kernel, each.device, each.sizes, each.variant, each.gain, each.settled)
        for each in store.winners().values()
    )
    show([Table("Tuning results", _COLUMNS, rows)], [f"Kept in {store.folder}."], json=json)


@app.command()
def export(file: FileArgument) -> None:
    """Write the results to a file, for machines with the same device and driver."""
    typer.echo(f"Results exported: {_store().export_to(file)}.")


@app.command("import")
def import_winners(file: FileArgument) -> None:
    """Add the results in an exported file."""
    typer.echo(f"Results imported: {_store().import_from(file)}.")


@app.command()
def clear() -> None:
    """Forget every result, and the programs that were compiled."""
    program_cache.shelf_in(settings().cache_dir).clear()
    typer.echo(f"Results removed: {_store().clear()}.")


def _store() -> Store:
    return Store(settings().cache_dir)
