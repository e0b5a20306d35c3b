"""Clang's statements as IR."""

from collections.abc import Iterator
from typing import Protocol

from focl.compiler import ir
from focl.compiler.frontend import libclang
from focl.compiler.frontend.expressions import Expressions, Scope
from focl.compiler.frontend.libclang import Tree
from focl.compiler.frontend.outline import Outline
from focl.compiler.frontend.pragmas import Pragmas, modelled
from focl.compiler.ir import NOTHING, Node, Op, Variable
from focl.compiler.types import VOID

_JUMPS = {"BREAK_STMT": Op.BREAK, "CONTINUE_STMT": Op.CONTINUE, "RETURN_STMT": Op.RETURN}


class Program(Scope, Protocol):
    def declare(self, declaration: Tree) -> Variable: ...


class Statements:
    """Those of one function. `pragmas` are the ones inside it."""

    def __init__(self, program: Program, outline: Outline, pragmas: Pragmas) -> None:
        self._program = program
        self._outline = outline
        self._pragmas = pragmas
        self.expression = Expressions(program, outline, self.block).convert

    def block(self, tree: Tree) -> Node:
        if tree.kind != "COMPOUND_STMT":
            return ir.block(*self._convert(tree))
        body = [statement for each in tree.children for statement in self._convert(each)]
        extent = tree.cursor.extent if self._pragmas else None
        own = self._pragmas.take(extent.start.line, extent.end.line) if extent else []
        return ir.block(*body, pragmas=modelled(own))

    def _convert(self, tree: Tree, hint: str = "") -> Iterator[Node]:
        value, parts = self.expression, tree.operands
        match tree.kind:
            case "COMPOUND_STMT":
                yield self.block(tree)
            case "DECL_STMT":
                yield from (
                    self._declare(each) for each in tree.children if each.kind == "VAR_DECL"
                )
            case "IF_STMT":
                condition, *branches = value(parts[0]), *map(self.block, parts[1:]), NOTHING
                yield Node(Op.IF, VOID, (condition, *branches[:2]))
            case "FOR_STMT":
                yield self._for(parts, hint)
            case "WHILE_STMT":
                yield Node(Op.LOOP, VOID, (value(parts[0]), NOTHING, self.block(parts[1])), hint)
            case "DO_STMT":
                yield Node(Op.DO, VOID, (self.block(parts[0]), value(parts[1])), hint)
            case "UNEXPOSED_STMT" if len(parts) == 1:
                yield from self._convert(parts[0], self._outline.hint())
            case "SWITCH_STMT":
                yield Node(Op.SWITCH, VOID, (value(parts[0]), self.block(parts[1])))
            case "CASE_STMT" | "DEFAULT_STMT" | "LABEL_STMT":
                yield from self._labelled(tree)
            case "GOTO_STMT":
                yield Node(Op.GOTO, value=tree.children[0].cursor.spelling)
            case "ASM_STMT":
                raise self._program.refusal("inline assembly", tree.cursor)
            case "NULL_STMT":
                pass
            case kind if kind in _JUMPS:
                yield Node(_JUMPS[kind], VOID, tuple(map(value, parts)))
            case _:
                yield value(tree)

    def _labelled(self, tree: Tree) -> Iterator[Node]:
        *values, statement = tree.operands
        if tree.kind == "LABEL_STMT":
            yield Node(Op.LABEL, value=tree.cursor.spelling)
        else:
            yield Node(Op.CASE, VOID, tuple(map(self.expression, values)))
        yield from self._convert(statement)

    def _for(self, parts: list[Tree], hint: str) -> Node:
        given = iter(parts)
        first, *others = [next(given) if present else None for present in self._outline.clauses()]
        start = [*self._convert(first)] if first else []
        condition, step = [self.expression(each) if each else NOTHING for each in others]
        loop = Node(Op.LOOP, VOID, (condition, step, self.block(next(given))), hint)
        return ir.block(*start, loop) if start else loop

    def _declare(self, declaration: Tree) -> Node:
        variable = self._program.declare(declaration)
        initialiser = initialiser_of(declaration)
        return variable.declared(initialiser and self.expression(initialiser))


def initialiser_of(declaration: Tree) -> Tree | None:
    """The other expressions in a declaration are the sizes of arrays, and operands of `typeof`."""
    return declaration.operands[-1] if libclang.is_initialised(declaration.cursor) else None
