"""Changing how the process ends, once Python has closed its files and run its exit handlers.

These register C's `_exit` as an exit handler of the C library. It runs ahead of the drivers' own,
which were registered earlier.
"""

import ctypes
import logging
import os
import sys


def keep_forever(value: object) -> None:
    """Keep Python from freeing something at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def skip_driver_teardown() -> None:
    """A driver crashes if it is unloaded while it runs commands. The exit status stays."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)
        _flush_first(libc)


def exit_with_failure() -> None:
    """End with status 1. An exit handler of Python's has no other way to change the status."""
    if sys.platform == "win32":
        logging.shutdown()
        sys.stdout.flush()
        os._exit(1)
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc._exit, ctypes.c_void_p(1), None)
    _flush_first(libc)


def _flush_first(libc: ctypes.CDLL) -> None:
    libc["__cxa_atexit"](libc.fflush, None, None)
