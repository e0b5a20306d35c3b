"""Kernels' parameters, as the device's compiler sees them."""

import re
from typing import NamedTuple

from focl.driver.build import Declaration
from focl.runtime.memory.datatypes import CType


class Slot(NamedTuple):
    """One place in a kernel's signature."""

    declaration: Declaration
    ctype: CType
    """The type of the value or, for a pointer, of what it points to."""
    written: bool

    def __str__(self) -> str:
        name, type_name, space, const = self.declaration
        if not type_name.endswith("*"):
            return f"{type_name} {name}"
        qualifier = "const " if const and space != "constant" else ""
        return f"{space} {qualifier}{type_name[:-1].rstrip()} *{name}"


Signatures = dict[str, list[Slot]]


def is_object(declaration: Declaration) -> bool:
    """Whether the parameter is an image or a sampler, which have no layout."""
    name = declaration.type_name
    return name.endswith("_t") and bool(re.search(r"\b(sampler|image\dd\w*)_t$", name))


def element_of(declaration: Declaration) -> str:
    """The type of a value, or of what a pointer points to."""
    name = declaration.type_name
    if is_object(declaration):
        return "void"
    if name.endswith("*") or declaration.space == "private":
        return name.removesuffix("*").strip()
    return f"__typeof__(*({name})0)"  # A typedef of a pointer.
