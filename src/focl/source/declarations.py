"""What declarations declare: variables, and types through their typedefs."""

import re
from typing import NamedTuple

from focl.source import language
from focl.source.syntax import QUALIFIER, Node
from focl.source.text import NotUnderstoodError

POINTER, ARRAY, FUNCTION = "pointer_declarator", "array_declarator", "function_declarator"
RECORDS = ("struct_specifier", "union_specifier")


class Type(NamedTuple):
    """A base type under layers of pointers and arrays, outermost first."""

    base: str
    layers: tuple[str, ...] = ()
    space: str = "private"

    @property
    def is_pointer(self) -> bool:
        return self.layers[:1] == (POINTER,)

    @property
    def is_array(self) -> bool:
        return self.layers[:1] == (ARRAY,)

    @property
    def element(self) -> "Type":
        return self._replace(layers=self.layers[1:])

    @property
    def address(self) -> "Type":
        return self._replace(layers=(POINTER, *self.layers))

    @property
    def decayed(self) -> "Type":
        return self.element.address if self.is_array else self


class Variable(NamedTuple):
    """A variable, parameter or field. `node` is its name where it is declared."""

    name: str
    type: Type
    node: Node
    declaration: Node

    @property
    def is_fixed(self) -> bool:
        """Whether it keeps its first value. In doubt, it does not."""
        is_const = any(part.text == "const" for part in self.declaration.children)
        is_const &= POINTER not in self.type.layers
        return is_const or self.type.space == "constant" or self.type.base == "sampler_t"


class Field(NamedTuple):
    """A member of a struct. `rank` counts its array dimensions."""

    name: str
    type_name: str
    rank: int


class Types:
    """The typedefs and structs of a program."""

    def __init__(self) -> None:
        self.typedefs: dict[str, Type] = {}
        self._records: dict[str, Node] = {}

    def learn(self, node: Node) -> None:
        """Note a typedef, struct or union. Scopes are not kept apart, so names must not clash."""
        if node.kind == "type_definition":
            for name, meaning, *_ in self.declared(node):
                if self.typedefs.setdefault(name, meaning) != meaning:
                    raise NotUnderstoodError(f"two types named {name}")
        elif node.get("body") and self._records.setdefault(_base_name(node), node) is not node:
            raise NotUnderstoodError(f"two types named {_base_name(node)}")

    def declared(self, declaration: Node) -> list[Variable]:
        """What a declaration, a parameter or the type of a cast declares."""
        specifier = declaration["type"]
        base = self.typedefs.get(_base_name(specifier), Type(_base_name(specifier)))
        space = _address_space(declaration) or base.space
        variables = []
        for declarator in declaration.all("declarator"):
            name, layers = _unwrap(declarator)
            meaning = Type(base.base, layers + base.layers, space)
            variables.append(
                Variable(name.text if name else "", meaning, name or declarator, declaration)
            )
        return variables or [Variable("", base._replace(space=space), specifier, declaration)]

    def member(self, record: Type, name: str) -> Type | None:
        members = self._members(record.base)
        return next((member.type for member in members if member.name == name), None)

    def fields(self, type_name: str) -> list[Field] | None:
        """The members of a struct, or None for any other type and for a struct with no dtype."""
        meaning = self.typedefs.get(type_name, Type(type_name))
        if meaning.layers or not meaning.base.startswith("struct "):
            return None
        members = self._members(meaning.base)
        if not members or any(not m.name or POINTER in m.type.layers for m in members):
            return None
        return [Field(member.name, member.type.base, len(member.type.layers)) for member in members]

    def _members(self, base: str) -> list[Variable]:
        declarations = self._records[base]["body"].children if base in self._records else []
        return [member for declaration in declarations for member in self.declared(declaration)]


def _base_name(specifier: Node) -> str:
    if specifier.kind == "enum_specifier":
        return "int"
    if specifier.kind in RECORDS:
        tag = specifier.get("name")
        keyword = specifier.kind.removesuffix("_specifier")
        return f"{keyword} {tag.text if tag else specifier.start}"
    words = re.findall(r"\w+", specifier.text)
    if not {"signed", "unsigned", "short", "long"}.intersection(words):
        return specifier.text
    size = next((word for word in ("char", "short", "long") if word in words), "int")
    return f"u{size}" if "unsigned" in words else size


def _address_space(declaration: Node) -> str | None:
    specifier, declarator = declaration["type"], declaration.get("declarator")
    # A qualifier in the declarator belongs to the pointer, not to what it points at.
    end = declarator.start if declarator else declaration.end
    before = declaration.text[: specifier.start - declaration.start]
    after = declaration.text[specifier.end - declaration.start : end - declaration.start]
    words = QUALIFIER.findall(f"{before} {after}")
    return next((word for word in words if word in language.ADDRESS_SPACES), None)


def _unwrap(declarator: Node) -> tuple[Node | None, tuple[str, ...]]:
    """The name in a declarator, if it has one, and the layers around it."""
    layers: list[str] = []
    node: Node | None = declarator
    while node and node.kind.endswith("_declarator"):
        kind = node.kind.removeprefix("abstract_")
        if kind in (POINTER, ARRAY, FUNCTION):
            layers.insert(0, kind)
        node = node.children[0] if kind == "parenthesized_declarator" else node.get("declarator")
    return node, tuple(layers)
