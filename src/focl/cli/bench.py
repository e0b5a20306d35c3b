"""`focl bench`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

import focl
from focl.bench.survey import Sections, Survey, plan
from focl.cli.output import DeviceOption, JsonOption, output_option, show
from focl.driver.bare import EMPTY, Code
from focl.files import checked_destination, read_limited
from focl.units import GiB

_SAVERS = {".json": Survey.save_samples, ".html": Survey.save_page}
_LARGEST_BINARY = GiB

Outputs = Annotated[list[Path] | None, output_option("Save the samples (.json) or a page (.html).")]


def bench(
    device: DeviceOption = None,
    output: Outputs = None,
    launches: Annotated[int, typer.Option(min=1, help="Timed launches in each case.")] = 100_000,
    warm_up: Annotated[int, typer.Option(min=0, help="Untimed launches before those.")] = 100,
    budget: Annotated[float, typer.Option(help="Roughly the most seconds to take.")] = 30,
    binary: Annotated[Path | None, typer.Option(help="A prebuilt program to launch.")] = None,
    kernel: Annotated[str, typer.Option(help="Its kernel without parameters.")] = EMPTY.kernel,
    json: JsonOption = False,
) -> None:
    """Measure a device: launch latency, clocks, bandwidth, allocation, builds and arithmetic."""
    for path in output or ():
        checked_destination(path, _SAVERS)
    code = Code(read_limited(binary, _LARGEST_BINARY), kernel) if binary else EMPTY
    dev = focl.device(device)
    survey = _take(dev, plan(dev, code, warm_up=warm_up, launches=launches, budget=budget))
    show(survey.tables(), survey.notes(), json=json)
    for path in output or ():
        _SAVERS[path.suffix.lower()](survey, path)


def _take(dev: focl.Device, sections: Sections) -> Survey:
    survey = Survey(dev)
    console = Console(stderr=True)
    # Redrawing from a thread would disturb the timings, so the bar moves between measurements.
    bar = Progress(
        console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    )
    with bar:
        task = bar.add_task("Starting", total=len(sections))
        for title, measurements in sections.items():
            for measurement in measurements:
                survey.sections.setdefault(title, []).append(measurement)
                bar.update(task, description=f"{title}: {measurement.name}", refresh=True)
            bar.advance(task)
    return survey
