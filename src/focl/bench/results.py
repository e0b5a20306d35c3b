"""Named series of timings with the environment that gave them, on disk and side by side."""

import json
import math
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

import focl
from focl.bench.comparison import Comparison
from focl.bench.confidence import Samples
from focl.driver.discovery import DeviceInfo
from focl.errors import Error
from focl.files import StrPath, read_limited, replacing
from focl.units import MiB

_FORMAT = "focl-timings"
_VERSION = 1
_LARGEST_FILE = 64 * MiB
_MOST_SAVED_SAMPLES = 100_000
_BLOCKS = 32
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def environment(infos: Sequence[DeviceInfo]) -> dict[str, str]:
    """What a reader needs to know before trusting a figure."""
    return {
        "device": "; ".join(info.name for info in infos),
        "driver": "; ".join(f"{info.platform} {info.driver}" for info in infos),
        "host": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "focl": focl.__version__,
        "numpy": np.__version__,
        "pyopencl": version("pyopencl"),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }


@dataclass(frozen=True)
class Results:
    seconds: dict[str, Samples]
    environment: dict[str, str]

    @classmethod
    def taken_here(cls, seconds: Mapping[str, Samples], devices: Sequence[DeviceInfo]) -> "Results":
        return cls({name: row for name, row in seconds.items() if row.size}, environment(devices))

    @classmethod
    def load(cls, path: StrPath) -> "Results":
        try:
            saved = json.loads(read_limited(path, _LARGEST_FILE).decode("utf-8-sig"))
            if (saved["format"], saved["version"]) != (_FORMAT, _VERSION):
                raise Error(f"{path} is not in version {_VERSION} of the format {_FORMAT!r}.")
            seconds = {name: _series(row) for name, row in saved["seconds"].items()}
            return cls(seconds, dict(saved["environment"]))
        except _MALFORMED as error:
            raise Error(f"{path} was not saved by `focl bench` or `Benchmark.save`.") from error

    def save(self, path: StrPath) -> None:
        saved = {
            "format": _FORMAT,
            "version": _VERSION,
            "environment": self.environment,
            "seconds": {name: _thinned(row) for name, row in self.seconds.items()},
        }
        with replacing(path) as file:
            json.dump(saved, file)


def compare_results(a: Results, b: Results, *, precision: float) -> dict[str, Comparison]:
    """Compare each series that both have, with 95% confidence for all of them together."""
    names = [name for name in a.seconds if name in b.seconds]
    if not names:
        raise Error("The two results have no measurement in common.")
    confidence = 1 - 0.05 / len(names)
    return {
        name: _compare_series(a.seconds[name], b.seconds[name], confidence, precision)
        for name in names
    }


def _compare_series(a: Samples, b: Samples, confidence: float, precision: float) -> Comparison:
    """Neighbouring samples share their noise, so only the medians of long blocks are paired."""
    blocks = min(a.size, b.size, _BLOCKS)
    return Comparison.of_pairs(
        _block_medians(a, blocks),
        _block_medians(b, blocks),
        confidence=confidence,
        precision=precision,
        elapsed=float(a.sum() + b.sum()),
    )


def _block_medians(series: Samples, blocks: int) -> Samples:
    # A coarse clock reads zero, which has no ratio.
    return np.array([max(np.median(block), 1e-12) for block in np.array_split(series, blocks)])


def _thinned(series: Samples) -> list[float]:
    """Few enough samples, evenly spread, that a whole survey can be loaded again."""
    stride = math.ceil(series.size / _MOST_SAVED_SAMPLES)
    return [round(seconds, 12) for seconds in series[::stride].tolist()]


def _series(row: list[float]) -> Samples:
    series = np.array(row, dtype=np.float64)
    if series.ndim != 1 or not series.size or not np.all((series >= 0) & (series < 1e9)):
        raise ValueError("not a list of durations")
    return series
