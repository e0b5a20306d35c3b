"""Clang's expressions as IR."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from focl.compiler import formats, ir
from focl.compiler.builtins import kind_of
from focl.compiler.frontend import libclang
from focl.compiler.frontend.declarations import Types
from focl.compiler.frontend.libclang import Tree
from focl.compiler.frontend.outline import Outline
from focl.compiler.frontend.preamble import ASSERTION, SYMBOL
from focl.compiler.interface import RefusalError
from focl.compiler.ir import Function, Node, Op, Variable
from focl.compiler.types import SIZE, VOID, Type

_LITERALS = ("INTEGER_LITERAL", "FLOATING_LITERAL", "CHARACTER_LITERAL", "CXX_BOOL_LITERAL_EXPR")
_CONSTANTS = {
    "__builtin_nanf": "NAN",
    "__builtin_inff": "INFINITY",
    "__builtin_huge_valf": "INFINITY",
    "__builtin_inf": "HUGE_VAL",
    "__builtin_huge_val": "HUGE_VAL",
}


class Scope(Protocol):
    """The program around an expression."""

    types: Types

    def variable(self, declaration: Any) -> Variable: ...

    def function(self, definition: Any) -> Function: ...

    def line_of(self, cursor: Any) -> int: ...

    def refusal(self, what: str, cursor: Any) -> RefusalError: ...

    def misuse(self, problem: str, cursor: Any) -> Exception: ...


class Expressions:
    """Those of one declaration. They must be converted in the order of the text."""

    def __init__(self, scope: Scope, outline: Outline, block: Callable[[Tree], Node]) -> None:
        self._scope = scope
        self._outline = outline
        self._block = block

    def convert(self, tree: Tree) -> Node:
        cursor, kind = tree.cursor, tree.kind
        if kind == "PAREN_EXPR":
            return self.convert(tree.children[0])
        type = self._scope.types.of(cursor.type)
        if kind in _LITERALS:
            line = self._scope.line_of(cursor) if type.name == "double" else 0
            return Node(Op.LITERAL, type, (), libclang.token_at(cursor), line)
        match kind:
            case "UNEXPOSED_EXPR":
                return self._unexposed(tree, type)
            case "DECL_REF_EXPR":
                return self._name(cursor, type)
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                sign = cursor.spelling
                is_assignment = sign == "=" or kind != "BINARY_OPERATOR"
                return Node(Op.ASSIGN if is_assignment else Op.BINARY, type, self._all(tree), sign)
            case "UNARY_OPERATOR":
                return self._unary(tree, type)
            case "ARRAY_SUBSCRIPT_EXPR":
                return self._subscript(tree, type)
            case "CALL_EXPR":
                return self._call(tree, type)
            case "CSTYLE_CAST_EXPR":
                return self._assertion(tree) or _cast(type, self.convert(tree.operands[-1]))
            case "MEMBER_REF_EXPR":
                return self._member(tree, type)
            case "CONDITIONAL_OPERATOR":
                return Node(Op.SELECT, type, self._all(tree))
            case "INIT_LIST_EXPR":
                return Node(Op.LIST, type, self._all(tree))
            case "COMPOUND_LITERAL_EXPR":
                return Node(Op.COMPOUND, type, (self.convert(tree.operands[-1]),))
            case "STRING_LITERAL":
                return Node(Op.LITERAL, type, (), cursor.spelling)
            case "CXX_UNARY_EXPR":
                return self._size(tree, type)
            case "StmtExpr":
                return Node(Op.STATEMENTS, type, (self._block(tree.children[0]),))
        raise self._scope.refusal(kind.lower().replace("_", " "), cursor)

    def _all(self, tree: Tree) -> tuple[Node, ...]:
        return tuple([self.convert(each) for each in tree.operands])

    def _unexposed(self, tree: Tree, type: Type) -> Node:
        """An implicit conversion, a swizzle, `as_type` or a designated initialiser."""
        if type == VOID and _is_designated(tree):
            return self._designated(tree)
        if len(operands := tree.operands) != 1:
            raise self._scope.refusal("an extension of C", tree.cursor)
        inner = operands[0]
        operand = self.convert(inner)
        if not libclang.starts_with(tree.cursor, inner.cursor):
            return Node(Op.BITCAST, type, (operand,))
        given = self._scope.types.of(inner.cursor.type)
        if (
            given.is_pointer
            and given.element.is_vector
            and not type.is_address
            and type.name != "bool"
        ):
            operand = self._dereference(operand, tree.cursor)
        elif not (given.is_vector and _is_swizzle(type, given, operand, inner)):
            converts = (type.name, type.length) != (given.name, given.length)
            is_numeric = (type.is_float or type.is_integer) and (given.is_float or given.is_integer)
            return Node(Op.CAST, type, (operand,), False) if converts and is_numeric else operand
        return Node(Op.SWIZZLE, type, (operand,), self._outline.swizzle(type.length))

    def _designated(self, tree: Tree) -> Node:
        *path, value = tree.children
        designators = "".join(map(self._designator, path))
        return Node(Op.DESIGNATED, VOID, (self.convert(value),), designators)

    def _designator(self, tree: Tree) -> str:
        if tree.kind != "MEMBER_REF":
            self.convert(tree)  # Keeps the outline in step.
            return f"[{libclang.integer_value(tree.cursor)}]"
        self._outline.member(name := tree.cursor.spelling)
        return f".{name}" if name.isidentifier() else ""

    def _name(self, cursor: Any, type: Type) -> Node:
        declaration = cursor.referenced
        if declaration.kind.name != "ENUM_CONSTANT_DECL":
            return self._scope.variable(declaration).node
        if cursor.spelling.startswith(SYMBOL) or not libclang.is_users(declaration):
            return ir.literal(cursor.spelling.removeprefix(SYMBOL), type)
        return ir.cast(type, ir.literal(declaration.enum_value))

    def _unary(self, tree: Tree, type: Type) -> Node:
        sign, (operand,) = libclang.unary_sign(tree.cursor), self._all(tree)
        match sign:
            case None:
                raise self._scope.refusal("an extension of C", tree.cursor)
            case "*":
                return self._dereference(operand, tree.cursor)
            case "&":
                return Node(Op.ADDRESS, type, (operand,))
        return Node(Op.STEP if "x" in sign else Op.UNARY, type, (operand,), sign)

    def _dereference(self, pointer: Node, cursor: Any) -> Node:
        line = self._scope.line_of(cursor)
        return Node(Op.DEREFERENCE, pointer.type.element, (pointer,), None, line)

    def _subscript(self, tree: Tree, type: Type) -> Node:
        base, index = self._all(tree)
        if index.type.is_address:
            base, index = index, base
        op = Op.INDEX if base.type.is_address else Op.LANE
        return Node(op, type, (base, index), None, self._scope.line_of(tree.cursor))

    def _member(self, tree: Tree, type: Type) -> Node:
        (record,), name = self._all(tree), tree.cursor.spelling
        if record.type.is_address:
            record = self._dereference(record, tree.cursor)
        if not name.isidentifier():  # An anonymous struct or union.
            return record
        self._outline.member(name)
        return Node(Op.MEMBER, type, (record,), name)

    def _call(self, tree: Tree, type: Type) -> Node:
        cursor, name = tree.cursor, tree.cursor.spelling
        if name in _CONSTANTS:
            return ir.literal(_CONSTANTS[name], type)
        arguments = tuple([self.convert(each) for each in tree.operands[1:]])
        line = self._scope.line_of(cursor)
        if (definition := cursor.referenced and cursor.referenced.get_definition()) is not None:
            return Node(Op.CALL, type, arguments, self._scope.function(definition), line)
        if kind_of(name) is None:
            raise self._scope.refusal(f"a call of {name[:40]}", cursor)
        return Node(Op.BUILTIN, type, arguments, name, line)

    def _size(self, tree: Tree, type: Type) -> Node:
        """`sizeof` or `vec_step`. The operand is converted only to keep the outline in step."""
        has_pointer = any(operand.type.is_pointer for operand in self._all(tree))
        if has_pointer or (value := libclang.integer_value(tree.cursor)) is None:
            raise self._scope.refusal("the size of a pointer", tree.cursor)
        return ir.cast(type, ir.literal(value))

    def _assertion(self, tree: Tree) -> Node | None:
        """The preamble makes one a list of commas, cast to void, that starts with a marker."""
        marker, *given = _commas(tree.operands[-1])
        if marker.kind != "CALL_EXPR" or marker.cursor.spelling != ASSERTION:
            return None
        name, _, text = formats.string_value(self.convert(marker.operands[1]).value).partition(" ")
        operands = [self.convert(each) for each in given]
        strings = [
            each.value if each.op is Op.LITERAL and each.type.is_array else None
            for each in operands
        ]
        try:
            message = formats.message_of(name, text, strings)
        except ValueError as problem:
            raise self._scope.misuse(str(problem), tree.cursor) from None
        ids = [ir.builtin("get_global_id", SIZE, axis) for axis in range(3)]
        values = [
            each for each, string in zip(operands[2:], strings[2:], strict=True) if not string
        ]
        line = self._scope.line_of(tree.cursor)
        return Node(Op.ASSERT, VOID, (operands[0], *ids, *values), message, line)


def _commas(tree: Tree) -> Iterator[Tree]:
    tree, later = tree.children[0] if tree.kind == "PAREN_EXPR" else tree, []
    while tree.kind == "BINARY_OPERATOR" and tree.cursor.spelling == ",":
        tree, last = tree.operands
        later.append(last)
    yield from (tree, *reversed(later))


def _is_designated(tree: Tree) -> bool:
    if len(tree.children) < 2:
        return False
    return tree.children[0].kind == "MEMBER_REF" or libclang.token_at(tree.cursor) == "["


def _cast(type: Type, operand: Node) -> Node:
    if type.is_pointer and type.element.plain == VOID and ir.integer_of(operand) == 0:
        return ir.literal("((void *)0)", type)  # With an address space it would not be NULL.
    return ir.cast(type, operand)


def _is_swizzle(type: Type, given: Type, operand: Node, inner: Tree) -> bool:
    """A load drops the qualifiers of its operand, and a swizzle keeps them."""
    if type.length != given.length or type != type.plain:
        return True
    while inner.kind == "PAREN_EXPR":
        inner = inner.children[0]
    is_through_pointer = operand.op is Op.SWIZZLE and operand.args[0].op is Op.DEREFERENCE
    is_place = inner.kind == "COMPOUND_LITERAL_EXPR" or is_through_pointer
    return given == given.plain and not is_place
