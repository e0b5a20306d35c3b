"""Runs one topic and saves its rows: `python -m benchmarks.harness.topic NAME FOLDER`."""

import importlib
import inspect
import sys
from pathlib import Path

import focl
from benchmarks.harness import store, tables
from focl.bench.results import environment


def run_topic(name, folder):
    """Save after every row, so that not even a crash of the driver loses the earlier ones."""
    module = importlib.import_module(f"benchmarks.{name}")
    dev = focl.device()
    run = {
        "description": inspect.getdoc(module),
        "environment": environment([dev.info]),
        "rows": [],
        "error": "the process ended",
    }
    try:
        for row in module.rows(dev):
            run["rows"].append(row.record(on_cpu=dev.type == "cpu"))
            store.save(folder, name, run)
            print(" | ".join(filter(None, tables.cells(run["rows"][-1]))), flush=True)
        run["error"] = None
    except Exception as error:
        run["error"] = f"{type(error).__name__}: {error}"
        raise
    finally:
        if run["rows"]:
            store.save(folder, name, run)


if __name__ == "__main__":
    run_topic(sys.argv[1], Path(sys.argv[2]))
