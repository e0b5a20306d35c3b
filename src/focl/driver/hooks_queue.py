"""A stand-in for `pyopencl.CommandQueue` whose queues all have profiling enabled."""

from typing import Any

import pyopencl as cl

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_RealQueue = cl.CommandQueue


def _with_profiling(properties: Any) -> Any:
    """Properties are a bit field, or a list of keys and values that may end in 0."""
    if not hasattr(properties, "__iter__"):
        return properties | _PROFILING
    items = list(properties)
    table = dict(zip(items[::2], items[1::2], strict=False))
    key = cl.queue_properties.PROPERTIES
    table[key] = table.get(key, 0) | _PROFILING
    return [item for pair in table.items() for item in pair]


class _ProfilingQueue(_RealQueue):
    """The base that a program's own subclasses of CommandQueue really get."""

    def __init__(self, context: cl.Context, device: Any = None, properties: Any = 0) -> None:
        super().__init__(context, device, _with_profiling(properties))


class _StandIn(type):
    """Passes for CommandQueue, whose constructor cannot be patched, but turns profiling on.

    A subclass would not do: queues that the driver hands back would not be its instances.
    """

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, namespace)
        bases = tuple(_ProfilingQueue if isinstance(base, cls) else base for base in bases)
        return type(name, bases, namespace)

    def __call__(cls, context: cl.Context, device: Any = None, properties: Any = 0) -> Any:
        return _RealQueue(context, device, _with_profiling(properties))

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _RealQueue)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, _RealQueue)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_RealQueue, name)

    def __setattr__(cls, name: str, value: object) -> None:
        setattr(_RealQueue, name, value)


CommandQueue = _StandIn("CommandQueue", (), {})
