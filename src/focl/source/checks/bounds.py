"""Bounds checks. Every pointer parameter, a helper's too, comes with the bounds of its array."""

import functools

from focl.source.checks.accesses import Access, Way, pointer_positions, vector_shape
from focl.source.checks.report import Legend
from focl.source.declarations import Variable
from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.unit import arguments


class Bounds:
    def __init__(self, rewrite: Rewrite, legend: Legend) -> None:
        self._rewrite = rewrite
        self._legend = legend

    def declare(self) -> None:
        """Give the kernel the size in bytes of each pointer parameter, and helpers its bounds."""
        rewrite, kernel = self._rewrite, self._rewrite.kernel
        for index in pointer_positions([kernel]):
            name = kernel.parameters[index].name
            rewrite.add_parameter(kernel.name, f"ulong focl_size_{index}")
            extent = self._extent(name, f"focl_size_{index}", name)
            rewrite.on_entry(kernel, f"focl_bounds focl_bounds_{index} = {extent};")
        for name in sorted({helper.name for helper in rewrite.functions[1:]}):
            for index in pointer_positions(rewrite.unit.functions[name]):
                rewrite.add_parameter(name, f"focl_bounds focl_bounds_{index}")

    def pass_on(self, access: Access, parameters: list[Variable]) -> None:
        self._rewrite.add_argument(access.node.parent.parent, self._among(access, parameters, ""))

    def check(self, access: Access, parameters: list[Variable], site: int, escape: str) -> None:
        wrap, node = self._rewrite.wrap, access.node
        if access.way is Way.INDEX:
            array = node["argument"]
            rest = f"({self._unevaluated(array)}), {self._legend.name(array.one_line)}"
            wrap(node["index"], "FOCL_INDEX((", f"), {rest}, {site}, {escape})")
            return
        bounds = self._among(access, parameters, f"focl_address(focl_at{site})")
        rest = f"{bounds}, {site}, {escape}"
        if access.way is Way.PLACE:
            wrap(node, "(*FOCL_POINTER((&", f"), 1, {rest}))")
        elif access.way is Way.VECTOR and (shape := vector_shape(node.parent.parent)):
            wrap(arguments(node.parent.parent)[-2], "FOCL_VECTOR((", ")")
            wrap(node, "(", f"), {shape[0]}, {shape[1]}, {rest})")
        else:
            wrap(node, "FOCL_POINTER((", f"), 1, {rest})")

    def _among(self, access: Access, parameters: list[Variable], address: str) -> str:
        """The bounds of the origin that is nearest to an address."""
        if not access.origins:
            size = "~(size_t)0" if access.origins is None else "0"
            return f"focl_extent(0, {size}, {self._legend.name('a null pointer')})"
        choices = (self._of(origin, parameters) for origin in access.origins)
        return functools.reduce(lambda a, b: f"focl_nearer({address}, {a}, {b})", choices)

    def _of(self, origin: Variable, parameters: list[Variable]) -> str:
        if origin.type.is_pointer:
            return f"focl_bounds_{parameters.index(origin)}"
        return self._extent(f"&{origin.name}", f"sizeof {origin.name}", origin.name)

    def _extent(self, pointer: str, size: str, name: str) -> str:
        return f"focl_extent(focl_address({pointer}), {size}, {self._legend.name(name)})"

    def _unevaluated(self, array: Node) -> str:
        """Text to take the size of. It needs no checks, but its calls need their new arguments."""
        has_call = any(part.kind == "call_expression" for part in array.walk())
        return self._rewrite.text(array) if has_call else array.text
