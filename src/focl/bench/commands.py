"""Two commands side by side, each timed from its start to its exit."""

import subprocess
import time
from functools import partial

from focl.bench.comparison import Comparison, check_limits, compare_samplers
from focl.errors import Error


def compare_commands(a: str, b: str, *, precision: float, budget: float) -> Comparison:
    """Each is a line for the system's shell, and runs once untimed to warm the caches."""
    check_limits(budget=budget, precision=precision)
    sample_a, sample_b = partial(_seconds, a), partial(_seconds, b)
    sample_a()
    sample_b()
    return compare_samplers(sample_a, sample_b, precision=precision, budget=budget)


def _seconds(command: str) -> float:
    start = time.perf_counter()
    ended = subprocess.run(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    seconds = time.perf_counter() - start
    if ended.returncode:
        said = ended.stderr[-2000:].decode(errors="replace")
        raise Error(f"{command!r} ended with status {ended.returncode}.\n{said}".strip())
    return seconds
