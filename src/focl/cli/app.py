"""The command's entry point."""

import sys

import typer

import focl
from focl.cli import bench, bindings, cache, check, compare, demo, devices, profile, report

app = typer.Typer(
    help="Run, inspect, tune and profile OpenCL kernels.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(devices.devices)
app.command()(demo.demo)
app.command(context_settings=profile.CONTEXT_SETTINGS)(profile.profile)
app.command()(report.report)
app.command()(check.check)
app.command()(bindings.bindings)
app.command()(bench.bench)
app.command()(compare.compare)
app.add_typer(cache.app, name="cache")


def main() -> None:
    try:
        app(prog_name="focl")
    except focl.Error as error:
        sys.exit(f"focl: {error}")
