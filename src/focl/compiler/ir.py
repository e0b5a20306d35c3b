"""A kernel as an immutable tree of typed nodes.

Macros, typedefs and enumerations are gone, and a name is a reference to its `Variable` or
`Function`. `p->m` is `(*p).m`. A loop's first clause stands before it, in a block of their own.
Every body is a block, in which labels and cases are statements like any other.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from focl.compiler.interface import Conditions, Hidden, Legend
from focl.compiler.types import INT, VOID, Type


class Op(Enum):
    """Beside each: its `value`, and after the colon its `args`."""

    NOTHING = auto()
    LITERAL = auto()  # spelling
    VARIABLE = auto()  # Variable
    UNARY = auto()  # sign: operand
    STEP = auto()  # "++x", "x--", ...: place
    BINARY = auto()  # sign, also "&&", "||" and ",": left, right
    ASSIGN = auto()  # sign: place, value
    SELECT = auto()  # : condition, value, other value
    CAST = auto()  # whether it is written out: operand
    BITCAST = auto()  # : operand
    BUILTIN = auto()  # name: arguments
    CALL = auto()  # Function: arguments
    INDEX = auto()  # : pointer or array, index
    DEREFERENCE = auto()  # : pointer or array
    ADDRESS = auto()  # : place
    MEMBER = auto()  # name: record
    SWIZZLE = auto()  # lanes: vector
    LANE = auto()  # : vector, index
    LIST = auto()  # : initialisers
    DESIGNATED = auto()  # ".a.b": initialiser
    COMPOUND = auto()  # : list. A compound or vector literal.
    STATEMENTS = auto()  # : block, whose last statement gives the value
    ASSERT = auto()  # Format: condition, three global ids, the format's values

    BLOCK = auto()  # floating-point pragmas: statements
    DECLARE = auto()  # Variable: initialiser, if any
    IF = auto()  # : condition, block, block or nothing
    LOOP = auto()  # unrolling hint: condition or nothing, step or nothing, block
    DO = auto()  # unrolling hint: block, condition
    SWITCH = auto()  # : value, block
    CASE = auto()  # : value, or none for the default
    LABEL = auto()  # name
    GOTO = auto()  # name
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()  # : value, if any


LOOPS = (Op.LOOP, Op.DO)
PARTS = (Op.MEMBER, Op.SWIZZLE, Op.LANE)
"""Each names a part of its first operand."""
CHANGES = (Op.ASSIGN, Op.STEP)
LOADS = (Op.INDEX, Op.DEREFERENCE)


class Node:
    """`line` counts the lines of the program's text. It is 0 where no message needs one."""

    __slots__ = ("args", "line", "op", "type", "value")

    def __init__(
        self,
        op: Op,
        type: Type = VOID,
        args: tuple["Node", ...] = (),
        value: Any = None,
        line: int = 0,
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.value = value
        self.line = line

    def with_args(self, *args: "Node") -> "Node":
        return self if args == self.args else Node(self.op, self.type, args, self.value, self.line)

    def with_value(self, value: Any) -> "Node":
        return Node(self.op, self.type, self.args, value, self.line)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.args[::-1]

    def rewrite(self, change: "Callable[[Node], Node]") -> "Node":
        """Apply `change` to each node, after its operands."""
        return change(self.with_args(*[each.rewrite(change) for each in self.args]))

    def replaced(self, replacements: Mapping["Node", "Node"]) -> "Node":
        if self in replacements:
            return replacements[self]
        return self.with_args(*[each.replaced(replacements) for each in self.args])

    def __add__(self, other: "Node | int") -> "Node":
        return self if other == 0 else binary("+", self, other)

    def __mul__(self, other: "Node | int") -> "Node":
        return self if other == 1 else binary("*", self, other)

    def __lt__(self, other: "Node | int") -> "Node":
        return binary("<", self, other)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.value!r}>"


Change = Callable[[Node], Node]


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    type: Type
    attributes: tuple[str, ...] = ()
    initial: Node | None = None
    """The value of a constant at program scope, which no function declares."""

    @property
    def node(self) -> Node:
        return Node(Op.VARIABLE, self.type, (), self)

    def declared(self, value: Node | None = None) -> Node:
        return Node(Op.DECLARE, VOID, (value,) if value else (), self)


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Variable, ...]
    body: Node
    result: Type = VOID
    attributes: tuple[str, ...] = ()

    def call(self, *arguments: Node) -> Node:
        return Node(Op.CALL, self.result, arguments, self)

    def with_body(self, body: Node) -> "Function":
        return replace(self, body=body)

    def reachable(self) -> list["Function"]:
        """Every function that it may call, each after those that it calls, and last itself."""
        found: dict[Function, None] = {}

        def visit(function: Function) -> None:
            for node in function.body.walk():
                if node.op is Op.CALL and node.value not in found:
                    visit(node.value)
            found[function] = None

        visit(self)
        return list(found)

    def transformed(self, change: "Callable[[Function], Function]") -> "Function":
        """Apply `change` to every reachable function. Each sees its callees as they have become."""
        new: dict[Function, Function] = {}

        def redirect(node: Node) -> Node:
            return node.with_value(new[node.value]) if node.op is Op.CALL else node

        for function in self.reachable():
            new[function] = change(function.with_body(function.body.rewrite(redirect)))
        return new[self]

    def rewritten(self, change: Change) -> "Function":
        """Apply `change` to every node of every reachable function."""
        return self.transformed(lambda each: each.with_body(each.body.rewrite(change)))

    def substituted(self, replacements: Mapping[Node, Change]) -> "Function":
        """Change the given nodes, in any reachable function, each after its operands."""
        new: dict[Function, Function] = {}

        def visit(old: Node) -> Node:
            node = old.with_args(*map(visit, old.args))
            if node.op is Op.CALL:
                node = node.with_value(new[node.value])
            return replacements[old](node) if old in replacements else node

        for function in self.reachable():
            new[function] = function.with_body(visit(function.body))
        return new[self]

    def lifted(self, *variables: Variable) -> "Function":
        """Pass these variables of this function to each helper that mentions them."""

        def supply(node: Node) -> Node:
            if node.op is not Op.CALL:
                return node
            missing = node.value.parameters[len(node.args) :]
            return node.with_args(*node.args, *(each.node for each in missing))

        def lift(function: Function) -> Function:
            body = function.body.rewrite(supply)
            own = {node.value for node in body.walk() if node.op is Op.DECLARE}
            used = {node.value for node in body.walk() if node.op is Op.VARIABLE} - own
            free = [each for each in variables if each in used and each not in function.parameters]
            return replace(function, parameters=(*function.parameters, *free), body=body)

        return self.transformed(lift)


@dataclass(frozen=True)
class Kernel:
    """The function's parameters are the user's, and then one for each of `hidden`."""

    function: Function
    prelude: tuple[str, ...] = ()
    """Text that precedes it: the program's extension pragmas, and what passes rely on."""
    hidden: tuple[Hidden, ...] = ()
    conditions: Conditions = Conditions()  # noqa: RUF009 (frozen)
    legend: Legend = Legend()  # noqa: RUF009 (frozen)

    @property
    def parameters(self) -> tuple[Variable, ...]:
        """The user's."""
        return self.function.parameters[: len(self.function.parameters) - len(self.hidden)]

    def with_function(self, function: Function) -> "Kernel":
        return replace(self, function=function)

    def with_hidden(self, variables: Mapping[Hidden, Variable]) -> "Kernel":
        function = self.function
        function = replace(function, parameters=(*function.parameters, *variables.values()))
        return replace(self, function=function, hidden=(*self.hidden, *variables))

    def starting_with(self, *statements: Node) -> "Kernel":
        """The old body stays a block of its own, as its pragmas have to come first in one."""
        return self.with_function(self.function.with_body(block(*statements, self.function.body)))

    def requiring(self, conditions: Conditions) -> "Kernel":
        return replace(self, conditions=self.conditions | conditions)

    def nodes(self) -> Iterator[Node]:
        for function in self.function.reachable():
            yield from function.body.walk()


NOTHING = Node(Op.NOTHING)
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=", "&&", "||")


def literal(value: int | str, type: Type = INT) -> Node:
    return Node(Op.LITERAL, type, (), f"({value})" if str(value).startswith("-") else str(value))


def binary(sign: str, left: Node, right: Node | int) -> Node:
    right = literal(right) if isinstance(right, int) else right
    type = INT if sign in _COMPARISONS else right.type if sign == "," else left.type
    return Node(Op.BINARY, type.plain, (left, right), sign)


def joined(sign: str, terms: list[Node]) -> Node:
    first, *others = terms
    for term in others:
        first = binary(sign, first, term)
    return first


def negation(condition: Node) -> Node:
    return Node(Op.UNARY, INT, (condition,), "!")


def cast(type: Type, value: Node) -> Node:
    return Node(Op.CAST, type, (value,), True)


def select(condition: Node, value: Node, other: Node) -> Node:
    return Node(Op.SELECT, value.type.plain, (condition, value, other))


def assign(place: Node, value: Node, sign: str = "=") -> Node:
    return Node(Op.ASSIGN, place.type, (place, value), sign)


def builtin(name: str, type: Type, *arguments: Node | int) -> Node:
    operands = tuple(literal(each) if isinstance(each, int) else each for each in arguments)
    return Node(Op.BUILTIN, type, operands, name)


def address(place: Node) -> Node:
    return Node(Op.ADDRESS, place.type.pointer, (place,))


def dereference(pointer: Node) -> Node:
    return Node(Op.DEREFERENCE, pointer.type.element, (pointer,))


def member(record: Node, name: str, type: Type) -> Node:
    return Node(Op.MEMBER, type, (record,), name)


def block(*statements: Node, pragmas: tuple[str, ...] = ()) -> Node:
    return Node(Op.BLOCK, VOID, statements, pragmas)


def statements(*body: Node) -> Node:
    """An expression that runs statements, and has the value of the last."""
    return Node(Op.STATEMENTS, body[-1].type.plain, (block(*body),))


def when(condition: Node, *body: Node, otherwise: Node = NOTHING) -> Node:
    return Node(Op.IF, VOID, (condition, block(*body), otherwise))


def loop(condition: Node, step: Node, *body: Node, hint: str = "") -> Node:
    return Node(Op.LOOP, VOID, (condition, step, block(*body)), hint)


def leave(*value: Node) -> Node:
    return Node(Op.RETURN, VOID, value)


def whole_of(place: Node) -> Node:
    """The variable, or the dereference of a pointer, that a place is a part of."""
    while place.op in PARTS or (place.op in LOADS and place.args[0].type.is_array):
        place = place.args[0]
    return place


def integer_of(node: Node) -> int | None:
    """The value of a plain integer literal."""
    while node.op is Op.CAST:
        node = node.args[0]
    digits = node.value.rstrip("uUlL") if node.op is Op.LITERAL else ""
    return int(digits) if digits == "0" or (digits.isdecimal() and digits[0] != "0") else None
