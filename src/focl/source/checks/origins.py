"""Which array a pointer points into."""

from focl.source.declarations import Variable
from focl.source.syntax import Node
from focl.source.unit import Function, Unit


class Origins:
    """Traces the pointers of one function, whatever the order of its statements.

    An origin is a pointer parameter, or a variable whose own storage is pointed at. In a set of
    them, None stands for one that cannot be told.
    """

    def __init__(self, unit: Unit, function: Function) -> None:
        self._unit = unit
        self._function = function

    def of(self, pointer: Node) -> list[Variable] | None:
        """Every origin that a pointer may have, if all are known. A null pointer has none."""
        found = self._pointed_at(pointer, set())
        named = [origin for origin in found if origin and self._can_be_named(origin, pointer)]
        return sorted(named, key=lambda v: v.node.start) if len(named) == len(found) else None

    def _can_be_named(self, origin: Variable, node: Node) -> bool:
        if origin.type.is_pointer:  # Its bounds were put aside on entry.
            return True
        visible = self._function.visible(origin.name, node)
        return origin == (visible or self._unit.globals.get(origin.name))

    def _pointed_at(self, node: Node, seen: set[Variable]) -> set[Variable | None]:
        if node.text in ("0", "NULL"):
            return set()
        if not self._is_pointer(node):
            return self._storage(node, seen) if self._has_layers(node) else {None}
        match node.kind, node.operator:
            case "identifier", _:
                return self._held(self._function.references.get(node), seen)
            case "pointer_expression", "&":
                return self._storage(node["argument"], seen)
            case "assignment_expression", sign:
                sources = [node["right" if sign == "=" else "left"]]
            case "binary_expression", _:
                sources = [side for side in node.children if self._has_layers(side)]
            case "conditional_expression", _:
                sources = node.children[1:]
            case "cast_expression" | "comma_expression", _:
                sources = node.children[-1:]
            case "parenthesized_expression" | "update_expression", _:
                sources = node.children
            case _:
                return {None}
        return {origin for source in sources for origin in self._pointed_at(source, seen)}

    def _storage(self, place: Node, seen: set[Variable]) -> set[Variable | None]:
        """The origins of the memory that an expression names."""
        match place.kind, place.operator:
            case "identifier", _:
                variable = self._function.references.get(place) or self._unit.globals.get(
                    place.text
                )
                return {None if variable and variable.type.is_pointer else variable}
            case "parenthesized_expression", _:
                return self._storage(place.children[0], seen)
            case "field_expression", ".":
                return self._storage(place["argument"], seen)
            case "field_expression" | "subscript_expression" | "pointer_expression", _:
                return self._pointed_at(place["argument"], seen)
        return {None}

    def _held(self, variable: Variable | None, seen: set[Variable]) -> set[Variable | None]:
        if variable is None:
            return {None}
        if variable in seen:
            return set()
        seen.add(variable)
        found: set[Variable | None] = {variable} if variable in self._function.parameters else set()
        values = [n["value"] for n in variable.node.ancestors() if n.kind == "init_declarator"][:1]
        for use in self._function.uses[variable]:
            while use.parent.kind == "parenthesized_expression":
                use = use.parent
            if use.parent.kind == "gnu_asm_output_operand" or is_address_taken(use):
                return {None}
            if use.parent.operator == "=" and use.role == "left":
                values.append(use.parent["right"])
        return found.union(*(self._pointed_at(value, seen) for value in values))

    def _is_pointer(self, node: Node) -> bool:
        return bool((found := self._unit.type_of(node, self._function)) and found.is_pointer)

    def _has_layers(self, node: Node) -> bool:
        return bool((found := self._unit.type_of(node, self._function)) and found.layers)


def is_address_taken(node: Node) -> bool:
    return node.parent.kind == "pointer_expression" and node.parent.operator == "&"
