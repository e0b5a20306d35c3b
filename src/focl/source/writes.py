"""Whether a kernel may write through a parameter.

The pointer is followed through arithmetic, casts, variables, calls and returns. `const` proves
nothing, since it can be cast away. A pointer that gets out of sight counts as written.
"""

from collections.abc import Iterator

from focl.source import language
from focl.source.declarations import Variable
from focl.source.syntax import Node
from focl.source.unit import Function, Unit, arguments

_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")
_DISCARDS = ("expression_statement", "sizeof_expression", "for_statement")

_Place = tuple[Node, Function]


class _WrittenError(Exception):
    """Ends the search: the pointer is written through, or was lost."""


def may_write(unit: Unit, kernel: Function, parameter: Variable) -> bool:
    if parameter.type.space == "constant":
        return False
    follower = _Follower(unit, kernel)
    pending = list(_uses(parameter, kernel))
    seen = set(pending)
    try:
        while pending:
            further = set(follower.step(*pending.pop())) - seen
            seen |= further
            pending += further
    except _WrittenError:
        return True
    return False


def is_stored_to(node: Node) -> bool:
    assigned = node.parent.kind == "assignment_expression" and node.role == "left"
    return assigned or node.parent.kind == "update_expression"


def _uses(variable: Variable, function: Function) -> Iterator[_Place]:
    return ((use, function) for use in function.uses[variable])


class _Follower:
    def __init__(self, unit: Unit, kernel: Function) -> None:
        self._unit = unit
        self._functions = unit.reachable(kernel)

    def step(self, node: Node, function: Function) -> Iterator[_Place]:
        """The expressions that hold the pointer because `node` does."""
        parent = node.parent
        if parent.kind in _DISCARDS or parent.operator in _TESTS or node.role == "condition":
            return
        match parent.kind, node.role:
            case "comma_expression", "left":
                pass
            case "parenthesized_expression" | "update_expression" | "comma_expression", _:
                yield parent, function
            case "conditional_expression" | "binary_expression", _:
                yield parent, function
            case "assignment_expression", "left":
                yield parent, function
            case "assignment_expression", "right":
                yield parent, function
                yield from self._held_by(function.references.get(parent["left"]), function)
            case "init_declarator", "value":
                held = next(v for v in function.variables if parent in v.node.ancestors())
                yield from self._held_by(held, function)
            case "cast_expression", _ if parent["type"].text.strip() == "void":
                pass
            case "cast_expression", _ if self._is_pointer(parent, function):
                yield parent, function
            case "subscript_expression" | "pointer_expression" | "field_expression", "argument":
                yield from self._dereferenced(parent, function)
            case "argument_list", _:
                yield from self._passed(parent.parent, parent.children.index(node))
            case "return_statement", _:
                yield from self._returned(function)
            case _:
                raise _WrittenError

    def _is_pointer(self, node: Node, function: Function) -> bool:
        return bool((found := self._unit.type_of(node, function)) and found.is_pointer)

    def _held_by(self, variable: Variable | None, function: Function) -> Iterator[_Place]:
        if variable is None or not variable.type.is_pointer:
            raise _WrittenError
        return _uses(variable, function)

    def _dereferenced(self, place: Node, function: Function) -> Iterator[_Place]:
        if place.operator == "&":
            raise _WrittenError
        while True:
            found = self._unit.type_of(place, function)
            if found is None or is_stored_to(place):
                raise _WrittenError
            if found.is_array:
                yield place, function
                return
            if found.is_pointer or not _is_part_of_parent(place):
                break
            place = place.parent
        if place.parent.kind == "pointer_expression" and place.parent.operator == "&":
            yield place.parent, function
        elif found.is_pointer:
            raise _WrittenError

    def _passed(self, call: Node, position: int) -> Iterator[_Place]:
        name, callees = call["function"].text, self._unit.callees(call)
        for callee in callees:
            if len(callee.parameters) != len(arguments(call)):
                raise _WrittenError
            parameter = callee.parameters[position]
            is_image = parameter.type.base.startswith("image")
            yield from _uses(parameter, callee) if is_image else self._held_by(parameter, callee)
        kind = language.builtin(name)
        is_copied_from = name.startswith("async_work_group") and position == 1
        reads = kind in (language.Builtin.READ, language.Builtin.PRINT) or is_copied_from
        if not reads and (kind or not callees):
            raise _WrittenError

    def _returned(self, function: Function) -> Iterator[_Place]:
        if not function.returns.is_pointer:
            raise _WrittenError
        for caller in self._functions:
            yield from ((c, caller) for c in caller.calls if function in self._unit.callees(c))


def _is_part_of_parent(place: Node) -> bool:
    """Whether the parent names the same memory, or a member or a component of it."""
    selects = place.parent.kind in ("field_expression", "subscript_expression")
    return place.parent.kind == "parenthesized_expression" or (selects and place.role == "argument")
