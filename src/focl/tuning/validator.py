"""Whether a setting gives the bits that the plain kernel does, for any data.

The passes keep integer results and memory effects by construction. What they cannot keep is the
rounding at a kernel's *sites* (see `analysis.rounding`), which the driver's compiler decides. It
decides once for each place in the code, so a comparison settles it, provided that the data would
show a change at every site. A probe proves that: it counts the values at each site that use their
last bits, then changes those bits and counts the results that change.
"""

import threading
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from focl.compiler.failure import ENOUGH
from focl.ndrange import Layout, NDRange, body_and_tails
from focl.tuning import tiling
from focl.tuning.first_plans import split_plan
from focl.tuning.freedom import shape_is_a_variant
from focl.tuning.protocol import Copy, Executable, Launch, Plan, Subject


class Outcome(Enum):
    MATCHED = auto()
    DIFFERED = auto()
    UNSURE = auto()
    """No data was found that would show a difference."""


class _Sample(NamedTuple):
    """The arguments of `Copy.scramble`."""

    lowest: int
    span: int
    signed: bool


# Around 1 with both signs; below 1; near the user's; far apart. Last comes the user's data itself.
_SAMPLES = (
    _Sample(-3, 6, True),
    _Sample(-4, 4, False),
    _Sample(0, 0, False),
    _Sample(-10, 20, True),
    None,
)
# A comparison and its copies take about as long as this many launches.
_COMPARISON_LAUNCHES = 3


class Validator:
    """For the launches of one workload. It runs only on copies."""

    def __init__(self, subject: Subject, tolerance: float, *, needs_evidence: bool) -> None:
        self._subject = subject
        self._tolerance = tolerance
        self._sites = range(subject.facts.sites if needs_evidence else 0)
        self._probe: Executable | None = None
        self.is_prepared = False
        self._preparing = threading.Lock()
        self._samples = list(_SAMPLES)
        self._shown: list[int] | None = None
        """For each site, how many results its last bit has changed."""
        self.doubt = ""
        """Why no setting that needs a comparison can be trusted, once that is known."""

    def prepare(self, layout: Layout) -> None:
        """Build what a comparison needs. Raises `RefusalError`, or a focl error."""
        with self._preparing:
            if not self.is_prepared:
                self._subject.prepare_rehearsals()
                self._probe = self._subject.build_probe(layout) if self._sites else None
                self.is_prepared = True

    @property
    def cost(self) -> int:
        """About how many launches the next comparison takes."""
        if not self._sites:
            return _COMPARISON_LAUNCHES
        return 2 * _COMPARISON_LAUNCHES + (len(self._sites) if self._shown is None else 0)

    def check(self, launch: Launch, reference: Plan, plans: Sequence[Plan]) -> Outcome:
        """Compare each of `plans` with the reference. It waits for the device."""
        if not self._sites:
            with launch.copy() as data:
                return self._compare(data.fork(), data.fork(), reference, plans)
        if self._shown is not None:
            return self._check_samples(launch, reference, plans, None)
        if (shapes := self._other_shapes(launch)) is None:
            self.doubt = (
                "its work-group may change its bits on a CPU, and it cannot be launched in parts"
            )
            return Outcome.UNSURE
        return self._check_samples(launch, reference, plans, shapes)

    def _check_samples(
        self, launch: Launch, reference: Plan, plans: Sequence[Plan], shapes: Sequence[Plan] | None
    ) -> Outcome:
        """With `shapes`, this is the first comparison, which also finds the samples worth using."""
        rich, shown, useful = [0 for _ in self._sites], self._shown or [0 for _ in self._sites], []
        outcome = Outcome.MATCHED
        for sample in self._samples:
            with launch.copy() as data:
                if sample:
                    data.scramble(*sample)
                expected, actual = data.fork(), data.fork()
                expected.run(self._probing(launch, -1))
                if (counts := expected.report()) is None:  # This data leads the kernel astray.
                    continue
                before = [min(*pair, ENOUGH) for pair in zip(rich, shown, strict=True)]
                for site in self._sites:
                    rich[site] += counts[site]
                    if counts[site] and shown[site] < ENOUGH:
                        shown[site] += self._changes(launch, site, expected, actual)
                if before == [min(*pair, ENOUGH) for pair in zip(rich, shown, strict=True)]:
                    continue
                useful.append(sample)
                if (
                    shapes
                    and self._compare(expected, actual, reference, shapes) is Outcome.DIFFERED
                ):
                    self.doubt = "its work-group alone changes its bits on this device"
                    return Outcome.UNSURE
                if outcome is Outcome.MATCHED:
                    outcome = self._compare(expected, actual, reference, plans)
            if min(*rich, *shown) >= ENOUGH:
                self._samples, self._shown = useful, shown
                return outcome
        self.doubt = "no data was found that would show every change in its rounding"
        return Outcome.UNSURE

    def _changes(self, launch: Launch, site: int, expected: Copy, actual: Copy) -> int:
        actual.restore()
        actual.run(self._probing(launch, site))
        return 0 if actual.report() is None else expected.differences(actual)

    def _compare(
        self, expected: Copy, actual: Copy, reference: Plan, plans: Sequence[Plan]
    ) -> Outcome:
        expected.restore()
        expected.run(reference)
        if expected.report() is None:  # The user's own launch is about to fail an assertion.
            return Outcome.UNSURE
        for plan in plans:
            actual.restore()
            actual.run(plan)
            if actual.report() is None or expected.differences(actual, self._tolerance):
                return Outcome.DIFFERED
        return Outcome.MATCHED

    def _probing(self, launch: Launch, site: int) -> Plan:
        return launch.plan(self._probe, self._ranges(launch), {("site", 0): site})

    def _ranges(self, launch: Launch) -> list[NDRange]:
        facts, target = self._subject.facts, self._subject.target
        if facts.observes:
            return [NDRange(launch.offset, launch.size, launch.local)]
        if target.is_cpu:  # PoCL compiles this shape quickest, and it suits any stack.
            return [NDRange(launch.offset, launch.size, (1,) * len(launch.size))]
        if (
            facts.splittable
            and max(launch.size) + max(launch.offset) <= self._subject.info.max_offset
        ):
            return body_and_tails(
                launch.offset, launch.size, tiling.usual_group(launch.size, target), target
            )
        return [NDRange(launch.offset, launch.size, None)]

    def _other_shapes(self, launch: Launch) -> list[Plan] | None:
        """The driver may choose either kind of code for another size, so both have to agree."""
        subject, size = self._subject, launch.size
        if subject.facts.observes or not shape_is_a_variant(subject.facts, subject.target):
            return []
        groups = (1,) * len(size), tiling.usual_group(size, subject.target)
        plans = [split_plan(subject, launch, local) for local in groups]
        return plans if all(plans) else None
