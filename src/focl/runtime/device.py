"""Devices as users see them: where programs, arrays and queues come from."""

import math
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from focl.config.settings import Config, settings
from focl.driver.context import RawDevice, RawQueue
from focl.driver.discovery import DeviceInfo
from focl.errors import ArgumentError, OutOfMemoryError
from focl.files import StrPath
from focl.runtime import lifecycle
from focl.runtime.datatypes import device_dtype
from focl.runtime.engine import Engine
from focl.runtime.kernels import binaries
from focl.runtime.kernels.module import Module
from focl.runtime.kernels.program import Program
from focl.runtime.kernels.recipe import Recipe
from focl.runtime.memory import host, on_device
from focl.runtime.memory.array import Array, KernelAccess, allocate
from focl.runtime.memory.pool import Memory
from focl.runtime.memory.shapes import ShapeLike, as_shape
from focl.runtime.queues.events import UserEvent
from focl.runtime.queues.queue import Queue, QueuePool
from focl.runtime.queues.timings import Timings
from focl.runtime.queues.waiting import deadline_after
from focl.tuning import sizes as named_sizes
from focl.tuning.target import Target
from focl.units import format_bytes

if TYPE_CHECKING:
    from focl.runtime.profile import Options, Profile


class Device:
    """One OpenCL device. It is opened when first used."""

    def __init__(self, info: DeviceInfo, default_queue: RawQueue | None = None) -> None:
        self.info = info
        self.name = info.name
        self.type = info.type
        self.vendor = info.vendor
        limits = (info.compute_units, info.max_group, info.max_group_shape, info.local_memory)
        self.target = Target(info.type, info.vendor, *limits)
        self._default_queue = default_queue
        self._engine: Engine | None = None
        self._opening = threading.RLock()

    @property
    def engine(self) -> Engine:
        return self._engine or self._open()

    def _open(self) -> Engine:
        lifecycle.claim_driver()
        with self._opening:
            if self._engine is None:
                self._engine = Engine(self, self._default_queue)
                lifecycle.engines.add(self._engine)
                self._start_observers(self._engine, settings())
        return self._engine

    def _start_observers(self, engine: Engine, config: Config) -> None:
        if config.profile or config.debug:
            # Programs that need neither start sooner.
            from focl.runtime import whole_program
            from focl.runtime.checking import debugging

            if config.profile:
                whole_program.watch(self)
            if config.debug:
                debugging.enable(engine)

    @property
    def cl(self) -> RawDevice:
        return self.info.cl

    @property
    def memory(self) -> Memory:
        return Memory(self.engine.pool)

    @property
    def timings(self) -> Timings:
        return self.engine.timings

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self.engine.lock

    def compile(
        self,
        source: StrPath,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Sequence[StrPath] = (),
        options: str | Sequence[str] = (),
        sizes: Mapping[str, int | str] | None = None,
        overrides: named_sizes.Overrides | None = None,
        debug: bool | None = None,
    ) -> Program:
        """Build OpenCL C. A `str` is source text, and a `Path` is a file."""
        lifecycle.claim_driver()
        config = settings() if debug is None else replace(settings(), debug=bool(debug))
        name = Path(source).name if isinstance(source, os.PathLike) else ""
        if not isinstance(sizes, Mapping | None):
            raise ArgumentError(f"sizes maps names to classes or numbers, got {sizes!r}.")
        if not isinstance(overrides, Mapping | str | os.PathLike | None):
            raise ArgumentError(f"overrides is a mapping or a tuning file, got {overrides!r}.")
        tuning_file = config.tuning_file if sizes else None
        values = named_sizes.resolve(sizes or {}, self.target, name, tuning_file, overrides)
        recipe = Recipe.of(source, defines, include_dirs, options or (), values)
        return Program(Module(self.engine, recipe, config))

    def load(self, path: StrPath, *, signatures: StrPath | None = None) -> Program:
        """Load what `prog.save` wrote, or a driver's own binary.

        The latter needs `signatures`: the kernels' prototypes as text, or a `Path` to their source.
        """
        lifecycle.claim_driver()
        return Program(binaries.load(self.engine, path, signatures, settings()))

    def empty(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        return allocate(self.engine, as_shape(shape), device_dtype(dtype), name, access)

    def zeros(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        array = self.empty(shape, dtype, name=name, access=access)
        on_device.fill(array.region, b"\0", array.name)
        return array

    def full(
        self,
        shape: ShapeLike,
        value: Any,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        array = self.empty(shape, dtype, name=name, access=access)
        array.fill(value)
        return array

    def array(
        self,
        data: Any,
        dtype: "DTypeLike | None" = None,
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        """A copy of host data, or of an array on any device."""
        dtype = None if dtype is None else device_dtype(dtype).base
        if not isinstance(data, Array):
            data = host.convert(data, dtype)
        array = allocate(
            self.engine, data.shape, data.dtype if dtype is None else dtype, name, access
        )
        array.write(data)
        return array

    def pinned(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> host.HostArray:
        """An uninitialised NumPy array in page-locked memory, which transfers at the bus's rate."""
        shape, dtype = as_shape(shape), device_dtype(dtype)
        if (nbytes := math.prod(shape) * dtype.itemsize) > self.info.memory:
            raise OutOfMemoryError(f"Cannot pin {format_bytes(nbytes)}. Work in smaller parts.")
        with self.lock:
            memory = self.engine.context.pinned(nbytes or 1)
        return np.ndarray(shape, dtype, memory)

    @property
    def current_queue(self) -> Queue:
        """Where this thread's commands go."""
        return self.engine.current.queues[-1]

    def queue(self, *, out_of_order: bool = False, name: str | None = None) -> Queue:
        """A new queue. A device that cannot reorder commands gives an in-order one."""
        return self.engine.queues.create(name, out_of_order=bool(out_of_order))

    def queue_pool(self, count: int, *, out_of_order: bool = False) -> QueuePool:
        if not isinstance(count, int | np.integer) or count < 1:
            raise ArgumentError(f"A queue pool needs 1 or more queues, got {count!r}.")
        return QueuePool([self.queue(out_of_order=out_of_order) for _ in range(count)])

    def user_event(self) -> UserEvent:
        with self.lock:
            return UserEvent(self.engine.gate(by_user=True))

    def profile(self, **options: "Unpack[Options]") -> "Profile":
        """Record the commands of a `with` block. See `Profile` for `only`, `sample`, `timeline`."""
        from focl.runtime.profile import Profile  # Programs that never profile start sooner.

        return Profile([self], **options)

    def sync(self, timeout: float | None = None) -> None:
        """Block until every queue has finished."""
        engine = self.engine
        engine.sync(engine.streams, deadline_after(timeout))

    def __repr__(self) -> str:
        return f"<focl.Device {self.name} ({self.type}, {self.info.platform})>"
