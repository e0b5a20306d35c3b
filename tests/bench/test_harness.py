"""The harness that publishes the project's figures."""

import sys
from types import ModuleType
from xml.etree import ElementTree

import pytest

from benchmarks.harness import AtLeast, AtMost, Row, figures, geometric_mean, plot, store, tables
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
    assert tables.verdict(row.record(on_cpu=False)) == verdict


def test_a_mean_has_an_interval_only_if_every_row_has():
    rows = [Row("", speedup=2, interval=(1, 4)), Row("", speedup=8, interval=(4, 9))]
    mean = geometric_mean("mean", rows)
    assert (mean.speedup, *mean.interval) == pytest.approx((4, 2, 6))
    assert geometric_mean("mean", [*rows, Row("", speedup=4)]).interval is None


def shown(folder):
    runs = [run for each in store.load_all(folder).values() for run in each.values()]
    return "\n".join(map(tables.whole, runs))


def test_a_rerun_replaces_only_its_topic(run, tmp_path):
    run("first", [Row("stale", 1.0)])
    run("second", [Row("a | b", 2e-6, target=AtMost(1e-6, 1e-6))])
    run("first", [Row("fresh", 3e-3)])

    assert "stale" not in shown(tmp_path) and "| fresh | 3 ms |" in shown(tmp_path)
    assert r"| a \| b | 2 µs | ≤ 1 µs | missed |" in shown(tmp_path)
    machines = figures.by_machine(store.load_all(tmp_path))
    page = figures.filled("Text.\n<!-- targets -->\nold\n<!-- end -->\nMore.", machines)
    assert "| About second | 0 of 1 |" in page and "old" not in page and page.endswith("More.")
    assert figures.filled(page, machines) == page


def test_the_page_and_the_plot_show_each_program_once(run, tmp_path):
    speedups = {"a < b": 1, "c": 2, "d": 32, "geometric mean": 4}
    rows = [Row(name, speedup=x, more={"first pass": 0.5}) for name, x in speedups.items()]
    run("unported", rows)
    machines = figures.by_machine(store.load_all(tmp_path))
    page = figures.filled("<!-- suites -->\n<!-- end -->", machines)
    assert "| 4.00× | 2.00× | 1.00× | 0.50× | 0.50× |" in page
    dots = ElementTree.fromstring(plot.svg(machines)).findall(".//{*}title")
    assert [each.text for each in dots] == ["a < b: 1.00×", "c: 2.00×", "d: 32.00×"]


def test_a_failing_topic_keeps_its_rows_and_says_so(run, tmp_path):
    def rows():
        yield Row("measured", 1.0)
        raise MemoryError("too large")

    with pytest.raises(MemoryError):
        run("fragile", rows())
    page = shown(tmp_path)
    assert "measured" in page and "stopped early: MemoryError: too large" in page
