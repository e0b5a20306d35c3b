"""Named series of timings with the environment that gave them, on disk and side by side."""

import json
import os
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from focl.bench.comparison import Comparison
from focl.bench.confidence import Samples
from focl.errors import Error
from focl.files import StrPath, replacing
from focl.runtime.device import Device
from focl.units import MiB, format_bytes

_FORMAT = "focl-timings"
_VERSION = 1
_LARGEST_FILE = 64 * MiB
_BLOCKS = 32


def environment(devices: Iterable[Device]) -> dict[str, str]:
    """What a reader needs to know before trusting a figure."""
    handles = [device.cl for device in devices]
    return {
        "device": "; ".join(handle.name.strip() for handle in handles),
        "driver": "; ".join(f"{each.platform.name} {each.driver_version}" for each in handles),
        "host": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        **{package: version(package) for package in ("focl", "numpy", "pyopencl")},
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }


@dataclass(frozen=True)
class Results:
    seconds: dict[str, Samples]
    environment: dict[str, str]

    @classmethod
    def taken_here(cls, seconds: Mapping[str, Samples], devices: Iterable[Device]) -> "Results":
        return cls({name: row for name, row in seconds.items() if row.size}, environment(devices))

    @classmethod
    def load(cls, path: StrPath) -> "Results":
        try:
            saved = json.loads(_read(Path(path)))
            if (saved["format"], saved["version"]) != (_FORMAT, _VERSION):
                raise Error(f"{path} is not in version {_VERSION} of the format {_FORMAT!r}.")
            seconds = {name: _series(row) for name, row in saved["seconds"].items()}
            return cls(seconds, dict(saved["environment"]))
        except OSError as error:
            raise Error(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Error(f"{path} was not saved by `focl bench` or `Benchmark.save`.") from error

    def save(self, path: StrPath) -> None:
        saved = {
            "format": _FORMAT,
            "version": _VERSION,
            "environment": self.environment,
            "seconds": {name: row.round(12).tolist() for name, row in self.seconds.items()},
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
    medians = np.array([np.median(block) for block in np.array_split(series, blocks)])
    # A coarse clock reads zero, which has no ratio.
    return np.maximum(medians, 1e-12)


def _read(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise Error(f"{path} is larger than the limit of {format_bytes(_LARGEST_FILE)}.")
    return content.decode("utf-8-sig")


def _series(row: list[float]) -> Samples:
    series = np.array(row, dtype=np.float64)
    if series.ndim != 1 or not series.size or not np.all((series >= 0) & (series < 1e9)):
        raise ValueError("not a list of durations")
    return series
