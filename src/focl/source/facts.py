"""What a kernel can notice of the way that it is launched."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from focl.source import guards, language
from focl.source.language import Builtin
from focl.source.syntax import ATTRIBUTE, LOOPS, Node
from focl.source.text import NotUnderstoodError
from focl.source.unit import Function, Unit, words
from focl.source.writes import may_write

# Kinds of node whose effects the analysis does not follow.
_FOREIGN = {
    "gnu_asm_expression": "inline assembly",
    "generic_expression": "_Generic",
    "extension_expression": "__extension__",
    "macro_type_specifier": "a computed type",
    "function_definition": "a nested function",
    "function_declarator": "a function declared inside another",
}


class KernelFacts(NamedTuple):
    """What is proved of a kernel. Reasons read as in "it calls barrier"; none means it cannot."""

    observes: tuple[str, ...]
    """Why it could tell one shape of work-group from another."""
    interacts: tuple[str, ...]
    """Why its work-items could affect each other."""
    reads_range: bool = True
    """Whether it calls `get_global_size` or `get_global_offset`."""
    prints: bool = True
    only_read: frozenset[int] = frozenset()
    understood: bool = False
    loops: bool = False
    bounds: tuple[tuple[int, int], ...] = ()
    """Each axis that it guards itself, with the place of the parameter that is the limit."""
    moduli: frozenset[int] = frozenset()
    """The places of the parameters that it takes remainders by."""

    @classmethod
    def unknown(cls, obstacle: str) -> "KernelFacts":
        reasons = (f"has what focl cannot follow: {obstacle}",)
        return cls(observes=reasons, interacts=reasons)

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"only_read": [*self.only_read], "moduli": [*self.moduli]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "KernelFacts":
        """Undo what JSON does to a record."""
        facts = cls(**record)
        return facts._replace(
            observes=tuple(facts.observes),
            interacts=tuple(facts.interacts),
            only_read=frozenset(facts.only_read),
            moduli=frozenset(facts.moduli),
            bounds=tuple((axis, place) for axis, place in facts.bounds),
        )

    @property
    def reshapeable(self) -> bool:
        """Whether any shape of work-group, at any size, is invisible to it."""
        return not self.observes

    @property
    def splittable(self) -> bool:
        """Whether its range can be launched in parts, as it is."""
        return self.reshapeable and not self.reads_range

    def may_write(self, index: int) -> bool:
        return index not in self.only_read


def examine(unit: Unit, kernel: Function) -> KernelFacts:
    functions = unit.reachable(kernel)
    nodes, used = _with_definitions(unit, [function.node for function in functions])
    for function in functions:
        _check(unit, function)
    called = _builtins_called(unit, functions)
    observes = [f"calls {name}" for name in called[Builtin.GROUP] + called[Builtin.BARRIER]]
    observes += [f"has the attribute {name}" for name in _telling_attributes(nodes)]
    observes += ["uses local memory"] if used & {"local", "__local"} else []
    interacts = [f"calls {name}" for name in called[Builtin.ATOMIC] + called[Builtin.FENCE]]
    interacts += [f"calls {name}" for name in called[Builtin.BARRIER]]
    interacts += ["uses volatile"] if used & {"volatile", "__volatile", "__volatile__"} else []
    return KernelFacts(
        observes=tuple(observes),
        interacts=tuple(interacts),
        reads_range=bool(called[Builtin.RANGE]),
        prints=bool(called[Builtin.PRINT]),
        only_read=frozenset(_only_read(unit, kernel)),
        understood=True,
        loops=any(node.kind in LOOPS for function in functions for node in function.body.walk()),
        bounds=() if observes else tuple(guards.bounds(kernel).items()),
        moduli=frozenset(_moduli(kernel)),
    )


def _moduli(kernel: Function) -> Iterator[int]:
    for index, parameter in enumerate(kernel.parameters):
        uses = kernel.uses[parameter]
        if any(use.role == "right" and use.parent.operator in ("%", "%=") for use in uses):
            yield index


def _only_read(unit: Unit, kernel: Function) -> Iterator[int]:
    for index, parameter in enumerate(kernel.parameters):
        is_memory = parameter.type.is_pointer or parameter.type.base.startswith("image")
        if not is_memory or not may_write(unit, kernel, parameter):
            yield index


def _with_definitions(unit: Unit, nodes: list[Node]) -> tuple[list[Node], set[str]]:
    """Add the typedefs, structs, prototypes and globals that the nodes need, and list all words."""
    used: set[str] = set()
    for node in nodes:
        fresh = words(node) - used
        used |= fresh
        needed = (found for word in sorted(fresh) for found in unit.definitions.get(word, []))
        nodes += [found for found in dict.fromkeys(needed) if found not in nodes]
    return nodes, used


def _builtins_called(unit: Unit, functions: list[Function]) -> dict[Builtin, list[str]]:
    called: dict[Builtin, list[str]] = {kind: [] for kind in Builtin}
    names = {call["function"].text for function in functions for call in function.calls}
    for name in sorted(names):
        kind = language.builtin(name)
        if name not in unit.functions:
            if kind is None:
                raise NotUnderstoodError(f"a call of {name[:40]}")
            called[kind].append(name)
        elif kind not in (None, Builtin.PURE, Builtin.ASSERTION):
            # It may be an overload, with the built-in function still in reach.
            called[kind].append(name)
    return called


def _telling_attributes(nodes: list[Node]) -> list[str]:
    listed = " ".join(found for node in nodes for found in ATTRIBUTE.findall(node.text))
    names: set[str] = set()
    depth = 0
    for token in re.findall(r"\w+|[()]", listed):
        depth += (token == "(") - (token == ")")
        if depth == 1 and token not in "()":
            names.add(token.strip("_"))
    return [name for name in sorted(names) if not language.is_harmless_attribute(name)]


def _check(unit: Unit, function: Function) -> None:
    """Refuse a function unless every construct and every name in it is known."""
    unit.check_syntax(function.node)
    enumerators = set()
    for node in function.body.walk():
        if obstacle := _obstacle(unit, node):
            raise NotUnderstoodError(f"{obstacle} at {unit.locate(node)}")
        if node.kind == "enumerator":
            enumerators.add(node["name"].text)
    for node, variable in function.references.items():
        known = variable or node.text in unit.definitions or node.text in enumerators
        if not known and not language.is_constant(node.text):
            raise NotUnderstoodError(f"the name {node.text} at {unit.locate(node)}")
    for variable in function.parameters + function.variables:
        if variable.name in unit.types.typedefs:
            raise NotUnderstoodError(f"a variable named like the type {variable.name}")


def _obstacle(unit: Unit, node: Node) -> str | None:
    match node.kind:
        case "type_identifier" if node.role == "type":
            is_known = language.is_type(node.text) or node.text in unit.types.typedefs
            return None if is_known else f"the type {node.text}"
        case "compound_statement" if node.parent.kind.endswith(("_expression", "_list")):
            return "a statement inside an expression"
        case "conditional_expression" if not node.get("consequence"):
            return "`?:` with no middle"
        case "storage_class_specifier" if node.text in ("static", "extern"):
            fixed = all(variable.is_fixed for variable in unit.types.declared(node.parent))
            return None if fixed else f"a {node.text} variable"
    return _FOREIGN.get(node.kind)
