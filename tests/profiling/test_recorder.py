import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from focl.profiling.capture import MAX_ROWS
from focl.profiling.intervals import lanes
from focl.profiling.recorder import MAX_SIZES_PER_KERNEL
from focl.profiling.records import Command, Timing

intervals = st.lists(st.tuples(st.integers(1, 300), st.integers(0, 60)), min_size=1, max_size=40)


@given(st.lists(st.integers(0, 10**8), min_size=1, max_size=200), st.integers(1, 50))
def test_statistics_match_numpy_however_often_they_are_read(simulated, durations, period):
    device = simulated()
    for number, duration in enumerate(durations):
        device.run("k", duration, advance=False)
        if number % period == 0:
            device.report()
    stats = device.report().kernels["k"]
    seconds = np.array(durations) * 1e-9
    assert stats.count == stats.timed == len(durations)
    assert [stats.total, stats.mean] == pytest.approx([seconds.sum(), seconds.mean()])
    assert [stats.min, stats.max] == [seconds.min(), seconds.max()]
    assert [stats.median, stats.p99] == pytest.approx(np.quantile(seconds, [0.5, 0.99]), rel=0.005)


@given(intervals)
def test_busy_time_is_the_union_of_overlapping_commands(simulated, spans):
    device = simulated()
    for number, (start, duration) in enumerate(spans):
        device.run("k", 0, stamps=(start, start, start, start + duration))
        if number % 3 == 0:
            device.report()
    covered = {tick for start, duration in spans for tick in range(start, start + duration)}
    assert device.process().captures[0].busy == pytest.approx(len(covered) * 1e-9)


@given(intervals)
def test_lanes_never_overlap_and_are_as_few_as_possible(spans):
    starts = np.array([start for start, _ in spans])
    ends = starts + [duration + 1 for _, duration in spans]
    chosen = lanes(starts, ends)
    running = [chosen[(starts <= tick) & (tick < ends)] for tick in starts]
    assert all(len(set(together)) == len(together) for together in running)
    assert chosen.max() + 1 == max(map(len, running))


def test_transfers_are_split_by_array_and_kind(simulated):
    device = simulated()
    device.run(Command("write", "x", 4000), 1000)
    device.run(Command("write", "x", 4000), 4000)
    device.run(Command("read", "x", 10), 10)
    device.run(Command("write", "y", 0), 0)
    report = device.report()
    written = report.transfers["x", "write"]
    assert set(report.transfers) == {("x", "write"), ("x", "read"), ("y", "write")}
    assert (written.count, written.nbytes) == (2, 8000)
    assert [written.rate, written.min_rate, written.max_rate] == pytest.approx([1.6e9, 1e9, 4e9])
    assert report.transfers["y", "write"].rate is None
    assert ["(all)", "write", "3"] in [line.split()[:3] for line in str(report).splitlines()]


def test_totals_cover_what_the_timeline_dropped(simulated):
    device = simulated(timeline=100)
    for _ in range(20_000):
        device.run("k", 1000)
    report = device.report()
    assert report.kernels["k"].total == pytest.approx(0.02)
    assert report.processes[0].captures[0].busy == pytest.approx(0.02)
    assert len(report.commands) == 100
    assert report.commands[-1].called == device.now - 1500
    assert "but are no longer kept singly: 19,900" in str(report)


def test_rows_are_bounded_and_counts_stay_exact(simulated):
    device = simulated(timeline=0)
    for size in range(1, 501):
        device.run(Command("kernel", "k", size=(size,)), 10)
    device.run(Command("kernel", "late", size=(1,)), 10)
    assert len(device.report().kernels_by_size) == MAX_SIZES_PER_KERNEL + 2
    for number in range(MAX_ROWS + 500):
        device.run(Command("write", f"frame {number}", 8), 10)
    device.run(Command("kernel", "late", size=(2,)), 10)
    report = device.report()
    assert len(report.transfers) < MAX_ROWS
    assert sum(stats.count for stats in report.transfers.values()) == MAX_ROWS + 500
    assert {name: stats.count for name, stats in report.kernels.items()} == {"k": 500, "late": 2}


@pytest.mark.parametrize(
    "stamps", [(0, 0, 0, 0), (5, 6, 9, 8), (5, 6, 7, 2**64 - 1), (5, 6, 7, 2**62), (5, 6, 0, 9)]
)
def test_impossible_timestamps_are_counted_and_left_out(simulated, stamps):
    device = simulated()
    device.run("k", 700)
    device.run("k", 0, stamps=stamps)
    device.run("never timed", 0, stamps=stamps)
    report = device.report()
    stats = report.kernels["k"]
    assert (stats.count, stats.timed, stats.impossible) == (2, 1, 1)
    assert stats.total == stats.min == stats.mean == pytest.approx(700e-9)
    assert report.kernels["never timed"].mean is None
    assert len(report.commands) == 1
    assert "impossible timestamps, counted but not timed: 2" in str(report)


@pytest.mark.parametrize("period", [2, 10, 20])
def test_sampling_counts_exactly_and_sees_through_a_period(simulated, period):
    device = simulated(sample=0.1)
    durations = [10**6] + [9000 if number % period == 0 else 1000 for number in range(40_000)]
    for duration in durations:
        device.run("k", duration)
    device.run("rare", 500)
    report = device.report()
    stats = report.kernels["k"]
    assert stats.count == len(durations)
    assert stats.timed == pytest.approx(4000, rel=0.1)
    assert stats.total == pytest.approx(sum(durations) * 1e-9, rel=0.06)
    assert stats.estimated
    assert not report.kernels["rare"].estimated
    assert "~ marks an estimate" in str(report)


def test_only_the_chosen_names_are_recorded(simulated):
    device = simulated(only={"a", "x"})
    for command in ["a", "b", Command("read", "x", 4), Command("read", "y", 4)]:
        device.run(command, 10)
    assert [timing.command.name for timing in device.report().commands] == ["a", "x"]


@pytest.mark.parametrize("drift", [0, 400e-6, -400e-6])
def test_commands_land_on_the_host_clock_despite_drift(simulated, drift):
    device = simulated()
    command, truth = Command("kernel", "k", size=(1,)), []
    for called in range(10**6, 10**10, 10**7):
        moments = [called + 1000, called + 2000, called + 100_000, called + 200_000]
        stamps = [1_800_000_000 * 10**9 + round(moment * (1 + drift)) for moment in moments]
        device.recorder.count(command, 1)
        device.recorder.record(Timing(command, "q", 1, called, called + 3000, *stamps))
        truth.append(moments[2])
    starts = [timing.start for timing in device.report().commands]
    # Uncorrected, the error would reach 4 ms.
    assert starts == pytest.approx(truth, abs=50_000 if drift else 1000)


def test_a_missing_queued_time_is_not_invented(simulated):
    device = simulated()
    device.run("k", 0, stamps=(0, 0, 5000, 5700))
    (timing,) = device.report().commands
    assert (timing.queued, timing.submitted, timing.end - timing.start) == (0, 0, 700)
    assert timing.start >= timing.called
