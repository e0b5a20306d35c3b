"""The inside of `pyopencl.Program`: what it is asked to build, and sharing what has been built.

Its fields are read through `vars`, since it takes any unknown attribute for the name of a kernel.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import pyopencl as cl

from focl.driver.context import RawContext
from focl.driver.hooks.arguments import kernel_handle
from focl.driver.native import NULL, check, ffi, lib
from focl.driver.patching import Hook
from focl.driver.pocl_cpu import name_cpu

_SHARED = "_focl_shared"
_PROGRAM = int(cl.kernel_info.PROGRAM)


class BuildRequest(NamedTuple):
    context: RawContext
    source: str
    options: str
    """With all that PyOpenCL adds."""


def request_of(program: Any, options: Any) -> BuildRequest | None:
    """None unless this is the first build of a program from source."""
    fields = vars(program)
    source, context = fields.get("_source"), fields.get("_context")
    if fields.get("_prg") is not None or not isinstance(context, RawContext):
        return None
    try:
        text = source.decode() if isinstance(source, bytes) else str.__str__(source)
        complete = program._process_build_options(context, options)[0]
    except Exception:  # The build will say what is wrong.
        return None
    for device in context.devices:
        name_cpu(device)
    return BuildRequest(context, text, os.fsdecode(complete))


class _Built:
    """Passes for a driver's program, and skips the compiler. PyOpenCL still reports its log."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def _build(self, **_: object) -> None:
        pass

    def build(self, *arguments: object) -> None:
        cl._cl._Program.build(self, *arguments)  # type: ignore[arg-type]


def build_shared(program: Any, build: Callable[[], object], raw: Any | None) -> Any:
    """Build a program, as `raw` if there is one. Returns the driver's program, to be shared."""
    fields = vars(program)
    context = fields["_context"]
    fields["_prg"] = raw and _Built(raw)
    try:
        build()
    finally:
        fields["_prg"] = raw or fields["_prg"]
    fields[_SHARED] = [context]  # The list tells it from the others that share `raw`.
    return fields["_prg"]


def unshare(program: Any) -> None:
    """Before a program is built again, which must not change any other."""
    fields = vars(program)
    if shared := fields.pop(_SHARED, None):
        fields["_prg"] = cl._cl._Program(shared[0], fields["_source"])


def program_handle(kernel: Any) -> int:
    answer = ffi.new("handle *")
    status = lib.clGetKernelInfo(
        kernel_handle(kernel), _PROGRAM, ffi.sizeof("handle"), answer, NULL
    )
    check(status, "Querying a kernel")
    return int(answer[0])


def _compile(original: Any) -> Any:
    def compile(program: Any, *arguments: Any, **named: Any) -> Any:
        unshare(program)
        return original(program, *arguments, **named)

    return compile


def _equals(original: Any) -> Any:
    def equals(program: Any, other: Any) -> bool:
        if not original(program, other):
            return False
        own, theirs = vars(program).get(_SHARED), vars(other).get(_SHARED)
        return own is theirs or own is None or theirs is None

    return equals


HOOKS: dict[str, Hook] = {"Program.compile": _compile, "Program.__eq__": _equals}
