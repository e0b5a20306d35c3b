"""The harness that publishes the project's figures."""

import sys
from types import ModuleType

import pytest

from benchmarks.harness import AtLeast, AtMost, Row, figures, geometric_mean, store
from benchmarks.harness.topic import run_topic


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(name, rows):
        module = ModuleType(f"benchmarks.{name}", f"About {name}.\n\nThe method.")
        module.rows = lambda dev: rows
        monkeypatch.setitem(sys.modules, module.__name__, module)
        run_topic(name, tmp_path)

    return run


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (Row("", speedup=2.5, interval=(2.1, 3), target=AtLeast(gpu=2)), "met"),
        (Row("", speedup=2.5, interval=(1.9, 3), target=AtLeast(gpu=2)), "met, within noise"),
        (Row("", speedup=1.9, interval=(1.8, 3), target=AtLeast(gpu=2)), "missed, within noise"),
        (Row("", 5, speedup=1.9, target=AtLeast(gpu=2, cpu=1)), "missed"),
        (Row("", speedup=1.9, target=AtLeast(cpu=2)), ""),
        (Row("", speedup=2.5, pairs=6, target=AtLeast(gpu=2)), "too few pairs"),
        (Row("", 11, "B", target=AtMost(gpu=10)), "missed"),
        (Row("", 0, "B", target=AtMost(gpu=10)), "met"),
    ],
)
def test_verdicts_on_a_gpu(row, verdict):
    assert figures.verdict(row.record(on_cpu=False)) == verdict


def test_a_mean_has_an_interval_only_if_every_row_has():
    rows = [Row("", speedup=2, interval=(1, 4)), Row("", speedup=8, interval=(4, 9))]
    mean = geometric_mean("mean", rows)
    assert (mean.speedup, *mean.interval) == pytest.approx((4, 2, 6))
    assert geometric_mean("mean", [*rows, Row("", speedup=4)]).interval is None


def test_a_rerun_replaces_only_its_topic(run, tmp_path, dev):
    run("first", [Row("stale", 1.0)])
    run("second", [Row("a | b", 2e-6, target=AtMost(1e-6, 1e-6))])
    run("first", [Row("fresh", 3e-3)])

    page = figures.page(store.load_all(tmp_path))
    assert "stale" not in page and "| fresh | 3 ms |" in page
    assert r"| a \| b | 2 µs | ≤ 1 µs | missed |" in page
    assert "| About second | 0 of 1 |" in page
    assert f"### {' '.join(dev.name.split())}" in page


def test_a_failing_topic_keeps_its_rows_and_says_so(run, tmp_path):
    def rows():
        yield Row("measured", 1.0)
        raise MemoryError("too large")

    with pytest.raises(MemoryError):
        run("fragile", rows())
    page = figures.page(store.load_all(tmp_path))
    assert "measured" in page and "stopped early:** MemoryError: too large" in page
