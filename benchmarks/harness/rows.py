"""One published line: a figure, its peer's, and the target that it is held to."""

import math
import statistics
from dataclasses import asdict, dataclass, field, replace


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
FEWEST_PAIRS = 7
TUNING_OFF = "`FOCL_TUNE=0`"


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
    pairs: int | None = None
    """How many pairs of samples the speed-up rests on."""
    more: dict[str, float] = field(default_factory=dict)
    """Speed-ups under other conditions, by the heading of their column."""

    @classmethod
    def compared(cls, what, comparison, *, peer, nbytes=None, **rest):
        """From a comparison in which a is focl. With `nbytes`, figures are rates."""
        ours, theirs = statistics.median(comparison.a), statistics.median(comparison.b)
        unit = "s"
        if nbytes:
            ours, theirs, unit = nbytes / ours / 1e9, nbytes / theirs / 1e9, "GB/s"
        interval = comparison.interval if math.isfinite(comparison.resolution) else None
        row = cls(what, ours, unit, peer, theirs, comparison.ratio, interval, **rest)
        return replace(row, pairs=comparison.a.size)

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
    pairs = min((row.pairs for row in rows if row.pairs), default=None)
    return Row(what, peer=peer, speedup=speedup, interval=interval, target=target, pairs=pairs)


def summaries(rows, *, mean=None, worst=None, means=None, worsts=None):
    """The mean, median and worst of each full column. `means` and `worsts` are their targets."""
    full = [each for each in rows[0].more if all(each in row.more for row in rows)]
    columns = {each: [row.more[each] for row in rows] for each in full}
    overall = geometric_mean("geometric mean", rows, peer=rows[0].peer)
    for what, combine, target, targets in (
        ("geometric mean", statistics.geometric_mean, mean, means),
        ("median", statistics.median, None, None),
        ("worst", min, worst, worsts),
    ):
        more = {heading: combine(values) for heading, values in columns.items()}
        bare = replace(
            overall, what=what, speedup=combine(row.speedup for row in rows), interval=None
        )
        yield replace(overall if what == overall.what else bare, target=target, more=more)
        for heading, each in (targets or {}).items():
            yield replace(bare, what=f"{what}: {heading}", speedup=more[heading], target=each)
