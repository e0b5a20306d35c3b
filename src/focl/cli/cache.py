"""`focl cache`"""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from focl.cache import peaks_in, proven_kernels_in
from focl.cli.output import JsonOption, show
from focl.config.settings import settings
from focl.profiling.tables import Table
from focl.runtime.programs import program_cache
from focl.tuning.store import TuningCache

app = typer.Typer(help="List, export, import or clear the stored tuning results.")

_COLUMNS: dict[str, Any] = {
    "kernel": str, "device": str, "sizes": str, "variant": str, "gain": "{:.2f}x".format,
    "finished": {True: "yes", False: "no"}.get,
}  # fmt: skip

FileArgument = Annotated[Path, typer.Argument(help="A JSON file of results.")]


@app.callback(invoke_without_command=True)
def default(context: typer.Context, json: JsonOption = False) -> None:
    context.obj = json  # The option may stand before the subcommand, or after it.
    if context.invoked_subcommand is None:
        list_winners(context)


@app.command("list")
def list_winners(context: typer.Context, json: JsonOption = False) -> None:
    """List the best setting for each kernel, device and class of sizes."""
    store = _store()
    rows = sorted(
        (each.kernel, each.device, each.sizes, each.variant, each.gain, each.settled)
        for each in store.winners().values()
    )
    show(
        [Table("Tuning results", _COLUMNS, rows)],
        [f"Kept in {store.folder}."],
        json=json or context.obj,
    )


@app.command()
def export(context: typer.Context, file: FileArgument, json: JsonOption = False) -> None:
    """Write the results to a file, for machines with the same device and driver."""
    _tell("Results exported", _store().export_to(file), json or context.obj)


@app.command("import")
def import_winners(context: typer.Context, file: FileArgument, json: JsonOption = False) -> None:
    """Add the results in an exported file."""
    _tell("Results imported", _store().import_from(file), json or context.obj)


@app.command()
def clear(context: typer.Context, json: JsonOption = False) -> None:
    """Forget every result, the programs that were compiled, and the devices' peaks."""
    program_cache.programs_in(settings().cache_dir).clear()
    for cache in (proven_kernels_in, peaks_in):
        cache(settings().cache_dir).clear()
    _tell("Results removed", _store().clear(), json or context.obj)


def _tell(what: str, count: int, json: bool) -> None:
    typer.echo(dumps({what: count}) if json else f"{what}: {count}.")


def _store() -> TuningCache:
    return TuningCache(settings().cache_dir)
