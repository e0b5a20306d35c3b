"""Typed kernels of scale.cl. Written by `focl bindings`: run it again, do not edit."""

from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numpy as np

import focl

Int = int | np.integer[Any]
Float = float | Int | np.floating[Any]
Group = Int | tuple[Int, ...] | None
Axis = Int | slice
Launch = TypeVar("Launch", covariant=True)

Step = np.dtype([('by', '<f4'), ('turns', '<i4')])


class Kernel(Protocol[Launch]):
    def __getitem__(self, size: Axis | tuple[Axis, ...], /) -> Launch: ...


class ScaleLaunch(Protocol):
    def __call__(self, x: focl.Array | None, step: Any, *, local: Group = None) -> None:
        """Multiplies each element, several times.

        scale(global float *x, Step step)"""

    def tune(self, x: focl.Array | None, step: Any, *, local: Group = None) -> Any: ...


class Kernels:
    """The program, compiled for one device."""

    program: focl.Program
    TILE: int
    """A named size (own)."""
    scale: Kernel[ScaleLaunch]
    """Multiplies each element, several times.

    scale(global float *x, Step step)"""

    def __init__(self, device: focl.Device | None = None, **options: Any) -> None:
        """`options` go to `device.compile`."""
        here = Path(__file__).resolve().parent
        settings: dict[str, Any] = {
            "include_dirs": [],
            "options": ['-DSIGN=-1', '-DNAME="a b"'],
            "sizes": {'TILE': 4},
        }
        source = here / 'scale.cl'
        self.program = (device or focl.device()).compile(source, **(settings | options))
        self.TILE = self.program.sizes['TILE']
        self.scale = cast(Any, self.program['scale'])
