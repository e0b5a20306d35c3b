"""Taking local memory that is never touched, so that fewer groups share a compute unit."""

from focl.compiler.interface import Hidden
from focl.compiler.ir import Kernel, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import CHAR


class Reserve(Pass, frozen=True):
    def __call__(self, kernel: Kernel) -> Kernel:
        memory = Variable("focl_reserved", CHAR._replace(space="local").pointer)
        return kernel.with_hidden({Hidden("reserved"): memory})
