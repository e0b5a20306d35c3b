"""Building the kernel that runs other kernels, of any programs, as the steps of a batch."""

from collections.abc import Sequence
from functools import partial

import msgspec

from focl.cache import key_of
from focl.compiler.batch_layout import KERNEL, BatchLayout
from focl.driver import elsewhere
from focl.driver.build import Build, BuiltKernel
from focl.runtime.programs.compiled import CompiledProgram
from focl.runtime.programs.program_cache import CacheEntry, programs_in
from focl.runtime.programs.reading import Reading

Members = Sequence[tuple[CompiledProgram, str]]
"""Kernels by their programs and names. The programs have one device and the same options."""

# With more registers than this, a group of 1,024 items would not fit.
_NVIDIA_OPTIONS = ("-cl-nv-maxrregcount=64",)


class _Batch(msgspec.Struct):
    text: str
    layout: BatchLayout


def is_stored(members: Members) -> bool:
    return programs_in(members[0][0].config.cache_dir).has(_key(members))


def build(members: Members) -> tuple[BuiltKernel, BatchLayout]:
    """Raises `RefusalError`, or a focl error."""
    first = members[0][0]
    driver, info = first.context.driver, first.context.info
    entry = CacheEntry(first.config.cache_dir, _key(members), _Batch)
    if not (batch := entry.content):
        kernels = [(program.reading(), name) for program, name in members]
        work = partial(_print, kernels, info.quirks.device_fence, info.type == "cpu")
        batch = elsewhere.call(info, work) if elsewhere.is_due(info) else work()
    options = [*first.options.options, *_NVIDIA_OPTIONS * info.is_nvidia, "-w"]
    built = entry.load(driver) or Build(driver, batch.text, options)
    if not entry.binary:
        entry.store(batch, built, is_dear=info.is_pocl)
    return built.kernel(KERNEL), batch.layout


def _key(members: Members) -> str:
    info = members[0][0].context.info
    return key_of(KERNEL, info.type, [(program.key, name) for program, name in members])


def _print(kernels: Sequence[tuple[Reading, str]], device_fence: str, on_cpu: bool) -> _Batch:
    from focl.compiler import pipeline

    units = [(each.unit(), name, each.uneven_groups) for each, name in kernels]
    return _Batch(*pipeline.batch(units, device_fence, on_cpu))
