"""Run the benchmarks on the device that FOCL_DEVICE names, and write the page of figures."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import focl
from benchmarks.harness import figures, plot, store, tables
from benchmarks.harness.measuring import ONLY, PATIENCE
from focl.files import replacing

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "figures.md"
CACHES = ["FOCL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"]

TOPICS = [
    "unported",
    "published",
    "programs",
    "loops",
    "arrays",
    "tuning",
    "launches",
    "transfers",
    "memory",
    "soak",
    "startup",
    "calls",
    "profiling",
    "debugging",
    "planted_bugs",
    "analysis_survey",
    "comparisons",
    "clpeak",
]


def main():
    options = _parser().parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        sys.exit(f"No topic is called {', '.join(unknown)}. The topics: {', '.join(TOPICS)}.")
    folder = options.results.resolve()
    if options.show:
        _show(options.topics or TOPICS, folder)
        return
    topics = [] if options.page_only else options.topics or TOPICS
    # As an installer does. Otherwise start-up could include compiling focl, but not its peer.
    compileall.compile_dir(Path(focl.__file__).parent, quiet=1)
    failed = [topic for topic in topics if not _run(topic, folder, options)]
    _write_page(folder)
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}.")


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"default: all of {', '.join(TOPICS)}")
    parser.add_argument(
        "--results", type=Path, default=RESULTS, help="keep results and their page in this folder"
    )
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time budgets")
    parser.add_argument("--only", default="", help="words, of which a program's name must have one")
    parser.add_argument("--page-only", action="store_true", help="run nothing; write the page")
    parser.add_argument("--show", action="store_true", help="run nothing; print the saved rows")
    return parser


def _run(topic, folder, options):
    """Each topic gets its own process and empty caches, so that none inherits from another."""
    print(f"\n{topic}", flush=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.harness.topic", topic, folder]
    with tempfile.TemporaryDirectory() as cache:
        caches = {name: str(Path(cache, name)) for name in CACHES}
        variables = os.environ | caches | {PATIENCE: str(options.patience), ONLY: options.only}
        status = subprocess.run(command, cwd=ROOT, env=variables, check=False).returncode
    print(f"{topic} took {time.perf_counter() - start:.0f} s", flush=True)
    return status == 0


def _show(topics, folder):
    saved = store.load_all(folder)
    for topic in topics:
        for run in saved.get(topic, {}).values():
            print(tables.whole(run), end="\n\n")


def _write_page(folder):
    saved = store.load_all(folder)
    if not saved:
        sys.exit(f"There are no results in {folder}.")
    machines = figures.by_machine({topic: saved[topic] for topic in TOPICS if topic in saved})
    page = figures.filled(PAGE.read_text("utf-8"), machines)
    path = PAGE if folder == RESULTS else folder / PAGE.name
    for target, text in [(path, page), (path.with_suffix(".svg"), plot.svg(machines))]:
        with replacing(target) as file:
            file.write(text)
    print(f"\nWrote {path}")


if __name__ == "__main__":
    main()
