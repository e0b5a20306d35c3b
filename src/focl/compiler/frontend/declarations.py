"""Clang's types and attributes as IR."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from focl.compiler.frontend import libclang
from focl.compiler.interface import RefusalError
from focl.compiler.types import VOID, Field, Kind, Record, Type, number, opaque

_SCALARS = {
    "BOOL": "bool", "CHAR_S": "char", "SCHAR": "char", "UCHAR": "uchar", "CHAR_U": "uchar",
    "SHORT": "short", "USHORT": "ushort", "INT": "int", "UINT": "uint", "LONG": "long",
    "ULONG": "ulong", "HALF": "half", "FLOAT": "float", "DOUBLE": "double",
}  # fmt: skip
_SPACES = {1: "global", 2: "local", 3: "constant", 4: "private"}
_OPAQUE = re.compile(r"(?:__(?:read_only|write_only|read_write) )?image\w+_t|sampler_t|event_t")
_ATTRIBUTE = re.compile(r"__attribute__\(\((.*?)\)\)(?![),])")
_NUMBERS_ONLY = re.compile(
    r"\w+(?:\((?:[-+*/\d\s(),UL<]|sizeof|u?(?:char|short|int|long)|float|double)*\))?"
)


class Types:
    def __init__(self) -> None:
        self._known: dict[int, Type] = {}
        self._records: dict[int, Record] = {}

    def of(self, clang_type: Any) -> Type:
        key = clang_type.data[0]
        if key not in self._known:
            self._known[key] = self._convert(clang_type.get_canonical())
        return self._known[key]

    def _convert(self, type: Any) -> Type:
        qualifiers = {
            "const": type.is_const_qualified(),
            "volatile": type.is_volatile_qualified(),
            "restrict": type.is_restrict_qualified(),
        }
        present = frozenset(name for name, holds in qualifiers.items() if holds)
        return _qualified(
            self._unqualified(type), _SPACES.get(type.get_address_space(), ""), present
        )

    def _unqualified(self, type: Any) -> Type:
        kind = type.kind.name
        match kind:
            case "VOID":
                return VOID
            case "EXTVECTOR":
                return number(self.of(type.element_type).name, type.element_count)
            case "POINTER":
                return self.of(type.get_pointee()).pointer
            case "CONSTANTARRAY":
                return Type(Kind.ARRAY, "", type.element_count, self.of(type.element_type))
            case "INCOMPLETEARRAY":
                return Type(Kind.ARRAY, "", 0, self.of(type.element_type))
            case "RECORD":
                return Type(Kind.RECORD, record=self._record(type))
            case "ENUM" if libclang.is_users(declaration := type.get_declaration()):
                return self.of(declaration.enum_type)
            case "ENUM":
                return opaque(type.get_declaration().spelling)
            case "ATOMIC" if inner := re.search(r"_Atomic\((unsigned )?(\w+)\)", type.spelling):
                return opaque(f"atomic_{'u' * bool(inner[1])}{inner[2]}")
        if kind in _SCALARS:
            return number(_SCALARS[kind])
        if kind.startswith("OCL") and (name := _OPAQUE.search(type.spelling)):
            return opaque(name[0])
        raise RefusalError(f"the type {type.spelling}")

    def _record(self, type: Any) -> Record:
        declaration = type.get_declaration()
        if (key := declaration.canonical.data[0]) not in self._records:
            keyword = "union" if declaration.kind.name == "UNION_DECL" else "struct"
            name = declaration.spelling if declaration.spelling.isidentifier() else "anonymous"
            attributes = _layout(declaration, type.get_align())
            record = self._records[key] = Record(name, keyword, type.get_size(), attributes)
            try:
                record.fields += [self._field(each, type.get_align()) for each in type.get_fields()]
            except RefusalError:
                self._known.clear()
                del self._records[key]
                raise
        return self._records[key]

    def _field(self, field: Any, most: int) -> Field:
        # The largest alignment that leads to this offset serves as well as the one asked for.
        alignment = math.gcd(field.get_field_offsetof() // 8, most)
        attributes = _layout(field, alignment)
        if field.type.get_align() != field.type.get_canonical().get_align():
            attributes += (f"aligned({alignment})",)
        name = field.spelling if field.spelling.isidentifier() else ""
        return Field(name, self.of(field.type), attributes)


def _qualified(type: Type, space: str, qualifiers: frozenset[str]) -> Type:
    """An array's qualifiers belong to its elements."""
    if type.is_array:
        return type._replace(inner=_qualified(type.element, space, qualifiers), space=space)
    return type._replace(space=space or type.space, qualifiers=type.qualifiers | qualifiers)


def _layout(declaration: Any, alignment: int) -> tuple[str, ...]:
    known = {"PACKED_ATTR": "packed", "ALIGNED_ATTR": f"aligned({alignment})"}
    kinds = {each.kind for each in libclang.tree_of(declaration, recurse=False).children}
    if any(kind.endswith("_ATTR") and kind not in known for kind in kinds):
        raise RefusalError(f"an attribute of {declaration.spelling}")
    return tuple(text for kind, text in known.items() if kind in kinds)


def attributes_in(text: str, kept: Collection[str], dropped: Collection[str]) -> Iterator[str]:
    """Those to keep of the attributes in a pretty-printed declaration."""
    for attribute in _ATTRIBUTE.findall(text):
        name = attribute.partition("(")[0]
        if name in kept and _NUMBERS_ONLY.fullmatch(attribute):
            yield attribute
        elif name not in dropped:
            raise RefusalError(f"the attribute {name}")
