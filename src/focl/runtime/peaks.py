"""The most that a device can do: measured once, on a queue that no profile sees, and stored."""

import contextlib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import msgspec

from focl.cache import key_of, peaks_in
from focl.driver import native, steps
from focl.driver.build import Build, BuiltKernel
from focl.driver.context import Context
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl import require_linker
from focl.driver.polling import poll
from focl.errors import Error, WaitTimeoutError
from focl.profiling.records import Peaks
from focl.units import MiB

TURNS = 4096
_OPERATIONS_PER_TURN = 16
_GROUPS_PER_UNIT = 64
# Far more than any cache holds.
_COPIED = 256 * MiB
_UPLOADED = 32 * MiB
_ITEMS_PER_UNIT_OF_A_GPU = 128
_SAMPLES = 5
_PATIENCE = 10.0


class Chains(NamedTuple):
    """The multiply-adds of `peaks.cl`, on vectors of a device's own width."""

    text: str
    width: int
    items: int
    group: int

    @classmethod
    def of(cls, info: DeviceInfo, scalar: str) -> "Chains | None":
        if not (width := getattr(info.cl, f"native_vector_width_{scalar.removeprefix('u')}")):
            return None
        group = min(info.max_group, 256 if info.type == "gpu" else 8)
        text = resources.files(__package__).joinpath("peaks.cl").read_text("utf-8")
        macros = f"#define SCALAR {scalar}\n#define VECTOR {scalar}{width if width > 1 else ''}\n"
        return cls(macros + text, width, group * _GROUPS_PER_UNIT * info.compute_units, group)

    @property
    def operations(self) -> int:
        return self.items * self.width * TURNS * _OPERATIONS_PER_TURN


def peaks_of(
    info: DeviceInfo, cache_dir: Path, context: Callable[[], Context] | None
) -> Peaks | None:
    """Without a `context` to measure in, only stored figures are given."""
    cache, key = peaks_in(cache_dir), key_of(info.name, info.driver, info.compute_units, info.type)
    with contextlib.suppress(msgspec.MsgspecError):
        return msgspec.json.decode(cache.read(key) or b"", type=Peaks)
    peaks = None
    with contextlib.suppress(Error, OSError):  # The device may be full, or lack a compiler.
        if context:
            cache.write(key, msgspec.json.encode(peaks := _measured(context())))
    return peaks


def _measured(context: Context) -> Peaks:
    info, queue = context.info, context.queue(timed=False)
    require_linker(info)

    def best(step: steps.Step) -> float:
        times = []
        for _ in range(_SAMPLES):
            started = perf_counter()
            for _ in range(repeats := 4 if info.type == "gpu" else 1):
                steps.run(step, queue.int_ptr, "Measuring the device")
            if not poll(native.marker(queue.int_ptr), started + _PATIENCE, context.spin):
                raise WaitTimeoutError("The device is busy.")
            times.append((perf_counter() - started) / repeats)
        return min(times)

    def launch(kernel: BuiltKernel, items: int, group: int, *arguments: bytes) -> float:
        for place, each in enumerate(arguments):
            kernel.set_checked(place, each)
        return best(steps.Launch(kernel.handle, (items, 1, 1), (group, 1, 1)))

    nbytes = min(_COPIED, info.max_allocation // 2 // MiB * MiB)
    buffers = [context.allocate(nbytes) for _ in range(2)]
    for each in buffers:
        steps.run(steps.Fill(each.int_ptr, 0, nbytes, bytes(16)), queue.int_ptr, "A fill")
    source, target = (native.handle_bytes(each.int_ptr) for each in buffers)
    rates, memory = {"float": 0.0, "double": 0.0}, 0.0
    for scalar, size in (("float", 4), ("double", 8)):
        if chains := Chains.of(info, scalar):
            build = Build(context, chains.text, ["-w"])
            if not memory:
                group = min(info.max_group, 256)
                memory = (
                    2 * nbytes / launch(build.kernel("copy"), nbytes // 16, group, source, target)
                )
            arguments = TURNS.to_bytes(4, "little"), bytes(size), target
            seconds = launch(build.kernel("chains"), chains.items, chains.group, *arguments)
            rates[scalar] = chains.operations / seconds
    bus = 0.0
    if info.discrete:
        host = context.pinned(min(_UPLOADED, nbytes))
        bus = host.nbytes / best(steps.Write(buffers[0].int_ptr, 0, host))
    items = info.compute_units * (1 if info.type == "cpu" else _ITEMS_PER_UNIT_OF_A_GPU)
    return Peaks(memory, rates["float"], rates["double"], bus, items)
