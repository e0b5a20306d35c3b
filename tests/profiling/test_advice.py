import json
import re
from pathlib import Path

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
    device.run(Command("kernel", "k", 0, size, local, variant, GPU), 10**7)
    assert expected in advice_of(device) if expected else not advice_of(device)


def test_launch_cost_that_dominates(simulated):
    device = simulated()
    for _ in range(1000):
        device.run("tiny", 2000)
    assert "tiny was launched 1,000 times for 2 µs each" in advice_of(device)
    device.run("the real work", 10**9)
    assert not advice_of(device)


PLANTED = Path(__file__).with_name("planted.py")
# Each planted line ends in the name of its program, and words that the advice must have.
CASES = [
    (*found.groups(), number)
    for number, line in enumerate(PLANTED.read_text().splitlines(), 1)
    if (found := re.search(r"(?:#|//) (?!noqa)(\w+): (.*)", line))
]


def advice_for(command, *arguments):
    report = command("profile", "--json", *arguments).stderr
    notes = json.loads(report[report.index("{\n") :])["Notes"]
    return [each for each in notes if each.startswith("Advice")]


@pytest.mark.parametrize(("name", "words", "line"), CASES, ids=[each[0] for each in CASES])
def test_a_planted_slowness_comes_first_and_its_healthy_twin_has_none(
    dev, command, name, words, line
):
    if name.endswith("_on_a_gpu") and not dev.info.discrete:
        pytest.skip("it is no slowness here")
    first, *_ = advice_for(command, PLANTED, name, "slow")
    assert words in first and f"planted.py:{line}:" in first
    assert advice_for(command, PLANTED, name, "healthy") == []


def test_focl_run_is_advised_only_where_it_is_not_in_use(command):
    assert (
        "`focl run` would reuse its builds" in advice_for(command, PLANTED, "rebuilt", "slow")[-1]
    )
    assert "focl run" not in str(advice_for(command, "--accelerate", PLANTED, "rebuilt", "slow"))
