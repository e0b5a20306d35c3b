import pytest

from focl.profiling.records import Command, Resources

GPU = Resources(0, 0, group_multiple=32, largest_group=256)


def advice_of(device):
    return " ".join(note for note in device.report().contents()[1] if note.startswith("Advice"))


@pytest.mark.parametrize(
    ("size", "local", "variant", "expected"),
    [
        ((1_000_003,), None, "", "1000003 of k forces work-groups of at most 1,"),
        ((1009, 2 * 1013), None, "", "at most 2,"),
        ((1 << 20,), (4,), "", "runs in work-groups of 4."),
        ((1 << 20,), None, "", None),
        ((1009, 1024), None, "", None),
        ((7,), None, "", None),
        ((1_000_003,), (16,), "groups of 16", None),
    ],
)
def test_tiny_work_groups(simulated, size, local, variant, expected):
    device = simulated()
    device.run(Command("kernel", "k", 0, size, local, variant, GPU), 10**6)
    assert expected in advice_of(device) if expected else not advice_of(device)


def test_transfers_that_dominate(simulated):
    device = simulated()
    device.run(Command("write", "x", 1 << 20), 5 * 10**6)
    device.run("k", 10**6)
    assert "transfers of 1 MiB took 5 ms, and the kernels only 1 ms" in advice_of(device)
    device.run("k", 10**7)
    assert not advice_of(device)


def test_launch_cost_that_dominates(simulated):
    device = simulated()
    for _ in range(1000):
        device.run("tiny", 2000)
    assert "tiny was launched 1,000 times for 2 µs each" in advice_of(device)
    device.run("the real work", 10**9)
    assert not advice_of(device)
