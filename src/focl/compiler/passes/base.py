"""What all passes have in common."""

from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # A run that rewrites nothing does not load the IR.
    from focl.compiler.ir import Kernel


class Pass(msgspec.Struct, frozen=True):
    """A function from kernel to kernel. Its fields are its settings, and its `repr` keys a cache.

    What it assumes of a launch goes into the result's `conditions`, and what it needs of one into
    its `hidden`.
    """

    def __call__(self, kernel: "Kernel") -> "Kernel":
        raise NotImplementedError
