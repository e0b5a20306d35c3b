import json

import numpy as np
import pytest

import focl
from focl.bench import results
from focl.bench.results import Results, compare_results


def noisy(seed, scale=1.0, size=3000):
    return scale * 1e-5 * np.random.default_rng(seed).lognormal(0, 0.05, size)


def saved(seconds):
    return json.dumps(
        {"format": "focl-timings", "version": 1, "environment": {}, "seconds": seconds}
    )


@pytest.fixture
def pair(tmp_path):
    before = {"[red]same": noisy(0), "changed": noisy(1), "gone": noisy(2), "once": noisy(3, 1, 1)}
    after = {"[red]same": noisy(4), "changed": noisy(5, 1.04), "once": noisy(6, 9, 1)}
    Results(before, {"driver": "old"}).save(tmp_path / "before run.json")
    Results(after, {"driver": "new"}).save(tmp_path / "after.json")
    return "before run.json", "after.json"


def test_a_slowdown_sets_the_exit_code(command, pair):
    result = command("compare", *pair, "--json", check=False)
    printed = json.loads(result.stdout)
    assert result.returncode == 3
    assert {row["What"]: row["Verdict"] for row in printed["Comparison"]} == {
        "[red]same": "cannot tell",
        "changed": "slower",
        "once": "cannot tell",
    }
    assert printed["Notes"] == ["driver: old against new", "Only one has gone."]


def test_a_gain_or_a_tolerated_loss_passes(command, pair):
    assert "faster" in command("compare", *reversed(pair)).stdout
    printed = command("compare", *pair, "--tolerance", 0.1).stdout
    assert "tolerated" in printed and "[red]same" in printed


def test_many_measurements_do_not_multiply_false_alarms():
    def alarmed(seed):
        a, b = ({f"{i}": noisy([seed, side, i], size=64) for i in range(20)} for side in (0, 1))
        found = compare_results(Results(a, {}), Results(b, {}), precision=0.01)
        return any(each.significant for each in found.values())

    assert sum(map(alarmed, range(20))) <= 1


def test_commands_run_in_pairs_after_a_warm_up(command, tmp_path):
    result = command("compare", "echo a >> log", "echo b >> log", "--budget", 0.2, check=False)
    log = (tmp_path / "log").read_text().split()
    assert result.returncode in (0, 3) and "wall time" in result.stdout
    assert len(log) >= 4
    assert all({*log[index : index + 2]} == {"a", "b"} for index in range(0, len(log), 2))


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ("echo fine", "exit 7", "'exit 7' ended with status 7"),
        ("echo fine", "x.json", "not one of each"),
        ("x.json", "y.json", "Cannot read x.json"),
    ],
)
def test_errors_are_not_mistaken_for_a_verdict(command, a, b, message):
    result = command("compare", a, b, check=False)
    assert result.returncode == 1
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"traceEvents": []}',
        saved({"x": [1]}).replace('"version": 1', '"version": 2'),
        *(saved({"x": row}) for row in ([], [-1], ["a"], [[1]], [float("nan")], [10**400], 1)),
    ],
    ids=lambda text: text[-20:],
)
def test_other_files_are_refused(tmp_path, text):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(focl.Error, match=r"x\.json"):
        Results.load(tmp_path / "x.json")


def test_a_file_resaved_by_an_editor_loads(tmp_path):
    (tmp_path / "x.json").write_text(saved({"x": [0.5]}) + "\r\n", "utf-8-sig")
    assert Results.load(tmp_path / "x.json").seconds["x"].tolist() == [0.5]


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "x.json").open("wb") as file:
        file.truncate(results._LARGEST_FILE + 1)
    with pytest.raises(focl.Error, match="64 MiB"):
        Results.load(tmp_path / "x.json")


def test_long_series_are_thinned_to_fit(tmp_path):
    Results({"x": noisy(0, size=250_000)}, {}).save(tmp_path / "x.json")
    assert 50_000 < Results.load(tmp_path / "x.json").seconds["x"].size <= 100_000


def test_results_with_nothing_in_common_are_an_error():
    with pytest.raises(focl.Error, match="no measurement in common"):
        compare_results(Results({"a": noisy(0)}, {}), Results({"b": noisy(0)}, {}), precision=0.01)
