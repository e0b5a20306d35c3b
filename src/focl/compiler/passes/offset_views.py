"""Taking a byte offset for an array, for a view that no sub-buffer can start at."""

from dataclasses import replace

from focl.compiler import ir
from focl.compiler.interface import Hidden
from focl.compiler.ir import Kernel, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.types import CHAR, ULONG


class OffsetViews(Pass, frozen=True):
    places: tuple[int, ...]

    def __call__(self, kernel: Kernel) -> Kernel:
        parameters, declarations, hidden = list(kernel.function.parameters), [], {}
        for place in self.places:
            # The old name goes to a new variable, since the pointer itself may be `const`.
            view, shift = parameters[place], Variable(f"focl_shift_{place}", ULONG)
            base = parameters[place] = Variable(f"focl_base_{place}", view.type)
            bytes_ = ir.cast(CHAR._replace(space=view.type.element.space).pointer, base.node)
            declarations.append(view.declared(ir.cast(view.type, bytes_ + shift.node)))
            hidden[Hidden("shift", place, "Q")] = shift
        kernel = kernel.with_function(replace(kernel.function, parameters=tuple(parameters)))
        return kernel.starting_with(*declarations).with_hidden(hidden)
