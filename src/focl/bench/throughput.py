"""How fast a device copies, allocates, builds and computes."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from focl.api.device import Device
from focl.bench.measurement import Measurement, Work, measure
from focl.driver.bare import BareQueue
from focl.runtime import peaks
from focl.units import KiB, MiB, format_bytes

ROUTES = (
    "plain up",
    "plain down",
    "staged up",
    "staged down",
    "pinned up",
    "pinned down",
    "on device",
)
_SIZES = (4 * KiB, 64 * KiB, MiB, 16 * MiB, 256 * MiB)

_TYPES = {"float": "float32", "double": "float64", "uint": "uint32"}


def bandwidths(dev: Device, bare: BareQueue, *, budget: float) -> Iterator[Measurement]:
    """The staged route is focl's own for ordinary memory: it stages only where that pays."""
    sizes = _sizes(dev)
    share = budget / len(sizes) / len(ROUTES)
    for nbytes in sizes:
        host, pinned = np.ones(nbytes, np.uint8), dev.pinned(nbytes, "uint8")
        pinned[:] = host  # Pages that were never written all map to one, which would flatter.
        array, other, buffer = dev.array(host), dev.array(host), bare.context.allocate(nbytes)
        copies: list[Work] = [
            partial(bare.write, buffer, host),
            partial(bare.read, buffer, host),
            partial(array.write, host),
            partial(array.numpy, out=host),
            partial(array.write, pinned),
            partial(array.numpy, out=pinned),
            partial(array.write, other),
        ]
        for route, copy in zip(ROUTES, copies, strict=True):
            yield measure(f"{route}, {format_bytes(nbytes)}", copy, dev.sync, share, nbytes)


def allocations(dev: Device, bare: BareQueue, *, budget: float) -> Iterator[Measurement]:
    """Drivers allocate lazily, so each sample also writes a byte."""
    byte = np.ones(1, np.uint8)
    sources = {
        "from the driver": lambda nbytes: bare.write(bare.context.allocate(nbytes), byte),
        "from the pool": lambda nbytes: dev.empty(nbytes, "uint8")[:1].write(byte),
        "pinned": lambda nbytes: dev.pinned(nbytes, "uint8"),
    }
    sizes = _sizes(dev)[::2]
    share = budget / len(sources) / len(sizes)
    for source, allocate in sources.items():
        for nbytes in sizes:
            name = f"{source}, {format_bytes(nbytes)}"
            yield measure(name, partial(allocate, nbytes), dev.sync, share)


def builds(dev: Device, *, budget: float) -> Iterator[Measurement]:
    """Up to the end of the first launch, which is when some drivers generate the code."""
    out = dev.empty(1, "uint32")

    def build(value: int) -> None:
        dev.compile(f"kernel void put(global uint *out) {{ *out = {value}u; }}").put[1](out)

    def build_unseen() -> None:
        build(int.from_bytes(os.urandom(4)))

    yield measure("a new program", build_unseen, dev.sync, budget / 2)
    yield measure("a program built before", partial(build, 0), dev.sync, budget / 2)


def arithmetic(dev: Device, *, budget: float) -> Iterator[Measurement]:
    """Multiply-adds, which count as two operations, on vectors of the device's own width."""
    for scalar, dtype in _TYPES.items():
        if chains := peaks.Chains.of(dev.info, scalar):
            kernel, out = (
                dev.compile(chains.text).chains,
                dev.zeros(chains.items * chains.width, dtype),
            )
            launch = partial(kernel[chains.items], peaks.TURNS, 0, out, local=chains.group)
            name, share = f"{scalar}, {chains.width} wide", budget / len(_TYPES)
            yield measure(name, launch, dev.sync, share, chains.operations)


def _sizes(dev: Device) -> list[int]:
    return [nbytes for nbytes in _SIZES if nbytes <= dev.info.max_allocation // 2]
