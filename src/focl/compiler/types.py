"""The types of OpenCL C, with typedefs resolved."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

SCALAR_SIZES = {
    "bool": 1, "char": 1, "uchar": 1, "short": 2, "ushort": 2, "half": 2,
    "int": 4, "uint": 4, "float": 4, "long": 8, "ulong": 8, "double": 8,
}  # fmt: skip
_FLOATS = ("half", "float", "double")


class Kind(Enum):
    NUMBER = auto()
    """A scalar or a vector."""
    POINTER = auto()
    ARRAY = auto()
    RECORD = auto()
    OPAQUE = auto()
    """Known only by name, as `void`, images and samplers are."""


class Type(NamedTuple):
    kind: Kind
    name: str = ""
    length: int = 1
    """A vector's lanes, or an array's elements."""
    inner: "Type | None" = None
    record: "Record | None" = None
    space: str = ""
    """The address space that an object of this type is in. Empty for the generic one."""
    qualifiers: frozenset[str] = frozenset()

    @property
    def element(self) -> "Type":
        """What an array holds, or a pointer points to."""
        assert self.inner
        return self.inner

    @property
    def is_pointer(self) -> bool:
        return self.kind is Kind.POINTER

    @property
    def is_array(self) -> bool:
        return self.kind is Kind.ARRAY

    @property
    def is_address(self) -> bool:
        return self.inner is not None

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.NUMBER and self.name in _FLOATS

    @property
    def is_integer(self) -> bool:
        return self.kind is Kind.NUMBER and self.name not in _FLOATS

    @property
    def is_vector(self) -> bool:
        return self.kind is Kind.NUMBER and self.length > 1

    @property
    def size(self) -> int:
        """In bytes. Pointers and opaque types count as eight."""
        if self.kind is Kind.NUMBER:
            return SCALAR_SIZES[self.name] * (4 if self.length == 3 else self.length)
        if self.is_array:
            return self.length * self.element.size
        return self.record.size if self.record else 8

    @property
    def plain(self) -> "Type":
        """The type of this one's value: unqualified, and a pointer in place of an array."""
        if self.is_array:
            return self.element.pointer
        return self._replace(space="", qualifiers=frozenset())

    @property
    def pointer(self) -> "Type":
        return Type(Kind.POINTER, inner=self)


class Field(NamedTuple):
    name: str
    """Empty for an anonymous struct or union."""
    type: Type
    attributes: tuple[str, ...] = ()


@dataclass(eq=False)
class Record:
    """A struct or a union. Its fields come later, as one may point back to it."""

    name: str
    keyword: str
    size: int
    attributes: tuple[str, ...] = ()
    fields: list[Field] = field(default_factory=list, repr=False)


def number(name: str, lanes: int = 1) -> Type:
    return Type(Kind.NUMBER, name, lanes)


def opaque(name: str) -> Type:
    return Type(Kind.OPAQUE, name)


VOID = opaque("void")
BOOL, CHAR, INT, UINT, LONG, ULONG = map(number, ("bool", "char", "int", "uint", "long", "ulong"))
SIZE = opaque("size_t")
