"""A parsed program: its functions, and what each name in them refers to."""

import bisect
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from focl.source import language
from focl.source.declarations import FUNCTION, RECORDS, Type, Types, Variable
from focl.source.syntax import ATTRIBUTE, QUALIFIER, Node, bare, parse, with_room_for_casts
from focl.source.text import Location, NotUnderstoodError, Source

_DEFINES_A_TYPE = ("type_definition", *RECORDS)
_NAMES = ("identifier", "type_identifier", "primitive_type")
_SCOPES = ("function_definition", "compound_statement", "for_statement")
_STORAGE = re.compile(rf"{ATTRIBUTE.pattern}|\b(?:__)?(?:inline|static|extern)\b")


class Function:
    """A function with a body. `node` is its whole definition."""

    def __init__(self, node: Node, types: Types) -> None:
        self.node = node
        self.body = node["body"]
        self.header = node.text[: self.body.start - node.start]
        self.is_kernel = "kernel" in QUALIFIER.findall(self.header)
        self.declared = types.declared(node)[0]
        self.name = self.declared.name
        self._types = types

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    @property
    def returns(self) -> Type:
        return self.declared.type.element

    @property
    def result_type(self) -> str:
        """The text that declares a variable for its result."""
        if not self.returns.is_pointer:
            return self.node["type"].text
        return " ".join(
            _STORAGE.sub("", self.header[: self.declared.node.start - self.node.start]).split()
        )

    def visible(self, name: str, node: Node) -> Variable | None:
        """The variable of this function that a name would mean at a node."""
        around = set(node.ancestors())
        for variable in reversed(self.parameters + self.variables):
            declared = variable.name == name and variable.node.end <= node.start
            if (
                declared
                and next(n for n in variable.node.ancestors() if n.kind in _SCOPES) in around
            ):
                return variable
        return None

    @cached_property
    def parameters(self) -> list[Variable]:
        listed = parameter_list(self.declared).children
        variables = (self._types.declared(node)[0] for node in listed if node.get("type"))
        return [v._replace(type=v.type.decayed) for v in variables if v.type != Type("void")]

    @cached_property
    def variables(self) -> list[Variable]:
        """What the body declares."""
        declarations = (node for node in self.body.walk() if node.kind == "declaration")
        return [variable for node in declarations for variable in self._types.declared(node)]

    @cached_property
    def calls(self) -> list[Node]:
        return [node for node in self.body.walk() if node.kind == "call_expression"]

    @cached_property
    def references(self) -> dict[Node, Variable | None]:
        """Each name that the body uses as a value, and the variable of this function that it is."""
        declared_at = {variable.node: variable for variable in self.variables}
        scopes = [(self.node, {parameter.name: parameter for parameter in self.parameters})]
        references: dict[Node, Variable | None] = {}
        for node in self.body.walk():
            while node.start >= scopes[-1][0].end:
                scopes.pop()
            if node.kind in _SCOPES:
                scopes.append((node, {}))
            elif node in declared_at:
                scopes[-1][1][node.text] = declared_at[node]
            elif node.kind == "identifier" and node.role != "function":
                visible = (names[node.text] for _, names in reversed(scopes) if node.text in names)
                references[node] = next(visible, None)
        return references

    @cached_property
    def uses(self) -> dict[Variable, list[Node]]:
        uses: dict[Variable, list[Node]] = {v: [] for v in self.parameters + self.variables}
        for node, variable in self.references.items():
            if variable:
                uses[variable].append(node)
        return uses


class Unit:
    """A program after preprocessing. Positions in its nodes index `source.text`."""

    def __init__(self, expanded: Source) -> None:
        self.source = expanded._replace(text=with_room_for_casts(expanded.text))
        self.types = Types()
        self.functions: dict[str, list[Function]] = {}  # More than one if overloaded.
        self.prototypes: dict[str, list[Variable]] = {}
        self.globals: dict[str, Variable] = {}
        # Everything outside functions, by the names that it introduces.
        self.definitions: dict[str, list[Node]] = {}
        for node in parse(self.source.text).children:
            self._add(node)

    def locate(self, node: Node) -> Location:
        return self.source.locate(bisect.bisect_left(self._line_ends, node.start) + 1)

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.source.text)]

    def check_syntax(self, node: Node) -> None:
        """Raise unless the parser made sense of all of a node."""
        if node.broken:
            while node.kind != "ERROR" and (inner := [p for p in node.children if p.broken]):
                node = inner[0]
            raise NotUnderstoodError(f"the syntax at {self.locate(node)}")

    @property
    def kernels(self) -> list[Function]:
        return [f for overloads in self.functions.values() for f in overloads if f.is_kernel]

    def kernel(self, name: str) -> Function:
        for variable in self.globals.values():
            if not variable.is_fixed:  # Each rewritten program would have a copy of its own.
                raise NotUnderstoodError(f"the program-scope variable {variable.name}")
        found = self.functions.get(name, [])
        if len(found) != 1 or not found[0].is_kernel:
            raise NotUnderstoodError(f"the definition of {name}")
        return found[0]

    def callees(self, call: Node) -> list[Function]:
        return self.functions.get(call["function"].text, [])

    def reachable(self, start: Function) -> list[Function]:
        """A function, then every one that it may call, directly or not."""
        found = [start]
        for function in found:
            called = (callee for call in function.calls for callee in self.callees(call))
            found += [callee for callee in dict.fromkeys(called) if callee not in found]
        return found

    def leading_to(self, targets: Iterable[Function], start: Function) -> set[Function]:
        """The targets, and every function under `start` that may call one, directly or not."""
        targets = set(targets)
        return {f for f in self.reachable(start) if not targets.isdisjoint(self.reachable(f))}

    def type_of(self, node: Node, function: Function) -> Type | None:
        """The type of an expression that names memory or points at it; else perhaps None."""

        def of(role: str) -> Type | None:
            return self.type_of(node[role], function) if node.get(role) else None

        match node.kind, node.operator:
            case "identifier", _:
                variable = function.references.get(node) or self.globals.get(node.text)
                return variable.type if variable else None
            case "parenthesized_expression", _:
                return self.type_of(node.children[0], function)
            case "cast_expression" | "compound_literal_expression", _:
                return self.types.declared(node["type"])[0].type
            case "pointer_expression", "&":
                return operand.address if (operand := of("argument")) else None
            case "pointer_expression" | "subscript_expression", _:
                return operand.element if (operand := of("argument")) else None
            case "field_expression", _:
                return self._member(of("argument"), node["field"].text)
            case "binary_expression", "+" | "-":
                pointers = [side for side in (of("left"), of("right")) if side and side.layers]
                return pointers[0].decayed if len(pointers) == 1 else None
            case "conditional_expression", _:
                sides = (of("consequence"), of("alternative"))
                return next((side.decayed for side in sides if side and side.layers), None)
            case "assignment_expression", _:
                return of("left")
            case "update_expression" | "comma_expression", _:
                return of("argument") or of("right")
            case "call_expression", _ if len(callees := self.callees(node)) == 1:
                return callees[0].returns
        return None

    def _member(self, owner: Type | None, name: str) -> Type | None:
        if owner is None:
            return None
        # A part of a vector is one more value that holds no pointer.
        member = (
            Type(owner.base) if language.is_type(owner.base) else self.types.member(owner, name)
        )
        return member._replace(space=owner.space) if member and not member.is_pointer else member

    def _add(self, node: Node) -> None:
        is_function = node.kind == "function_definition"
        # An error in a function's body concerns only the kernels that reach it.
        for part in node.children[:-1] if is_function else [node]:
            self.check_syntax(part)
        if re.search(r"\b(typedef|struct|union)\b", node.text):
            for part in node.walk():
                if part.kind in _DEFINES_A_TYPE and not part.broken:
                    self.types.learn(part)
        if is_function:
            self._add_function(Function(node, self.types))
            return
        for variable in self.types.declared(node) if node.kind == "declaration" else []:
            if variable.type.layers[:1] == (FUNCTION,):
                self.prototypes.setdefault(variable.name, []).append(variable)
            else:
                self.globals[variable.name] = variable
        for name in _introduced(node):
            self.definitions.setdefault(name, []).append(node)

    def _add_function(self, function: Function) -> None:
        if function.declared.type.layers[:1] != (FUNCTION,):
            raise NotUnderstoodError(f"the syntax at {self.locate(function.node)}")
        self.functions.setdefault(function.name, []).append(function)


def parameter_list(function: Variable) -> Node:
    return next(node for node in function.node.ancestors() if node.kind == FUNCTION)["parameters"]


def arguments(call: Node) -> list[Node]:
    return call["arguments"].children


def words(node: Node) -> set[str]:
    return set(re.findall(r"\w+", bare(node.text)))


def _introduced(node: Node) -> Iterator[str]:
    """The names of the variables, functions, typedefs, tags and enumerators in a declaration."""
    for part in node.walk():
        is_name = part.role in ("declarator", "name") and part.kind in _NAMES
        if is_name and not any(above.kind == "parameter_list" for above in part.ancestors()):
            yield part.text
