"""What a PyOpenCL program builds. Each text is built once, however often it is asked for."""

import functools
import weakref
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

from focl.driver import patching
from focl.driver.hooks import builds
from focl.driver.hooks.builds import BuildRequest
from focl.driver.quirks import build_variables
from focl.errors import CompileError, Error
from focl.intercept.session import Session, session_of
from focl.intercept.summary import tally

if TYPE_CHECKING:  # Most programs have no headers.
    from focl.runtime.programs.options import BuildOptions

_PROGRAMS_KEPT = 128

by_handle: weakref.WeakValueDictionary[int, "ForeignProgram"] = weakref.WeakValueDictionary()


class ForeignProgram:
    def __init__(
        self, session: Session, request: BuildRequest, text: str | None, raw: Any, seconds: float
    ) -> None:
        self.session = session
        self.source, self.options = request.source, request.options
        self.text = text
        """If it has headers, the source with them in place, as they were when it was built."""
        self.raw = raw
        self.seconds = seconds
        """The least that a build of it has taken."""
        self.kernels: dict[str, Any] = {}
        self.analysis: Any = None


def build_options(source: str, options: str) -> "BuildOptions":
    from focl.runtime.programs.options import BuildOptions
    from focl.sizes import Sizes

    return BuildOptions.of(source, None, (), options, Sizes({}, {}))


def _with_headers(request: BuildRequest) -> str | None:
    """Raises a focl error if the headers cannot be told."""

    def refuse(text: str, argument: str) -> NoReturn:
        raise CompileError("a computed include")

    if "include" not in request.source and not any(
        option.startswith(("-i", "-Wp", "-X", "@")) for option in request.options.split()
    ):
        return None
    return build_options(request.source, request.options).load(refuse).text


def _build(original: Any) -> Any:
    def build(program: Any, options: Any = None, devices: Any = None, cache_dir: Any = None) -> Any:
        builds.unshare(program)
        request = builds.request_of(program, options)
        try:
            is_usual = request and (devices is None or list(devices) == request.context.devices)
            text = _with_headers(request) if request and is_usual else None
        except (Error, TypeError):
            is_usual = False
        if not (request and is_usual):
            return original(program, options, devices, cache_dir)
        session, started = session_of(request.context), perf_counter()
        key = request.source, request.options, text, *build_variables().items()
        known = session.programs.pop(key, None)
        plainly = functools.partial(original, program, options, devices, cache_dir)
        raw = builds.build_shared(program, plainly, known and known.raw)
        if known:
            tally.builds.add(0, known.seconds)
        else:
            known = ForeignProgram(session, request, text, raw, perf_counter() - started)
            by_handle[raw.int_ptr] = known
        session.programs[key] = vars(program)["_focl_program"] = known
        for oldest in list(session.programs)[:-_PROGRAMS_KEPT]:
            session.programs.pop(oldest, None)
        return program

    return build


HOOKS: dict[str, patching.Hook] = {**builds.HOOKS, "Program.build": _build}
