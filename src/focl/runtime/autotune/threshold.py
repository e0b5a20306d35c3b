"""`prog.tune_threshold(...)`: tuning a named size that chooses between two host code paths."""

from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

from focl.errors import ArgumentError
from focl.runtime.autotune.planner import store_key
from focl.tuning.crossover import crossover
from focl.tuning.sizes import Sizes, whole_size

if TYPE_CHECKING:
    from focl.runtime.launch.module import Module

HostPath = Callable[[int], object]


def tune_threshold(
    module: "Module", name: str, below: HostPath, above: HostPath, sizes: Iterable[int]
) -> int:
    from focl.tuning.store import Store, Winner  # Kept out of `import focl`.

    current = module.sizes[name]
    candidates = sorted({whole_size(name, size) for size in sizes})
    if not candidates or not callable(below) or not callable(above):
        raise ArgumentError(f"Tuning {name} needs two functions of a size, and sizes to try.")
    if not module.config.tune:
        return current

    store = Store(module.config.cache_dir)
    key = store_key(module, name, candidates)
    winner = store.get(key)
    value = winner.choice.get("value") if winner else None
    if not isinstance(value, int):
        timed = partial(_seconds, module)
        value = crossover(partial(timed, below), partial(timed, above), candidates)
        subject = (name, module.context.info.name, f"{candidates[0]}-{candidates[-1]}")
        store.put(key, Winner(*subject, f"{name}={value}", 1.0, 0.0, True, {"value": value}))
    module.sizes = Sizes({**module.sizes, name: value}, module.sizes.classes)
    return value


def _seconds(module: "Module", path: HostPath, size: int) -> float:
    device = module.context
    device.sync()
    started = perf_counter()
    path(size)
    device.sync()
    return perf_counter() - started
