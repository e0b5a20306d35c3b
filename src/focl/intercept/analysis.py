"""Reading a PyOpenCL program's source, to tune its kernels or to check them."""

import functools
import logging
import threading
import weakref
from typing import TYPE_CHECKING

from focl import call_sites
from focl.compiler.interface import RefusalError
from focl.config.settings import settings
from focl.errors import CompileError, Error
from focl.intercept import programs
from focl.intercept.launches import Launches
from focl.intercept.summary import Outcome
from focl.runtime.launch import as_written
from focl.runtime.launch.bound import Call
from focl.runtime.launch.kernel import CompiledKernel
from focl.runtime.launch.tunable import TunableCall, TunableKernel
from focl.runtime.programs.compiled import CompiledProgram
from focl.tuning.budget import Budget
from focl.tuning.freedom import Freedom, freedom_of
from focl.tuning.tuner import Tuner

if TYPE_CHECKING:
    from focl.checking.checks import Checker

_log = logging.getLogger("focl.build")
# A library builds many small programs, which do one job between them.
_budgets: weakref.WeakSet[Budget] = weakref.WeakSet()


class Analysis:
    def __init__(self, program: "programs.ForeignProgram") -> None:
        assert program.session.context
        self._program = program
        self._context = program.session.context
        self._config = settings()
        self._lock = threading.Lock()

    def launcher_for(self, name: str, launches: int) -> tuple[Launches | None, Outcome]:
        """`launches` is how many the kernel has had."""
        try:
            with self._lock:
                return self._debugged(name) if self._config.debug else self._tuned(name, launches)
        except (Error, RefusalError, KeyError) as error:
            reason = f"focl cannot read its program: {str(error).splitlines()[0]}"
            if self._config.debug:
                _log.warning("%s is not checked, as %s", name, reason)
            return None, reason

    @functools.cached_property
    def _compiled(self) -> CompiledProgram:
        foreign = self._program
        options = programs.build_options(foreign.source, foreign.options)
        compiled = CompiledProgram.from_source(self._context, options, self._config)
        if foreign.text not in (None, compiled.source.text):
            raise CompileError("its headers have changed since it was built")
        if compiled.known.checks_assertions:
            raise CompileError("it has the driver's own assertions")
        # Variants have to match what the program itself has built.
        compiled.build = compiled.build.with_program(foreign.raw)
        return compiled

    def _tuned(self, name: str, launches: int) -> tuple[Launches | None, Outcome]:
        kernel = CompiledKernel(self._compiled, name, self._context.host_queue)
        freedom, reason = freedom_of(kernel.facts, self._context.target)
        if freedom is Freedom.NONE and (kernel.facts.incomparable or not kernel.facts.observes):
            return None, reason
        subject = TunableKernel(kernel)
        tuner = Tuner(subject, _budgets)
        tuner.skip_watch(launches)

        def strategy(call: Call) -> None:
            # With no spelling, the work-group is only what runs until something better is found.
            tuner.launch(TunableCall(subject, call._replace(spelling=None)))

        return Launches(kernel, strategy, self._program.session), tuner.tunings

    def _debugged(self, name: str) -> tuple[Launches, Outcome]:
        from focl.checking.debugging import Debugged

        queue = self._context.host_queue
        kernel = self._checker.kernel(name, queue)
        ordinary = functools.partial(self._checker.ordinary, name, queue)
        strategy = Debugged(kernel, ordinary, as_written.plan_for, as_written.launch, axes=False)
        return Launches(
            kernel, strategy, self._program.session, checks=True
        ), "it runs in debug mode"

    @functools.cached_property
    def _checker(self) -> "Checker":
        from focl.checking.checks import Checker
        from focl.compiler import origins

        self._compiled.source = origins.traced(self._compiled.source, [*call_sites.files])
        return Checker(self._compiled)
