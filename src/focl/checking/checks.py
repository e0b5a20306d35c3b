"""Which checks the kernels of one program get."""

import logging

from focl.checking.failures import Failures
from focl.compiler.interface import RefusalError
from focl.compiler.passes.assertions import CheckAssertions
from focl.compiler.passes.base import Pass
from focl.compiler.passes.bounds import CheckBounds
from focl.compiler.passes.reporting import Report
from focl.errors import CompileError
from focl.runtime.launch.kernel import Checks, CompiledKernel
from focl.runtime.programs.compiled import CompiledProgram
from focl.runtime.queues.command_queue import CommandQueue

_log = logging.getLogger("focl.build")


class Checker:
    def __init__(self, program: CompiledProgram) -> None:
        self._program = program
        self._failures = Failures(program.context, program.source)

    def kernel(self, name: str, default_queue: CommandQueue) -> CompiledKernel:
        if self._program.config.debug:
            try:
                checks = self._checks(name, debug=True)
                return CompiledKernel(self._program, name, default_queue, checks)
            except (RefusalError, CompileError) as error:
                _log.warning("%s has guard zones but no bounds checks. %s", name, _why(error))
        return self.ordinary(name, default_queue)

    def ordinary(self, name: str, default_queue: CommandQueue) -> CompiledKernel:
        """The kernel as it is outside debug mode."""
        program, known = self._program, self._program.known
        is_exempt = name in known.without_assertions and not known.facts[name].understood
        if is_exempt or not known.checks_assertions:
            return CompiledKernel(program, name, default_queue)
        try:
            return CompiledKernel(program, name, default_queue, self._checks(name, debug=False))
        except (RefusalError, CompileError) as error:
            raise CompileError(
                f"{name} cannot be checked. {_why(error)}\nWrite that part more plainly, or "
                "define NDEBUG."
            ) from None

    def _checks(self, name: str, *, debug: bool) -> Checks:
        known = self._program.known
        # An item that its group needs cannot return, so it has to be kept from doing harm.
        has_bounds = debug or known.facts[name].collective
        last: list[Pass] = [CheckAssertions()] * known.checks_assertions
        last.append(Report(late=has_bounds, lenient=not debug))
        return Checks([CheckBounds()] * has_bounds, last, self._failures, reports_bounds=debug)


def _why(error: Exception) -> str:
    return f"focl cannot follow {error}." if isinstance(error, RefusalError) else str(error)
