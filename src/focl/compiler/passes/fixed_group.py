"""Telling the compiler the size of the work-group."""

from dataclasses import replace

from focl.compiler.analysis.rounding import Rounding
from focl.compiler.ir import Kernel, Op
from focl.compiler.passes.base import Pass


class FixedGroup(Pass, frozen=True):
    """A kernel stays as it is if that size reaches floating point, where it would be folded."""

    local: tuple[int, ...]

    def __call__(self, kernel: Kernel) -> Kernel:
        function = kernel.function
        asked = (n for n in kernel.nodes() if n.op is Op.BUILTIN and n.value == "get_local_size")
        is_known = any("reqd_work_group_size" in each for each in function.attributes)
        if is_known or Rounding.of(kernel, exact_arithmetic=False).reaches_floats(asked):
            return kernel
        required = "reqd_work_group_size({}, {}, {})".format(*self.local, 1, 1)
        return kernel.with_function(replace(function, attributes=(*function.attributes, required)))
