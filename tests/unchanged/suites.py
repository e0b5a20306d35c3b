"""Run other projects' OpenCL tests with and without `focl run`, and compare them test by test.

PyOpenCL's come from its source distribution, which pip fetches. silx and pyFAI ship their own.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

SUITES = ("pyopencl", "silx", "pyFAI")
QUICK = ("test_wrapper.py", "test_enqueue_copy.py", "test_arrays_in_structs.py")
# Tests are too short for the tuner, unless it starts on every kernel at once.
EAGER = "warm_up_seconds=0,warm_up_launches=0,launch_bound=0,budget=10"
PLUGIN = """
import importlib.util, os, random, numpy, pytest

def picture():
    return numpy.add.outer(numpy.arange(512) % 128, numpy.arange(512) * 7 % 128)

if importlib.util.find_spec("scipy"):  # silx's tests would download this.
    importlib.import_module("scipy.datasets").ascent = picture

def note(test, outcome):
    with open(os.environ["OUTCOMES"], "a") as file:
        print(outcome, test, file=file)

def pytest_collection_modifyitems(items):
    part, parts = map(int, os.environ["PART"].split("/"))
    with open(os.environ["OUTCOMES"]) as file:
        begun = {line.rstrip().partition(" ")[2] for line in file}
    items[:] = [each for each in items[part::parts] if name(each.nodeid) not in begun]

def name(test):
    return test.split(" at 0x")[0] + test.rpartition(">")[2] * (" at 0x" in test)

def pytest_runtest_logstart(nodeid):
    note(name(nodeid), "crashed")
    random.seed(0), numpy.random.seed(0)

def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        note(name(report.nodeid), report.outcome)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--device", default="0:0", help="the numbers of a platform and a device")
    parser.add_argument("--quick", action="store_true", help="only PyOpenCL's tests of its wrapper")
    parser.add_argument("--eager", action="store_true", help="tune from the first launch on")
    parser.add_argument("--jobs", type=int, default=(os.cpu_count() + 1) // 2, help="for each side")
    parser.add_argument("--source", type=Path, help="PyOpenCL's source distribution, if at hand")
    options = parser.parse_args()
    differences = 0
    for suite in options.suites or (SUITES[:1] if options.quick else SUITES):
        with tempfile.TemporaryDirectory() as folder:
            differences += compare(suite, Path(folder), options)
    sys.exit(differences and f"{differences} tests have another outcome under focl run.")


def compare(suite, folder, options):
    (folder / "outcomes_plugin.py").write_text(PLUGIN)
    tests = locate(suite, folder, options)
    with ThreadPoolExecutor() as pool:
        run = partial(outcomes, tests=tests, folder=folder, options=options)
        plain, accelerated = pool.map(run, [[], ["-m", "focl", "run"]])
    differing = [test for test in plain | accelerated if plain.get(test) != accelerated.get(test)]
    for test in differing:
        print(f"{test}: {plain.get(test)} under python, {accelerated.get(test)} under focl run")
    counts = ", ".join(f"{count} {each}" for each, count in Counter(plain.values()).most_common())
    print(f"{suite}: {counts}; {len(differing)} differ", flush=True)
    if "passed" not in plain.values():
        sys.exit(f"No test of {suite} passes, even without focl.")
    return len(differing)


def locate(suite, folder, options):
    if suite != "pyopencl":
        return [Path(importlib.util.find_spec(suite).origin).parent / "opencl"]
    if not options.source:
        wanted = f"pyopencl=={importlib.metadata.version('pyopencl')}"
        download = ["download", "--quiet", "--no-deps", "--no-binary", "pyopencl", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, wanted], check=True)
    with tarfile.open(options.source or next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            if member.isfile() and Path(member.name).parent.name == "test":
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return QUICK if options.quick else ["."]


def outcomes(runner, tests, folder, options):
    def run(part):
        log = folder / f"outcomes {len(runner)} {part}.txt"
        log.touch()
        variables = os.environ | {
            "OUTCOMES": str(log),
            "PART": f"{part}/{options.jobs}",
            "PYOPENCL_CTX": options.device,
            "PYOPENCL_TEST": options.device,
            "FOCL_CACHE_DIR": str(folder / "cache"),
            "FOCL_THRESHOLDS": EAGER * options.eager,
        }
        command = [sys.executable, *runner, "-m", "pytest", "-p", "outcomes_plugin", *tests]
        command += ["-p", "no:cacheprovider", "--timeout=120", "--timeout-method=thread"]
        before = None
        while before != (before := log.read_text()):  # After a crash, the other tests still run.
            subprocess.run(command, cwd=folder, env=variables, capture_output=True)
            if not any(outcome == "crashed" for outcome in read(log).values()):
                break
        return read(log)

    with ThreadPoolExecutor(options.jobs) as pool:
        return {
            test: each for part in pool.map(run, range(options.jobs)) for test, each in part.items()
        }


def read(log):
    lines = (line.partition(" ") for line in log.read_text().splitlines())
    return {test: outcome for outcome, _, test in lines}


if __name__ == "__main__":
    main()
