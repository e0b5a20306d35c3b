import csv
import json
import tracemalloc
from itertools import pairwise

import pytest

import focl
from focl.profiling import saved
from focl.profiling.capture import HostWork, Span
from focl.profiling.records import Command, Resources, Trial, Tuning
from focl.profiling.report import Report

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    '=HYPERLINK("http://example.invalid")',
    '[red]bold[/red] :smile: %s %{x} {{ 7 * 7 }} \\" }}',
    "\x1b[2Jtwo\nlines\0 \ud800",
    "größe 日本 " + "long" * 60,
]


@pytest.fixture
def report(simulated):
    device = simulated()
    device.recorder.memory(4096)
    tuned = Command("kernel", "blur", 0, (640, 480), (32, 4), "32×4", Resources(0, 16, 32, 1024))
    for duration in (9001, 2500, 70_000):
        device.run(tuned, duration, advance=False)
    for number, name in enumerate(HOSTILE):
        device.run(Command("kernel", name, size=(7,)), 100 * 10**number, queue=name)
        device.run(Command("write", name, 1024), 300)
    spans = [Span(name, 1, 1000 + 10 * at, 2000 + 10 * at) for at, name in enumerate(HOSTILE)]
    history = [Trial(0.1, HOSTILE[0], "adapt", 2e-3), Trial(0.2, "32×4", "run", 1e-3)]
    return device.report(
        name=HOSTILE[0],
        spans=spans,
        span_totals=[HostWork(name, 1, 1e-6) for name in HOSTILE],
        tunings=[Tuning("blur", "640×480", "32×4", 2.0, history)],
    )


def events_of(path, phase):
    return [event for event in json.loads(path.read_bytes())["traceEvents"] if event["ph"] == phase]


def test_the_table_keeps_names_whole_and_harmless(report):
    text = str(report)
    assert all(name in text for name in HOSTILE if name.isprintable())
    assert r"\x1b[2Jtwo\nlines\x00 \ud800" in text
    assert all(line.isprintable() for line in text.splitlines())
    assert "640×480" in report.table(by_size=True).partition("Resources")[0]
    assert "2.00×" in text


def test_columns_line_up_and_small_rates_keep_their_digits(simulated):
    device = simulated()
    device.run(Command("write", "日本", 4), 3000)
    device.run(Command("read", "abcd", 4000), 1000)
    heading, wide, narrow = str(device.report()).splitlines()[1:4]
    assert len(heading) == len(narrow) == len(wide) + 2
    assert wide.endswith(" 0.00133")


def test_a_trace_has_lanes_arrows_and_nanoseconds(report, tmp_path):
    path = report.save(tmp_path / "trace.json")
    slices = events_of(path, "X")
    blurs = [event for event in slices if event["name"] == "blur"]
    assert sorted(event["dur"] for event in blurs) == [2.5, 9.001, 70.0]
    assert blurs[0]["args"] == {
        "size": "640×480",
        "local": "32×4",
        "variant": "32×4",
        "queued ns before": 500,
        "submitted ns before": 490,
    }
    lanes = {
        e["tid"]: e["args"].get("name") for e in events_of(path, "M") if "thread_name" in e["name"]
    }
    assert {lanes[event["tid"]] for event in blurs} == {"default", "default (2)", "default (3)"}
    for tid in lanes:
        lane = sorted((e["ts"], e["ts"] + e["dur"]) for e in slices if e["tid"] == tid)
        assert all(end <= start + 1e-6 for (_, end), (start, _) in pairwise(lane))
    calls = {event["bind_id"]: event for event in slices if event.get("flow_out")}
    commands = [event for event in slices if event.get("flow_in")]
    assert len(calls) == len(commands) == len(report.commands)
    assert all(calls[event["bind_id"]]["ts"] < event["ts"] for event in commands)
    assert events_of(path, "C")[0]["args"] == {"bytes": 4096}


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text), indent=1, sort_keys=True),
    ],
)
def test_a_trace_reopens_whole(report, tmp_path, resave):
    path = report.save(tmp_path / "mön profil.json")
    path.write_bytes(resave(path.read_text("utf-8")).encode())
    again = Report(saved.load_trace(path))
    assert again.kernels == report.kernels
    assert again.commands == report.commands
    assert str(again) == str(report)
    assert events_of(again.save(tmp_path / "again.json"), "X") == events_of(path, "X")


@pytest.mark.parametrize("suffix", [".json", ".csv", ".html"])
def test_an_empty_profile_saves(simulated, tmp_path, suffix):
    path = simulated().report().save(tmp_path / f"empty{suffix}")
    if suffix == ".json":
        assert "No commands were recorded" in str(Report(saved.load_trace(path)))


def test_merged_processes_share_a_clock(simulated, tmp_path):
    first, second = simulated(), simulated()
    first.run("k", 1000)
    second.run("k", 3000)
    merged = Report([first.process("rank 0", 10**18), second.process("rank 1", 10**18 + 7000)])
    assert merged.kernels["k"].mean == pytest.approx(2e-6)
    slices = events_of(merged.save(tmp_path / "merged.json"), "X")
    one, two = (event for event in slices if event["name"] == "k")
    assert one["pid"] != two["pid"]
    assert one["bind_id"] != two["bind_id"]
    assert two["ts"] - one["ts"] == pytest.approx(7)


def test_csv_cells_stay_text(report, tmp_path):
    with report.save(tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {(row["name"], row["kind"]): row for row in csv.DictReader(file)}
    assert float(rows["blur", "kernel"]["total"]) == report.kernels["blur"].total
    assert rows["'" + HOSTILE[1], "write"]["nbytes"] == "1024"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "not a profile"),
        (lambda text: '{"traceEvents": []}', "not a profile"),
        (lambda text: "[" * 10**6, "not a profile"),
        (lambda text: '{"a":' * 10**6, "not a profile"),
        (lambda text: text.replace("4096]", "-4096]"), "damaged"),
        (lambda text: text.replace("[13, 6]", "[6, 13]"), "damaged"),
        (lambda text: text.replace('"version":2', '"version":3'), "version 3"),
    ],
)
def test_a_bad_file_is_refused(report, tmp_path, damage, message):
    path = report.save(tmp_path / "p.json")
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    with pytest.raises(focl.Error, match=message):
        saved.load_trace(path)


def test_a_file_of_other_json_is_refused_without_being_built(tmp_path):
    path = tmp_path / "other.json"
    size = path.write_text('{"traceEvents":[' + "[]," * 10**6 + "[]]}")
    tracemalloc.start()
    with pytest.raises(focl.Error, match="not a profile"):
        saved.load_trace(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * size


def test_bad_paths_are_refused(report, tmp_path, monkeypatch):
    with pytest.raises(focl.ArgumentError, match=r"\.json, \.html, \.csv"):
        report.save(tmp_path / "p.txt")
    with pytest.raises(focl.Error, match="Cannot read"):
        saved.load_trace(tmp_path / "missing.json")
    with pytest.raises(focl.Error, match="Cannot read"):
        saved.load_trace(tmp_path)
    monkeypatch.setattr(saved, "MAX_FILE_BYTES", 100)
    with pytest.raises(focl.Error, match="limit of 100 B"):
        saved.load_trace(report.save(tmp_path / "p.json"))


def test_a_notebook_gets_escaped_tables(report):
    fragment = report._repr_html_()
    assert "<table>" in fragment
    assert "<img" not in fragment
    assert "&lt;img" in fragment
