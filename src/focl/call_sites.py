"""Which of the user's lines and files lie behind a call."""

import functools
import os
import sys
import sysconfig
from collections import deque
from types import FrameType
from typing import Any

Site = tuple[str, int]
"""A file and a line."""

_PLUMBING = ("focl.", "pyopencl")
_SUFFIXES = (".cl", ".ocl", ".c", ".h")

files: deque[str] = deque(maxlen=256)
"""Those that the text of a kernel may have come from."""


def is_plumbing(frame: FrameType) -> bool:
    # The functions that focl and PyOpenCL generate belong to no module.
    is_generated = frame.f_code.co_filename.startswith(("<focl", "<pyopencl", "<generated"))
    return is_generated or frame.f_globals.get("__name__", "").startswith(_PLUMBING)


def find_caller() -> FrameType:
    """The innermost frame that is neither focl's nor PyOpenCL's."""
    frame = sys._getframe(1)
    while frame.f_back and is_plumbing(frame):
        frame = frame.f_back
    return frame


def site_of(frame: FrameType) -> Site:
    """The user's own line that has led to this frame. Failing that, the frame's."""
    caller: FrameType | None = frame
    while caller and (is_plumbing(caller) or _is_installed(caller.f_code.co_filename)):
        caller = caller.f_back
    return (caller or frame).f_code.co_filename, (caller or frame).f_lineno


def is_in_a_call(frame: FrameType | None) -> bool:
    """Whether focl or PyOpenCL is at work for the user's line."""
    while frame and not is_plumbing(frame) and _is_installed(frame.f_code.co_filename):
        frame = frame.f_back
    return bool(frame and is_plumbing(frame))


@functools.lru_cache(1024)
def _is_installed(path: str) -> bool:
    return "-packages" in path or path.startswith(("<frozen", sysconfig.get_path("stdlib")))


def spelled(site: Site) -> str:
    return f"{site[0].removeprefix(os.getcwd() + os.sep)}:{site[1]}"  # noqa: PTH109


@functools.cache
def watch_files() -> None:
    """From now on, note the OpenCL C files that are read."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and str(path := arguments[0]).endswith(_SUFFIXES):
            is_written = arguments[2] & os.O_WRONLY  # As PyOpenCL's cache does with each source.
            if not is_written:
                _note(os.path.abspath(path))  # noqa: PTH100 (it must not raise)

    sys.addaudithook(audit)


def note_callers() -> None:
    """The source may be a string in one of the Python files that are using it."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not is_plumbing(frame):
            _note(frame.f_code.co_filename)
        frame = frame.f_back


def _note(path: str) -> None:
    if path not in files:
        files.append(path)
