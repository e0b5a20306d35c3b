"""One published line: a figure, its peer's, and the target that it is held to."""

import math
import statistics
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Target:
    """A limit for each kind of device, or None where that kind only reports."""

    gpu: float | None = None
    cpu: float | None = None

    def limit(self, on_cpu):
        return self.cpu if on_cpu else self.gpu


class AtLeast(Target):
    sign = "≥"


class AtMost(Target):
    sign = "≤"


NO_SLOWER = 1.0


@dataclass(frozen=True)
class Row:
    """The target applies to `speedup`, or to `figure` in a row that has no speed-up."""

    what: str
    figure: float | None = None
    unit: str = "s"
    """Seconds ("s"), bytes ("B") and shares ("%", from 0 to 1) are scaled; others are labels."""
    peer: str = ""
    peer_figure: float | None = None
    speedup: float | None = None
    """The peer's time over focl's, so that more is always better."""
    interval: tuple[float, float] | None = None
    target: Target | None = None
    note: str = ""

    @classmethod
    def compared(cls, what, comparison, *, peer, target=None, nbytes=None, note=""):
        """From a comparison in which a is focl. With `nbytes`, figures are rates."""
        ours, theirs = statistics.median(comparison.a), statistics.median(comparison.b)
        unit = "s"
        if nbytes:
            ours, theirs, unit = nbytes / ours / 1e9, nbytes / theirs / 1e9, "GB/s"
        interval = comparison.interval if math.isfinite(comparison.resolution) else None
        if not interval:
            note = "; ".join(filter(None, [note, f"pairs: {comparison.a.size}"]))
        return cls(what, ours, unit, peer, theirs, comparison.ratio, interval, target, note)

    def record(self, on_cpu):
        """The row as it is saved: with the one limit that applies to this device."""
        limit = self.target and self.target.limit(on_cpu)
        target = None if limit is None else {"sign": self.target.sign, "limit": limit}
        return asdict(self) | {"target": target}


def geometric_mean(what, rows, *, peer="", target=None):
    """The mean of the rows' speed-ups. The mean of their bounds is a cautious interval for it."""
    intervals = [row.interval for row in rows]
    interval = None
    if all(intervals):
        interval = tuple(map(statistics.geometric_mean, zip(*intervals, strict=True)))
    speedup = statistics.geometric_mean(row.speedup for row in rows)
    return Row(what, peer=peer, speedup=speedup, interval=interval, target=target)
