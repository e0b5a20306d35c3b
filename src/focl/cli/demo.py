"""`focl demo`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import focl
from focl.cli.output import DeviceOption, JsonOption, output_option, show
from focl.files import checked_destination
from focl.profiling.report import SUFFIXES

HEAT = """
kernel void diffuse(global const float *now, global float *next, int width, float rate) {
    int i = get_global_id(1) * width + get_global_id(0);
    float around = now[i - 1] + now[i + 1] + now[i - width] + now[i + width];
    next[i] = now[i] + rate * (around - 4 * now[i]);
}
"""
RATE = 0.2
TOLERANCE = 1e-4

Plate = NDArray[np.float32]


def demo(
    output: Annotated[
        list[Path] | None, output_option("The profile; trace.json by default.")
    ] = None,
    size: Annotated[int, typer.Option(min=3, help="Cells along the plate's side.")] = 501,
    steps: Annotated[int, typer.Option(min=1)] = 500,
    device: DeviceOption = None,
    json: JsonOption = False,
) -> None:
    """Simulate heat in a plate, check it against NumPy, and show the profile."""
    paths = [checked_destination(path, SUFFIXES) for path in output or [Path("trace.json")]]
    dev = focl.device(device)
    if 4 * size**2 > dev.info.max_allocation:
        raise focl.ArgumentError(
            f"A plate of {size} × {size} cells does not fit on {dev.name}. Use a smaller --size."
        )
    diffuse = dev.compile(HEAT).diffuse
    plate = np.random.default_rng(0).random((size, size), np.float32)
    with dev.profile() as profile:
        now, following = dev.array(plate, name="plate"), dev.array(plate, name="next plate")
        for _ in range(steps):
            diffuse[1 : size - 1, 1 : size - 1](now, following, size, RATE)
            focl.swap(now, following)
        result = now.numpy()

    error = float(np.abs(result - _with_numpy(plate, steps)).max())
    if not error <= TOLERANCE:
        raise focl.Error(f"The result on {dev.name} differs from NumPy's by {error:.2g}.")
    tables, notes = profile.contents()
    notes = [
        *notes,
        f"{steps} steps of heat diffusion on {size} × {size} cells, on {dev.name}.",
        f"The result matches NumPy to within {error:.1g}.",
        *(f"Wrote {profile.save(path)}." for path in paths),
        "A trace opens at https://ui.perfetto.dev.",
    ]
    show(tables, notes, json=json)


def _with_numpy(plate: Plate, steps: int) -> Plate:
    plate = plate.copy()
    for _ in range(steps):
        around = plate[1:-1, :-2] + plate[1:-1, 2:] + plate[:-2, 1:-1] + plate[2:, 1:-1]
        plate[1:-1, 1:-1] += RATE * (around - 4 * plate[1:-1, 1:-1])
    return plate
