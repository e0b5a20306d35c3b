"""Kernels as a scientist first writes them, with inputs of random size.

    for case in CASES:
        size, args = case.problem(Draw(seed=1, scale=GPU))

Every kernel tests its own bounds, so one source serves an exact launch and a rounded-up one.
Every kernel can be launched again and again on the same arguments.
"""

from . import grids, rows, streaming
from .case import CPU, GPU, TINY, Case, Draw, Problem

FAMILIES = {"streaming": streaming.CASES, "rows": rows.CASES, "grids": grids.CASES}
CASES = [case for family in FAMILIES.values() for case in family]

__all__ = ["CASES", "CPU", "FAMILIES", "GPU", "TINY", "Case", "Draw", "Problem"]
