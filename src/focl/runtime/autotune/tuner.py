"""A kernel's tuner, which hands each launch to the workload that it belongs to."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from focl.errors import ArgumentError, CompileError
from focl.files import StrPath
from focl.profiling.capture import Tuning
from focl.profiling.recorder import Recorder
from focl.runtime.autotune.families import Automatic, Declared, Family, variant_plan
from focl.runtime.autotune.planner import TuningPlanner, needs_mask
from focl.runtime.autotune.search import search
from focl.runtime.autotune.workload import Workload
from focl.runtime.launch import geometry
from focl.runtime.launch.entry import Entry
from focl.runtime.launch.planners import FOREVER, plain_plan
from focl.runtime.launch.site import Call, Plan, Planner, Site
from focl.source.variants import Assumptions, Variant, variant_source
from focl.tuning import history
from focl.tuning.setting import Setting
from focl.tuning.space import Space
from focl.tuning.tiling import SizeClass

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel

_WORKLOADS_KEPT = 64


class Tuner:
    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self.context = kernel.context
        self._space: Space | None = None
        self._workloads: dict[SizeClass, Workload] = {}
        self._masked: dict[int, Entry] = {}

    def launch(self, call: Call) -> None:
        if self._may_tune(call):
            self._workload(call).launch(call)
        else:
            call.submit(self._masked_plan(call) or plain_plan(call), FOREVER)

    def tune(self, call: Call) -> Tuning:
        kernel, site = self._kernel, call.site
        if not (site.items and call.aligned and self._may_tune(call)) or self._prints:
            sizes = str(SizeClass.of(site.offset, site.size)) if site.items else "0"
            return Tuning(kernel.name, sizes, str(Setting()), None, ())
        if kernel.context.gated:
            raise ArgumentError(f"{kernel.name}: tune has to wait. Complete all user events first.")
        workload = self._workload(call)
        search(workload, call)
        with kernel.context.lock:
            return workload.tuning()

    def tune_over(self, **choices: Any) -> None:
        kernel = self._kernel
        space = Space(kernel.module.sizes, kernel.context.target, **choices)
        if self._prints:
            raise ArgumentError(f"{kernel.name} calls printf, so it cannot run on scratch copies.")
        with kernel.context.lock:
            kernel.context.timings.revoke()
            self._space = space
            self._workloads.clear()
            if not self._is_on:
                kernel.planner = _AtReference(kernel.planner, space)
            kernel.unaligned_planner = _AtReference(kernel.unaligned_planner, space)

    def save_history(self, path: StrPath) -> None:
        history.save(self.tunings(), path)

    def tunings(self) -> list[Tuning]:
        with self.context.lock:
            self.context.timings.deliver()
            return [workload.tuning() for workload in self._workloads.values()]

    @property
    def _is_on(self) -> bool:
        return self._kernel.module.config.tune and isinstance(self._kernel.planner, TuningPlanner)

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
        with kernel.context.lock:
            if size_class not in self._workloads:
                if len(self._workloads) >= _WORKLOADS_KEPT:
                    del self._workloads[next(iter(self._workloads))]
                family: Family = (
                    Declared(kernel, self._space) if self._space else Automatic(kernel, site.size)
                )
                self._workloads[size_class] = Workload(call, family, size_class)
            workload = self._workloads[size_class]
            for observer in kernel.context.timings.observers:
                if isinstance(observer, Recorder):
                    observer.tuned(workload.tuning)
            return workload

    def _masked_plan(self, call: Call) -> Plan | None:
        kernel, site, local = self._kernel, call.site, call.local
        if not local or not needs_mask(call):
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
            limits = (kernel.required_group, kernel.context.target)
            local = geometry.group_shape(kernel.name, first.local, size, *limits)
            call = call._replace(site=site, local=local)
        self._planner.launch(call)
