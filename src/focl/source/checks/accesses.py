"""The places where a function touches memory, and what each can be checked against."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from focl.source import language
from focl.source.checks.origins import Origins, is_address_taken
from focl.source.declarations import Type, Variable
from focl.source.syntax import Node
from focl.source.unit import Function, Unit, arguments

# A check repeats the text of the checks inside it, so their nesting has to end somewhere.
MAX_NESTED_ACCESSES = 8

_VECTOR = re.compile(r"v(?:load|store)(a?)(?:_half)?(\d*)(?:_rt[enpz])?")
_NEVER_EVALUATED = ("sizeof_expression", "array_declarator", "enumerator", "type_descriptor")


class Way(Enum):
    INDEX = auto()  # `node` subscripts an array of known length.
    PLACE = auto()  # `node` is `p[i]` or `*p`.
    POINTER = auto()  # `node` is the `p` of `p->member` or of `atomic_inc(p)`.
    VECTOR = auto()  # `node` is the pointer of a `vload` or a `vstore`.
    ARGUMENT = auto()  # `node` is a pointer that a helper is given.
    OTHER = auto()


class Access(NamedTuple):
    node: Node
    way: Way
    origins: list[Variable] | None = None

    @property
    def checkable(self) -> bool:
        return self.way is Way.INDEX or self.origins is not None


def accesses(unit: Unit, function: Function) -> list[Access]:
    """A function's accesses, inner ones before those that contain them."""
    finder = _Finder(unit, function)
    return [access for node in reversed(list(function.body.walk())) for access in finder.at(node)]


def vector_shape(call: Node) -> tuple[int, int] | None:
    """The stride and the width of a `vload` or a `vstore`, in elements."""
    parts = _VECTOR.fullmatch(call["function"].text)
    if not parts:
        return None
    width = int(parts[2] or 1)
    return 4 if parts[1] and width == 3 else width, width


def pointer_positions(overloads: list[Function]) -> list[int]:
    """Which parameters of a helper come with bounds. Its overloads have to agree on them."""
    positions = [[i for i, p in enumerate(f.parameters) if p.type.is_pointer] for f in overloads]
    is_builtin_too = len(overloads) > 0 and "overloadable" in overloads[0].header
    is_builtin_too = is_builtin_too and language.builtin(overloads[0].name) is not None
    agreed = not is_builtin_too and all(each == positions[0] for each in positions)
    return positions[0] if agreed else []


class _Finder:
    def __init__(self, unit: Unit, function: Function) -> None:
        self._unit = unit
        self._function = function
        self._origins = Origins(unit, function)
        bounded = pointer_positions(unit.functions[function.name])
        self._unbounded = [
            parameter
            for index, parameter in enumerate(function.parameters)
            if parameter.type.is_pointer and index not in bounded
        ]

    def at(self, node: Node) -> Iterator[Access]:
        if node.kind == "call_expression":
            yield from self._of_call(node)
        elif _dereferences(node) and self._is_evaluated(node) and not self._only_locates(node):
            base = node["argument"]
            found = self._type(base)
            if node.kind == "field_expression":
                yield self._through(base, Way.POINTER, base)
            elif found and found.is_array and node.kind == "subscript_expression":
                yield Access(
                    node, Way.INDEX if _nesting(node) <= MAX_NESTED_ACCESSES else Way.OTHER
                )
            elif not found or found.layers or not found.base[-1].isdigit():  # Not a vector's part.
                yield self._through(node, Way.PLACE, base)

    def _of_call(self, call: Node) -> Iterator[Access]:
        given = arguments(call)
        if callees := self._unit.callees(call):
            for position in pointer_positions(callees):
                yield from (
                    self._through(a, Way.ARGUMENT, a) for a in given[position : position + 1]
                )
            return
        name = call["function"].text
        if name in (*language.ASSERTIONS, "printf", "prefetch", "wait_group_events"):
            return
        kind = language.builtin(name)
        pointers = [a for a in given if (found := self._type(a)) and found.layers]
        for pointer in pointers if self._is_evaluated(call) else []:
            if vector_shape(call) and pointer is given[-1] and len(given) > 1:
                yield self._through(pointer, Way.VECTOR, pointer)
            elif kind in (language.Builtin.PURE, language.Builtin.ATOMIC):
                yield self._through(pointer, Way.POINTER, pointer)
            else:
                yield Access(pointer, Way.OTHER)

    def _through(self, node: Node, way: Way, pointer: Node) -> Access:
        origins = self._origins.of(pointer) if _nesting(node) <= MAX_NESTED_ACCESSES else None
        if origins is None or any(origin in self._unbounded for origin in origins):
            return Access(node, way)
        # A helper is given one set of bounds.
        return Access(node, way, None if way is Way.ARGUMENT and len(origins) > 1 else origins)

    def _type(self, node: Node) -> Type | None:
        return self._unit.type_of(node, self._function)

    def _only_locates(self, place: Node) -> bool:
        """Whether only an address is taken, which may rightly lie past the end."""
        while True:
            is_array = bool((found := self._type(place)) and found.is_array)
            parent = place.parent
            indexed = (
                is_array and parent.kind == "subscript_expression" and place.role == "argument"
            )
            if not (indexed or parent.kind == "parenthesized_expression" or parent.operator == "."):
                return is_array or is_address_taken(place)
            place = parent

    def _is_evaluated(self, node: Node) -> bool:
        for above in node.ancestors():
            if above.kind in _NEVER_EVALUATED:
                return False
            if above.kind == "declaration":
                declared = self._unit.types.declared(above)[0].type
                return declared.space != "constant" or declared.is_pointer
        return True


def _dereferences(node: Node) -> bool:
    is_star = node.kind == "pointer_expression" and node.operator == "*"
    return is_star or node.kind == "subscript_expression" or node.operator == "->"


def _nesting(node: Node) -> int:
    return sum(
        _dereferences(above) or above.kind == "call_expression" for above in node.ancestors()
    )
