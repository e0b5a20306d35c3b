"""Devices as users see them: where programs, arrays and queues come from."""

import math
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
from numpy.typing import DTypeLike

from focl import sizes as named_sizes
from focl.api.array import Array, allocate, checked_access
from focl.api.events import UserEvent
from focl.api.operations import elementwise
from focl.api.operations.templates import KernelCache
from focl.api.program import Program
from focl.api.queue import Queue, QueuePool
from focl.config.settings import Config, settings
from focl.driver import ecosystem
from focl.driver.context import RawDevice
from focl.driver.discovery import DeviceInfo
from focl.errors import ArgumentError, OutOfMemoryError
from focl.files import StrPath
from focl.runtime import lifecycle
from focl.runtime.context import DeviceContext, target_of
from focl.runtime.memory import host, on_device
from focl.runtime.memory.datatypes import device_dtype
from focl.runtime.memory.pool import Memory
from focl.runtime.memory.shapes import ShapeLike, as_shape
from focl.runtime.memory.view import UNNAMED, KernelAccess
from focl.runtime.programs.compiled import CompiledProgram
from focl.runtime.programs.options import BuildOptions, from_first_bindings
from focl.runtime.queues.command_queue import CommandQueue
from focl.runtime.queues.registry import Lease
from focl.runtime.queues.scheduler import deadline_after
from focl.units import format_bytes

if TYPE_CHECKING:
    from focl.api.image import Image
    from focl.api.profile import Options, Profile


class Device:
    """One OpenCL device, and a default queue on it. It is opened when first used."""

    context: DeviceContext
    default_queue: CommandQueue

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.name = info.name
        self.type = info.type
        self.vendor = info.vendor
        self.target = target_of(info)
        self._opening = threading.RLock()
        self._operations = KernelCache(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in ("context", "default_queue"):
                raise AttributeError(f"A focl.Device has no attribute {name!r}.")
            lifecycle.claim_driver()
            with self._opening:
                if "context" not in vars(self):
                    context = DeviceContext(self.info)
                    self.attach(context, context.queues.create("default"))
            return vars(self)[name]

    def attach(self, context: DeviceContext, default: Lease) -> Queue:
        """Open the device on a context, which others with other default queues may share."""
        self.default_queue, self.context = default.queue, context
        self._default = self._queue_of(default)
        self._default.device = self
        if context not in lifecycle.contexts:
            lifecycle.contexts.add(context)
            self._observe(settings())
        return self._default

    def _observe(self, config: Config) -> None:
        if config.profile or config.debug:
            # Programs that need neither start sooner.
            from focl.api import whole_program
            from focl.checking import debugging

            whole_program.watch(self.context)
            if config.debug:
                debugging.enable(self.context)

    @property
    def cl(self) -> RawDevice:
        return self.info.cl

    @property
    def memory(self) -> Memory:
        return Memory(self.context.pool)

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
        path = Path(source) if isinstance(source, os.PathLike) else None
        if not isinstance(sizes, Mapping | None):
            raise ArgumentError(f"sizes maps names to classes or numbers, got {sizes!r}.")
        if not isinstance(overrides, Mapping | str | os.PathLike | None):
            raise ArgumentError(f"overrides is a mapping or a tuning file, got {overrides!r}.")
        tuning_file = config.tuning_file if sizes else None
        values = named_sizes.resolve(sizes or {}, self.target, path, tuning_file, overrides)
        if options and "`focl bindings`" in str(sys._getframe(1).f_globals.get("__doc__")):
            options = from_first_bindings(options)
        checked = BuildOptions.of(source, defines, include_dirs, options or (), values)
        return Program(self._build(checked, config), self)

    def _build(self, options: BuildOptions, config: Config) -> CompiledProgram:
        if config.debug:
            self._observe(config)
        started, compiled = (
            perf_counter(),
            CompiledProgram.from_source(self.context, options, config),
        )
        for witness in self.context.timings.witnesses:
            witness.built(compiled.key, [*compiled.known.signatures], perf_counter() - started)
        return compiled

    def load(self, path: StrPath, *, signatures: StrPath | None = None) -> Program:
        """Load what `prog.save` wrote, or a driver's own binary.

        The latter needs `signatures`: the kernels' prototypes as text, or a `Path` to their source.
        """
        from focl.runtime.programs import binaries

        lifecycle.claim_driver()
        return Program(binaries.load(self.context, path, signatures, settings()), self)

    def empty(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        return allocate(self, as_shape(shape), device_dtype(dtype), name, access)

    def zeros(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "float32",
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        array = self.empty(shape, dtype, name=name, access=access)
        on_device.fill(array._queue(), array.region, b"\0", array.name)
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

    def empty_like(
        self,
        model: Any,
        dtype: "DTypeLike | None" = None,
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        """A contiguous array with the shape and dtype of a host or device array."""
        return self.empty(*_form_of(model, dtype), name=name, access=access)

    def zeros_like(
        self,
        model: Any,
        dtype: "DTypeLike | None" = None,
        *,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> Array:
        return self.zeros(*_form_of(model, dtype), name=name, access=access)

    def arange(
        self,
        start: float,
        stop: float | None = None,
        step: float = 1,
        dtype: "DTypeLike | None" = None,
        *,
        name: str | None = None,
    ) -> Array:
        """What `np.arange` gives, dtype included, made on the device."""
        start, stop = (0, start) if stop is None else (start, stop)
        try:
            dtype = np.arange(start, start + 0 * stop, step).dtype if dtype is None else dtype
            exact = isinstance(stop - start + step, int | np.integer)
            count = max(
                -int((start - stop) // step) if exact else math.ceil((stop - start) / step), 0
            )
        except (TypeError, ValueError, ArithmeticError):
            raise ArgumentError(
                f"arange needs finite numbers and a step other than 0, got {start, stop, step}."
            ) from None
        array = self.empty(count, dtype, name=name)
        if count:
            elementwise.count_up(array, start, step)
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
        if not (isinstance(data, Array) or ecosystem.is_array(data)):
            data = host.convert(data, dtype, "dev.array", named=True)
        array = allocate(self, data.shape, data.dtype if dtype is None else dtype, name, access)
        array.write(data)
        return array

    def image(
        self,
        data: Any,
        *,
        channels: int = 1,
        normalized: bool = False,
        name: str | None = None,
        access: KernelAccess = "rw",
    ) -> "Image":
        """A copy of a host or device array of two or three axes, and one more for `channels`.

        Kernels see `normalized` integers as floats from 0, or from -1, up to 1.
        """
        from focl.api.image import Image

        if not isinstance(data, Array):
            data = host.convert(data, None, "dev.image")
        form = data.shape, data.dtype, channels, bool(normalized)
        image = Image(self, *form, str(name or UNNAMED), checked_access(access))
        image.write(data)
        return image

    def sampler(
        self,
        *,
        normalized: bool = False,
        addressing: str = "clamp_to_edge",
        filter: str = "nearest",
    ) -> ecosystem.Sampler:
        """How a kernel reads an image. `normalized` coordinates run from 0 to 1."""
        from focl.driver import images

        return images.sampler(self.context.driver.cl, bool(normalized), addressing, filter)

    def pinned(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> host.HostArray:
        """An uninitialised NumPy array in page-locked memory, which transfers at the bus's rate."""
        shape, dtype = as_shape(shape), device_dtype(dtype)
        if (nbytes := math.prod(shape) * dtype.itemsize) > self.info.memory:
            raise OutOfMemoryError(f"Cannot pin {format_bytes(nbytes)}. Work in smaller parts.")
        with self.context.lock:
            memory = self.context.driver.pinned(nbytes or 1)
        return np.ndarray(shape, dtype, memory)

    @property
    def current_queue(self) -> Queue:
        """Where the caller's commands go."""
        with self.context.lock:
            queue = self.context.current.get() or self.default_queue
            return self._queue_of(self.context.queues.lease(queue))

    def queue(self, *, out_of_order: bool = False, name: str | None = None) -> Queue:
        """A new queue. A device that cannot reorder commands gives an in-order one."""
        context = self.context
        with context.lock:
            # What the new queue takes over is then known to end here.
            (context.current.get() or self.default_queue).close_fence()
            context.expect_handovers()
            return Queue(context.queues.create(name, out_of_order=bool(out_of_order)), self)

    def _queue_of(self, lease: Lease) -> Queue:
        return cast(Queue | None, lease.holder and lease.holder()) or Queue(lease, self)

    def queue_pool(self, count: int, *, out_of_order: bool = False) -> QueuePool:
        if not isinstance(count, int | np.integer) or count < 1:
            raise ArgumentError(f"A queue pool needs 1 or more queues, got {count!r}.")
        return QueuePool([self.queue(out_of_order=out_of_order) for _ in range(count)])

    def user_event(self) -> UserEvent:
        queue = self.context.host_queue
        with self.context.lock:
            return UserEvent(queue, queue.user_event())

    def profile(self, **options: "Unpack[Options]") -> "Profile":
        """Record the commands of a `with` block. See `Profile` for `only`, `sample`, `timeline`."""
        from focl.api.profile import Profile  # Programs that never profile start sooner.

        return Profile([self], **options)

    def sync(self, timeout: float | None = None) -> None:
        """Block until every queue has finished."""
        self.context.sync(None, deadline_after(timeout))

    def __deepcopy__(self, memo: object) -> "Device":
        return self

    def __repr__(self) -> str:
        return f"<focl.Device {self.name} ({self.type}, {self.info.platform})>"


def _form_of(model: Any, dtype: "DTypeLike | None") -> tuple[ShapeLike, DTypeLike]:
    model = model if hasattr(model, "dtype") else host.convert(model, None, "The model array")
    return model.shape, model.dtype if dtype is None else dtype
