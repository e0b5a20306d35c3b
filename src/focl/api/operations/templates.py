"""From dtypes to OpenCL C, and from a template to a kernel."""

import functools
from collections.abc import Callable, Hashable, Iterable
from importlib import resources
from typing import Any, NamedTuple, TypeVar

import numpy as np

from focl.api.kernel import Kernel
from focl.compiler.defines import type_name
from focl.errors import ArgumentError
from focl.ndrange import Target
from focl.profiling.records import Countable
from focl.runtime.memory.datatypes import DType

Plan = TypeVar("Plan")

HALF, SINGLE = np.dtype("float16"), np.dtype("float32")
_PLANS_KEPT = 1024
_MOST_LANES = 256
_DOUBLES = "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif"


class Text(NamedTuple):
    name: str
    """That of the kernel, which is also the macro NAME."""
    macros: dict[str, object]
    templates: Iterable[str]
    rounds_exactly: bool = False
    """It divides single-precision numbers, or takes their roots."""
    countable: Countable | None = None
    """For a kernel whose work is plain from its arguments, but not to the analysis."""


class KernelCache:
    """The kernels that one device's arrays have needed, and the latest plans that use them."""

    def __init__(self, device: Any) -> None:
        self.target: Target = device.target
        self.kernels: dict[Hashable, Kernel] = {}
        self._device = device
        self._plans: dict[Hashable, Any] = {}

    def plan(self, make: Callable[..., Plan], *choices: Hashable) -> Plan:
        """`make(self, *choices)`, which a loop then need not work out again."""
        plan: Plan | None = self._plans.get(key := (make, choices))
        if plan is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[key] = make(self, *choices)
        return plan

    def kernel(self, write: Callable[..., Text], *choices: Hashable) -> Kernel:
        """The kernel of `write(*choices)`."""
        if (kernel := self.kernels.get(key := (write, choices))) is None:
            kernel = self.kernels[key] = self._build(write(*choices))
        return kernel

    def _build(self, text: Text) -> Kernel:
        macros = {"NAME": text.name, **text.macros}
        lines = [_DOUBLES, *(f"#define {name} {value}" for name, value in macros.items())]
        # Kernels share a batch only if their options are the same, so most get none.
        is_exact = text.rounds_exactly and self._device.info.exact_division
        options = ["-cl-fp32-correctly-rounded-divide-sqrt"] * is_exact
        source = "\n".join([*lines, *map(_template, text.templates)])
        kernel: Kernel = self._device.compile(source, options=options)[text.name]
        if text.countable:
            kernel.compiled.countable = text.countable
        return kernel


@functools.cache
def _template(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.cl").read_text("utf-8")


def lanes_of(target: Target) -> int:
    """How many work-items share a long row. A CPU does best with a plain loop."""
    return 1 if target.is_cpu else 1 << min(_MOST_LANES, target.largest_group).bit_length() - 1


def index_type(is_wide: bool) -> str:
    return "long" if is_wide else "int"


def check_numeric(dtype: DType, operation: str) -> None:
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise ArgumentError(f"{operation} needs numbers, got {dtype}. Download with .numpy().")


def computed_as(dtype: DType) -> DType:
    """Like NumPy, and any device without an extension, focl only stores halves."""
    return SINGLE if dtype == HALF else dtype


def value_type(dtype: DType) -> str:
    return type_name(computed_as(dtype))


def loaded(pointer: str, index: str, dtype: DType) -> str:
    return f"vload_half({index}, {pointer})" if dtype == HALF else f"{pointer}[{index}]"


def stored(pointer: str, index: str, value: str, given: DType, dtype: DType) -> str:
    """An expression that converts a value of the dtype `given`, and stores it."""
    if dtype != HALF:
        return f"{pointer}[{index}] = {converted(value, given, dtype)}"
    wide = np.dtype("float64") if given.char in "dD" else SINGLE
    return f"vstore_half_rte({converted(value, given, wide)}, {index}, {pointer})"


def converted(value: str, given: DType, dtype: DType) -> str:
    """As `astype` would. The value may be evaluated more than once."""
    type = value_type(dtype)
    if given == dtype:
        return value
    if given.kind == "c":
        if dtype.kind == "c":
            return f"convert_{type}({value})"
        if dtype.kind == "b":
            return f"(({value}).x != 0 || ({value}).y != 0)"
        value = f"({value}).x"
    if dtype.kind == "b":
        return f"(({value}) != 0)"
    if dtype.kind == "c":
        return f"({type})(({type[:-1]})({value}), 0)"
    if given.kind in "fc" and dtype.kind in "iu" and dtype.char not in "ilq":
        # C leaves a float that does not fit undefined, where NumPy's users are used to wrapping.
        return f"({type})(({value}) < 0 ? (ulong)(long)({value}) : (ulong)({value}))"
    return f"({type})({value})"
