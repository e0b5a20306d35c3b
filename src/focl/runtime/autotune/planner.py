"""Every kernel's planner. It loads the tuner only when there is work for one.

A short script should not even pay for importing it.
"""

from typing import TYPE_CHECKING, Any

from focl import background
from focl.runtime.autotune.watch import Watch
from focl.runtime.launch.planners import FOREVER, plain_plan
from focl.runtime.launch.site import Call, Site
from focl.tuning import tiling
from focl.tuning.keys import key_of, shelf_in
from focl.tuning.tiling import SizeClass

if TYPE_CHECKING:
    from focl.profiling.capture import Tuning
    from focl.runtime.autotune.tuner import Tuner
    from focl.runtime.launch.kernel import Kernel
    from focl.runtime.launch.module import Module


def store_key(module: "Module", *subject: object) -> str:
    """The source holds the includes, the defines and the named sizes."""
    info = module.context.info
    device = (info.name, info.platform, info.driver, info.compute_units)
    return key_of(module.source.text, tuple(module.recipe.options), device, subject)


class TuningPlanner:
    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self._watch = Watch(kernel.module.config.thresholds.notable_seconds)
        self._unstored: SizeClass | None = None
        self._tuner: Tuner | None = None

    @property
    def tuner(self) -> "Tuner":
        from focl.runtime.autotune.tuner import Tuner

        with self._kernel.context.lock:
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
        elif self._is_stored(call.site) or not self._watch.launch(call):
            self.tuner.launch(call)

    def tune(self, site: Site, /, *arguments: Any, local: Any = None, **named: Any) -> "Tuning":
        """Search now, on copies of the arguments. Later launches of such sizes use the winner."""
        return self.tuner.tune(site.call_for(arguments, local, named))

    def _is_stored(self, site: Site) -> bool:
        module, size_class = self._kernel.module, SizeClass.of(site.offset, site.size)
        if size_class == self._unstored:
            return False
        self._unstored = size_class
        key = store_key(module, self._kernel.name, size_class, None)
        background.writes.run(key)
        return shelf_in(module.config.cache_dir).has(key)


def needs_mask(call: Call) -> bool:
    """Whether `local=` does not divide the size, and tails would see the wrong range."""
    facts = call.site.kernel.facts
    ragged = call.local is not None and not tiling.divides(call.local, call.site.size)
    return ragged and facts.reshapeable and not facts.splittable
