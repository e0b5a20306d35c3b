"""Planted bugs

One mistake at a time is planted in ten ordinary kernels, which then run in debug mode and under
Oclgrind with its checks for races and uninitialised values. The kernels have no assertions. A bug
is caught if the tool reports an error, and located if the report names the line that does the harm
(for a wrong argument, the parameter). Poison that reaches the result as NaN is noted, and does not
count as caught. The bugs and their lines are model-labelled, by the author of the checks.
"""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

from benchmarks.harness import AtMost, Row
from benchmarks.planted_bugs.bugs import BUGS

LOCATED, CAUGHT, POISON, MISSED = "located", "caught", "NaN in the result", "missed"
_TRIAL = [sys.executable, "-m", "benchmarks.planted_bugs.trial"]


def rows(dev):
    if dev.type != "cpu" or not shutil.which("oclgrind"):  # Some of the bugs could hang a GPU.
        return
    ours, theirs = Counter(), Counter()
    for number, bug in enumerate(BUGS):
        focl, oclgrind = _focl(bug.line, number), _oclgrind(bug.line, number)
        ours[focl] += 1
        theirs[oclgrind] += 1
        yield Row(f"{bug.kernel}: {bug.kind}", note=f"focl: {focl}; Oclgrind: {oclgrind}")
    for what, verdicts in [("caught", (LOCATED, CAUGHT)), ("located", (LOCATED,))]:
        counts = [sum(found[verdict] for verdict in verdicts) for found in (ours, theirs)]
        yield Row(f"{what}, of {len(BUGS)}", counts[0], "bugs", "Oclgrind", counts[1])
    alarms = [int(verdict != MISSED) for verdict in (_focl(0), _oclgrind(0))]
    yield Row(
        "false alarms, with no bug", alarms[0], "", "Oclgrind", alarms[1], target=AtMost(cpu=0)
    )


def _focl(line, *number):
    report = _run([*_TRIAL, "focl", *number]).stdout
    if not report.startswith("caught"):
        return POISON if report else MISSED
    return LOCATED if re.search(rf"<source>:{line}\b|: argument \d", report) else CAUGHT


def _oclgrind(line, *number):
    command = ["oclgrind", "--data-races", "--uninitialized", *_TRIAL, "oclgrind", *number]
    lines = re.findall(r"At line (\d+)", _run(command, FOCL_DEVICE="oclgrind").stderr)
    return LOCATED if str(line) in lines else CAUGHT if lines else MISSED


def _run(command, **environment):
    words = list(map(str, command))
    return subprocess.run(
        words, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
