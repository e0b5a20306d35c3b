"""The benchmarks' long runs, briefly. They raise if a result or a count is wrong."""

import pytest

soak = pytest.importorskip("benchmarks.soak", reason="needs psutil")


def test_mixed_commands_on_many_threads(fresh):
    soak.mixed_commands(fresh, 20_000)


def test_many_launch_sizes(fresh):
    """It would time out if PoCL were made to compile the kernel for each."""
    soak.different_sizes(fresh, 5000)
