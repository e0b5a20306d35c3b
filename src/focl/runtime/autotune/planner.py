"""A kernel's tuner: the planner that hands each launch to the workload that it belongs to."""

import weakref
from functools import cached_property
from typing import TYPE_CHECKING, Any

from focl.errors import ArgumentError, CompileError
from focl.profiling.capture import Tuning
from focl.runtime.autotune.families import Automatic, Declared, Family, variant_plan
from focl.runtime.autotune.search import search
from focl.runtime.autotune.workload import Workload
from focl.runtime.kernels import geometry
from focl.runtime.kernels.entry import Entry
from focl.runtime.kernels.planners import FOREVER, plain_plan
from focl.runtime.kernels.site import Call, Plan, Planner, Site
from focl.source.variants import Assumptions, Variant, variant_source
from focl.tuning import tiling
from focl.tuning.setting import Setting, SizeClass
from focl.tuning.space import Space

if TYPE_CHECKING:
    from focl.runtime.engine import Engine
    from focl.runtime.kernels.kernel import Kernel

_WORKLOADS_KEPT = 64

_tuners: "weakref.WeakKeyDictionary[Engine, weakref.WeakSet[Tuner]]" = weakref.WeakKeyDictionary()


def tunings(engine: "Engine") -> list[Tuning]:
    """Where tuning stands with each of a device's kernels."""
    with engine.lock:
        found = [tuning for tuner in list(_tuners.get(engine, ())) for tuning in tuner.tunings()]
    return sorted(found, key=lambda tuning: (tuning.kernel, tuning.sizes))


class Tuner:
    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self._space: Space | None = None
        self._workloads: dict[SizeClass, Workload] = {}
        self._masked: dict[int, Entry] = {}
        with kernel.engine.lock:
            _tuners.setdefault(kernel.engine, weakref.WeakSet()).add(self)

    def launch(self, call: Call) -> None:
        if self._may_tune(call):
            self._workload(call).launch(call)
        else:
            call.submit(self._masked_plan(call) or plain_plan(call), FOREVER)

    def tune(self, site: Site, /, *arguments: Any, local: Any = None, **named: Any) -> Tuning:
        """Search now, on copies of the arguments. Later launches of such sizes use the winner."""
        kernel = self._kernel
        call = site.call_for(arguments, local, named)
        if not (site.items and call.aligned and self._may_tune(call)) or self._prints:
            sizes = str(SizeClass.of(site.offset, site.size)) if site.items else "0"
            return Tuning(kernel.name, sizes, str(Setting()), None, ())
        if kernel.engine.gated:
            raise ArgumentError(f"{kernel.name}: tune has to wait. Complete all user events first.")
        workload = self._workload(call)
        search(workload, call)
        with kernel.engine.lock:
            return workload.tuning()

    def tune_over(self, space: Space) -> None:
        kernel = self._kernel
        if self._prints:
            raise ArgumentError(f"{kernel.name} calls printf, so it cannot run on scratch copies.")
        with kernel.engine.lock:
            kernel.engine.timings.revoke()
            self._space = space
            self._workloads.clear()
            if not self._is_on:
                kernel.planner = _AtReference(kernel.planner, space)
            kernel.unaligned_planner = _AtReference(kernel.unaligned_planner, space)

    def tunings(self) -> list[Tuning]:
        with self._kernel.engine.lock:
            return [workload.tuning() for workload in self._workloads.values()]

    @property
    def _is_on(self) -> bool:
        return self._kernel.module.tunes and self._kernel.planner is self

    @cached_property
    def _prints(self) -> bool:
        return self._kernel.facts.prints and "printf" in self._kernel.module.source.text

    def _may_tune(self, call: Call) -> bool:
        has_choices = self._space is not None or self._kernel.facts.reshapeable
        return has_choices and call.spelling is None and self._is_on

    def _workload(self, call: Call) -> Workload:
        kernel, site = self._kernel, call.site
        if (size_class := site.memo.get(SizeClass)) is None:
            size_class = site.memo[SizeClass] = SizeClass.of(site.offset, site.size)
        with kernel.engine.lock:
            if size_class not in self._workloads:
                if len(self._workloads) >= _WORKLOADS_KEPT:
                    del self._workloads[next(iter(self._workloads))]
                family: Family = (
                    Declared(kernel, self._space) if self._space else Automatic(kernel, site.size)
                )
                self._workloads[size_class] = Workload(call, family, size_class)
            return self._workloads[size_class]

    def _masked_plan(self, call: Call) -> Plan | None:
        """For a `local=` that does not divide the size, where tails would see the wrong range."""
        kernel, site, local = self._kernel, call.site, call.local
        facts = kernel.facts
        if (
            not local
            or not facts.reshapeable
            or facts.splittable
            or tiling.divides(local, site.size)
        ):
            return None
        variant, nothing = Variant((1,) * len(local)), Assumptions()
        if len(local) not in self._masked:
            if not (
                source := variant_source(kernel.module.analysis, kernel.name, variant, nothing)
            ):
                return None
            try:
                built = kernel.module.compile(source).kernel(kernel.name)
            except CompileError:
                return None
            self._masked[len(local)] = Entry(built, kernel.parameters)
        entry = self._masked[len(local)]
        return variant_plan(site, Setting(local, variant), entry, nothing, site.size)


class _AtReference:
    """Gives a space's first setting to launches that are not tuned, since they rely on it too."""

    def __init__(self, planner: Planner, space: Space) -> None:
        self._planner: Planner = planner._planner if isinstance(planner, _AtReference) else planner
        self._space = space

    def launch(self, call: Call) -> None:
        if call.spelling is None:
            site, first = call.site, self._space.first()
            size = self._space.launch_size(site.size, first)
            if size != site.size:
                site = Site(site.kernel, site.offset, size)
            kernel = site.kernel
            limits = (kernel.required_group, kernel.engine.device.target)
            local = geometry.group_shape(kernel.name, first.local, size, *limits)
            call = call._replace(site=site, local=local)
        self._planner.launch(call)
