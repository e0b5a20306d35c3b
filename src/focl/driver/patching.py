"""Replacing PyOpenCL's functions and methods in place, in layers.

A name is that of a function, as "enqueue_nd_range_kernel", or of a member, as "Kernel.set_arg".
Classes are never replaced, so `type`, `isinstance` and subclasses see what they always did.
"""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any

import pyopencl as cl

Hook = Callable[[Any], Any]
"""From a function or a property, what takes its place."""

KNOWN_VERSIONS = (2025, 1), (2026, 1)
"""The first and the last release whose private names the hooks were written for."""
# In a type object, `tp_vectorcall_offset` follows the size and four other words.
_VECTORCALL_OFFSET = object.__basicsize__ + 5 * ctypes.sizeof(ctypes.c_void_p)


class Layer(IntEnum):
    """A call passes the higher layers first, whichever was installed first."""

    NOTES = 0
    ACCELERATOR = 1
    PROFILER = 2


_originals: dict[str, Any] = {}
_layers: defaultdict[str, dict[Layer, Hook]] = defaultdict(dict)


def unknown_version() -> str | None:
    first, last = KNOWN_VERSIONS
    return None if first <= cl.VERSION[:2] <= last else ".".join(map(str, cl.VERSION))


def unhooked(name: str) -> Any:
    return _originals[name] if name in _originals else getattr(*_place(name))


def construct(name: str, *arguments: object, **named: object) -> Any:
    """An object of one of PyOpenCL's classes, which no hook sees being made."""
    made = blank(unhooked(name))
    unhooked(f"{name}.__init__")(made, *arguments, **named)
    return made


def blank(kind: type) -> Any:
    """An object that is yet to be initialised. `kind` may be a program's own subclass."""
    base: Any = cl.MemoryObject if issubclass(kind, cl.MemoryObject) else kind
    return base.__new__(kind)


def install(layer: Layer, hooks: Mapping[str, Hook | None]) -> None:
    """None takes a hook out again. Builds of PyOpenCL for OpenCL 1.2 lack some of the names."""
    replaced = {}
    for name, hook in hooks.items():
        try:
            current = getattr(*(place := _place(name)))
        except AttributeError:
            continue
        replacement = _originals.setdefault(name, current)
        _layers[name][layer] = hook or (lambda inner: inner)
        for _, each in sorted(_layers[name].items()):
            replacement = each(replacement)
        if name.endswith(".__init__"):
            _use_python_constructor(place[0])
        setattr(*place, replacement)
        if "." not in name:
            replaced[id(current)] = replacement
    _rebind(replaced)


def held_elsewhere(names: Iterable[str]) -> list[str]:
    """The functions that the program can still call without their hooks, which hold each once."""
    counted = {name: _originals[name] for name in names if name in _originals}
    # One that only its module holds, and in older releases also Python's copy of that module.
    counted[""] = cl._cl._enqueue_wait_for_events
    counts = {name: sys.getrefcount(each) for name, each in counted.items()}
    usual = counts.pop("") + 1  # The others are held by `_originals` and by the innermost hook.
    return [name for name, count in counts.items() if count > usual]


def _place(name: str) -> tuple[Any, str]:
    owner, _, attribute = name.rpartition(".")
    if owner:
        return unhooked(owner), attribute
    return cl._cl if hasattr(cl._cl, name) else cl, name


def _rebind(replaced: Mapping[int, Any]) -> None:
    """Reach the modules that have imported a function by name, PyOpenCL's own among them."""
    for module in list(sys.modules.values()):
        # Not `vars`, which would make a lazy module load.
        names = object.__getattribute__(module, "__dict__") if type(module).__dictoffset__ else {}
        if not replaced.keys().isdisjoint(map(id, list(names.values()))):
            for name, value in list(names.items()):
                if id(value) in replaced:
                    names[name] = replaced[id(value)]


def _use_python_constructor(kind: type) -> None:
    """A class of PyOpenCL's has a shortcut to its constructor, which ignores a new `__init__`.

    Without the shortcut, Python calls the class as it calls any other.
    """
    if offset := ctypes.c_ssize_t.from_address(id(type(kind)) + _VECTORCALL_OFFSET).value:
        ctypes.c_void_p.from_address(id(kind) + offset).value = None
