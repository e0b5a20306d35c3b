"""Gives the kernels of one program the checks that it calls for."""

import logging
from typing import TYPE_CHECKING

from focl.checking.debugging import Debugged
from focl.checking.failures import Failures
from focl.checking.planner import Checked
from focl.errors import CompileError
from focl.runtime.launch.site import Planner
from focl.source.checks import assertions

if TYPE_CHECKING:
    from focl.runtime.launch.kernel import Kernel
    from focl.runtime.launch.module import Module

_log = logging.getLogger("focl.build")


class Checker:
    def __init__(self, module: "Module") -> None:
        self._debug = module.config.debug
        self._asserts = module.analysis.checks_assertions
        if self._asserts:
            assertions.validate(module.analysis)
        self._failures = Failures(module.context)

    def install(self, kernel: "Kernel") -> None:
        """Take over all of a kernel's launches. It is not tuned, so it never runs on scratch."""
        planner = self._debugged(kernel) if self._debug else self._asserting(kernel)
        kernel.planner = kernel.unaligned_planner = planner

    def _asserting(self, kernel: "Kernel") -> Planner:
        return Checked(kernel, self._failures, bounds=False)

    def _debugged(self, kernel: "Kernel") -> Planner:
        try:
            checked = Checked(kernel, self._failures, bounds=True)
        except CompileError as error:
            plain = self._asserting(kernel) if self._asserts else kernel.unaligned_planner
            _log.warning("%s has guard zones but no bounds checks. %s", kernel.name, error)
            return Debugged(plain, None)
        return Debugged(checked, checked.unchecked)
