"""The tests at the top of a kernel that send some of its items home."""

from collections.abc import Iterator

from focl.source import language
from focl.source.declarations import Variable
from focl.source.language import Builtin
from focl.source.syntax import Node
from focl.source.unit import Function

_ID_TYPES = ("int", "uint", "long", "ulong", "size_t")
_ASKS = {f"get_global_id({axis})": axis for axis in range(3)}
_CHANGES = ("assignment_expression", "update_expression")
_LOADS = ("subscript_expression", "pointer_expression", "field_expression")


def split_guards(kernel: Function) -> tuple[list[Node], list[Node]]:
    """The opening declarations and guards, which have no effect, and the statements after them."""
    opening: list[Node] = []
    rest = list(kernel.body.children)
    while rest:
        first = rest[0]
        if first.kind == "declaration" and _has_no_effect(first):
            opening.append(rest.pop(0))
        elif first.kind != "if_statement" or first.get("alternative"):
            break
        elif _has_no_effect(first["condition"]) and (len(rest) == 1 or not wraps(first)):
            opening.append(first)
            rest = _statements(first["consequence"]) if wraps(first) else rest[1:]
        else:
            break
    return opening, rest


def wraps(guard: Node) -> bool:
    """Whether a guard holds the rest of the kernel, as opposed to returning early."""
    if guard.kind != "if_statement":
        return False
    inner = [(each.kind, each.children) for each in _statements(guard["consequence"])]
    return inner != [("return_statement", [])]


def bounds(kernel: Function) -> dict[int, int]:
    """For each axis that has one, the place of an integer parameter that bounds it.

    While that parameter is at least 1, an item whose id is not below it touches no memory.
    """
    found: dict[int, int] = {}
    for statement in split_guards(kernel)[0]:
        code = statement.get("condition") or statement
        if any(node.kind in _LOADS or node.operator in ("/", "%") for node in code.walk()):
            break
        if statement.kind == "if_statement":
            joiner, comparison = ("&&", "<") if wraps(statement) else ("||", ">=")
            tests = [test for test in _terms(code, joiner) if test.operator == comparison]
            found |= dict(bound for test in tests for bound in _bound(kernel, test))
    return found


def _bound(kernel: Function, test: Node) -> Iterator[tuple[int, int]]:
    limit = _bare(test["right"])
    if limit.kind == "binary_expression" and (limit.operator, limit["right"].text) == ("-", "1"):
        limit = limit["left"]
    parameter, axis = kernel.references.get(limit), _axis(kernel, test["left"])
    if parameter and parameter in kernel.parameters and _holds_ids(parameter) and axis is not None:
        yield axis, kernel.parameters.index(parameter)


def _axis(kernel: Function, node: Node) -> int | None:
    """The axis whose global id this is. Nothing before a guard can have changed a variable."""
    node = _bare(node)
    if variable := kernel.references.get(node):
        value = variable.node.parent.get("value")
        node = _bare(value) if value and _holds_ids(variable) else node
    return axis_asked(node)


def axis_asked(node: Node) -> int | None:
    """The axis of a plain call of `get_global_id`."""
    return _ASKS.get("".join(node.text.split()))


def _holds_ids(variable: Variable) -> bool:
    return not variable.type.layers and variable.type.base in _ID_TYPES


def _terms(node: Node, joiner: str) -> list[Node]:
    node = _bare(node)
    if node.operator != joiner:
        return [node]
    return [*_terms(node["left"], joiner), *_terms(node["right"], joiner)]


def _bare(node: Node) -> Node:
    while node.kind == "parenthesized_expression":
        node = node.children[0]
    return node


def _statements(block: Node) -> list[Node]:
    return list(block.children) if block.kind == "compound_statement" else [block]


def _has_no_effect(code: Node) -> bool:
    calls = (node["function"].text for node in code.walk() if node.kind == "call_expression")
    asks_only = all(language.builtin(name) in (Builtin.GLOBAL_ID, Builtin.RANGE) for name in calls)
    return asks_only and not any(node.kind in _CHANGES for node in code.walk())
