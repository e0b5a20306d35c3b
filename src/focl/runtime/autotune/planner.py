"""Every kernel's planner. It times a few launches, and loads the tuner once they add up.

A short script should not even pay for importing it.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from focl.profiling.records import Timing
from focl.runtime.autotune.padding import first_plan
from focl.runtime.kernels.planners import FOREVER, plain_plan
from focl.runtime.kernels.site import Call, Site
from focl.tuning import tiling
from focl.tuning.keys import key_of, shelf_in
from focl.tuning.tiling import SizeClass

if TYPE_CHECKING:
    from focl.profiling.capture import Tuning
    from focl.runtime.autotune.tuner import Tuner
    from focl.runtime.kernels.kernel import Kernel
    from focl.runtime.kernels.module import Module

_FEW_LAUNCHES = 16
_SPARSER = 4


def store_key(module: "Module", *subject: object) -> str:
    """The source holds the includes, the defines and the named sizes."""
    info = module.engine.info
    device = (info.name, info.platform, info.driver, info.compute_units)
    return key_of(module.source.text, tuple(module.recipe.options), device, subject)


class TuningPlanner:
    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self._launches = self._due_after = 0
        self._worth = kernel.module.config.thresholds.notable_seconds
        self._seconds: float | None = 0.0
        """What the last timed launch took, or None until that is known."""
        self._unstored: SizeClass | None = None
        self._tuner: Tuner | None = None

    @property
    def tuner(self) -> "Tuner":
        from focl.runtime.autotune.tuner import Tuner

        with self._kernel.engine.lock:
            if self._tuner is None:
                self._tuner = Tuner(self._kernel)
            return self._tuner

    def launch(self, call: Call) -> None:
        kernel = self._kernel
        if self._tuner:
            self._tuner.launch(call)
        elif needs_mask(call):
            self.tuner.launch(call)
        elif call.local or not (kernel.module.config.tune and kernel.facts.reshapeable):
            call.submit(plain_plan(call), FOREVER)
        elif self._is_stored(call.site) or not self._launch_watched(call):
            self.tuner.launch(call)

    def _launch_watched(self, call: Call) -> bool:
        """Launch as written, unless the kernel has proved itself worth tuning."""
        self._kernel.engine.timings.deliver()
        self._launches = launches = max(self._launches, call.site.launches) + 1
        seconds, is_due = self._seconds, launches > self._due_after
        # A device that is still busy with an earlier timed launch has plenty to do.
        if is_due if seconds is None else launches * seconds > self._worth:
            return False
        reader = None
        if is_due:
            self._due_after = max(_FEW_LAUNCHES, _SPARSER * launches)
            if call.stream.timed:
                self._seconds, reader = None, partial(self._read, call.site)
        until = min(self._due_after, self._worth / seconds) if seconds else self._due_after
        call.submit(first_plan(call), max(int(until) - launches, 0), reader)
        return True

    def _read(self, site: Site, timing: Timing) -> None:
        self._seconds = max(timing.end - timing.start, 0) * 1e-9
        if self._seconds * self._due_after > self._worth:
            site.settle()

    def tune(self, site: Site, /, *arguments: Any, local: Any = None, **named: Any) -> "Tuning":
        """Search now, on copies of the arguments. Later launches of such sizes use the winner."""
        return self.tuner.tune(site.call_for(arguments, local, named))

    def _is_stored(self, site: Site) -> bool:
        module, size_class = self._kernel.module, SizeClass.of(site.offset, site.size)
        if size_class == self._unstored:
            return False
        self._unstored = size_class
        key = store_key(module, self._kernel.name, size_class, None)
        return shelf_in(module.config.cache_dir).has(key)


def needs_mask(call: Call) -> bool:
    """Whether `local=` does not divide the size, and tails would see the wrong range."""
    facts = call.site.kernel.facts
    ragged = call.local is not None and not tiling.divides(call.local, call.site.size)
    return ragged and facts.reshapeable and not facts.splittable
