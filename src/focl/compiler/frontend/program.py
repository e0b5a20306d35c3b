"""Clang's reading of a whole program, as IR."""

import contextlib
import ctypes
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from focl.compiler import ir
from focl.compiler.analysis.flow import reach
from focl.compiler.frontend import libclang, preamble
from focl.compiler.frontend.declarations import Types, attributes_in
from focl.compiler.frontend.libclang import Tree
from focl.compiler.frontend.outline import Outline
from focl.compiler.frontend.pragmas import Pragmas, modelled
from focl.compiler.frontend.statements import Statements, initialiser_of
from focl.compiler.interface import RefusalError
from focl.compiler.ir import Function, Kernel, Node, Variable
from focl.compiler.source import Source, without_comments
from focl.compiler.types import Type
from focl.compiler.unit import MAX_CHARACTERS, Dialect, Unit
from focl.errors import CompileError

_ERROR = 3
_PASSED_ON = re.compile(
    r"-cl-(?:std=.*|single-precision-constant|fast-relaxed-math|finite-math-only)"
)
_UNDECLARED = re.compile(r"undeclared (?:identifier|function) '(assertf?)'")
_WIDE_ATOMIC = re.compile(r"call to 'atomic_([a-z]+)'")
_KEPT = ("always_inline", "noinline", "reqd_work_group_size", "intel_reqd_sub_group_size")
_DROPPED = ("overloadable", "const", "pure", "unused", "work_group_size_hint", "vec_type_hint")
_QUESTION = """#define FOCL_TEXT(...) #__VA_ARGS__
#define FOCL_ASK(...) FOCL_TEXT(__VA_ARGS__)
#pragma message("focl " FOCL_ASK({}))
"""
_TABLE = re.compile(r"[^=]*= (\{[-+\d\s{},.EFUL]{1000,}\})")


def parse(source: Source, dialect: Dialect) -> Unit:
    """Raises `CompileError` only for a misused assertion."""
    if len(source.text) > MAX_CHARACTERS:
        found = frozenset(re.findall(r"\b(assertf?)\s*\(", without_comments(source.text)))
        obstacle = f"more than {MAX_CHARACTERS:,} characters of source"
        return Unit({}, obstacle, {}, found, bool(found) and "NDEBUG" not in source.text)
    reader = _Reader(source, dialect)
    assertions = frozenset(name for _, text in reader.errors for name in _UNDECLARED.findall(text))
    checks = bool(assertions) and not reader.turns_assertions_off
    if assertions:
        reader = _Reader(source, dialect, assertions, ignored=not checks)
    if wide := {name for _, text in reader.errors for name in _WIDE_ATOMIC.findall(text)}:
        # PoCL's `atomic_` functions also take the 64-bit operands of the `atom_` ones.
        aliases = {f"atomic_{name}": f"atom_{name}" for name in wide}
        dialect = dialect._replace(macros={**dialect.macros, **aliases})
        reader = _Reader(source, dialect, assertions, ignored=not checks)
    if reader.errors and not any(each.startswith("-cl-std") for each in dialect.options):
        # Some drivers accept more than the OpenCL C 1.2 that the specification makes the default.
        later = dialect._replace(options=[*dialect.options, "-cl-std=CL2.0"])
        other = _Reader(source, later, assertions, ignored=not checks)
        reader = reader if other.errors else other
    return reader.unit()._replace(assertions=assertions, checks_assertions=checks)


def prototypes_in(source: Source, dialect: Dialect) -> dict[str, dict[str, Type]]:
    """The parameters of each kernel that is declared, with a body or without."""
    reader = _Reader(source, dialect, ("assert", "assertf"), ignored=True)
    return reader.prototypes()


def expansion(text: str, argument: str, dialect: Dialect) -> str | None:
    """What `argument` expands to at the end of `text`, or None if that is in a dead branch."""
    question = _QUESTION.format(argument)
    before = preamble.preamble(text, dialect.macros, (), False)
    unit = libclang.parse(before + text + question, [*_options(dialect), "-W#pragma-messages"])
    answers = (each.spelling for each in unit.diagnostics if each.spelling.startswith("focl "))
    return next((answer.removeprefix("focl ") for answer in answers), None)


def _options(dialect: Dialect) -> list[str]:
    target = "spir64" if dialect.address_bits == 64 else "spir"
    return ["-target", target, "-cl-std=CL1.2", *filter(_PASSED_ON.fullmatch, dialect.options)]


class _Reader:
    def __init__(
        self,
        source: Source,
        dialect: Dialect,
        assertions: Collection[str] = (),
        *,
        ignored: bool = False,
    ) -> None:
        self._source = source
        self._has_assertions = bool(assertions)
        before = preamble.preamble(source.text, dialect.macros, assertions, ignored)
        self._lines_before = before.count("\n")
        self._text = f"{before}#line 1\n{source.text}{preamble.postscript()}"
        self._unit = libclang.parse(self._text, _options(dialect))
        diagnostics = [each for each in self._unit.diagnostics if each.severity >= _ERROR]
        self.errors = [(each.location.line, each.spelling) for each in diagnostics]
        self._declarations = list(libclang.declarations(self._unit))
        self.turns_assertions_off = self._declarations[-1].spelling == preamble.NO_ASSERTIONS
        self._prototypes: dict[str, list[Any]] = {}
        for each in self._declarations:
            if each.kind.name == "FUNCTION_DECL" and not each.is_definition():
                self._prototypes.setdefault(each.spelling, []).append(each)
        self.types = Types()
        self._variables: dict[int, Variable] = {}
        self._functions: dict[int, Function | str] = {}
        self._pragmas: dict[int, tuple[list[str], Pragmas]] = {}

    def unit(self) -> Unit:
        doubles = "double" in self._text and any(
            re.search(r"\bdouble\d*\b", libclang.pretty(each)) for each in self._declarations
        )
        unit = Unit(types=self._named_types(), uses_doubles=doubles)
        definitions = [
            each
            for each in self._declarations
            if each.kind.name == "FUNCTION_DECL" and each.is_definition()
        ]
        if self._has_assertions:
            unit = unit._replace(without_assertions=_without_assertions(definitions))
        try:
            prelude = self._survey(definitions)
        except RefusalError as refusal:
            return unit._replace(obstacle=str(refusal))
        kernels: dict[str, Kernel | str] = {}
        for definition in definitions:
            # A helper that no kernel calls may still misuse an assertion.
            is_kernel = _is_kernel(definition)
            asserts = self._has_assertions and definition.spelling not in unit.without_assertions
            if is_kernel or asserts:
                try:
                    kernels[definition.spelling] = Kernel(self._read(definition), prelude)
                except RefusalError as refusal:
                    kernels[definition.spelling] = str(refusal)
                if not is_kernel:
                    del kernels[definition.spelling]
        return unit._replace(kernels=kernels)

    def prototypes(self) -> dict[str, dict[str, Type]]:
        kernels = [each for each in self._declarations if _is_kernel(each)]
        for line, text in self.errors:
            if not any(
                each.is_definition() and each.extent.start.line < line <= each.extent.end.line
                for each in kernels
            ):
                raise RefusalError(self._error(line, text))
        return {
            each.spelling: {
                parameter.spelling or f"argument{place}": self._parameter_type(parameter)
                for place, parameter in enumerate(each.get_arguments(), 1)
            }
            for each in kernels
        }

    def _parameter_type(self, parameter: Any) -> Type:
        type = self.types.of(parameter.type)
        return type.plain if type.is_array else type._replace(space="")

    def _survey(self, definitions: Sequence[Any]) -> tuple[str, ...]:
        """Share out errors and pragmas among the functions. Returns the extension pragmas."""
        has_pragmas = "pragma" in self._text
        pragmas = Pragmas(self._text, libclang.skipped_lines(self._unit) if has_pragmas else ())
        if pragmas.obstacle:
            raise RefusalError(pragmas.obstacle)
        unplaced = dict(reversed(self.errors))
        in_force: list[str] = []
        for definition in definitions if unplaced or pragmas else ():
            first, last = definition.extent.start.line, definition.extent.end.line
            in_force = [*in_force, *pragmas.take(0, first)]
            self._pragmas[definition.data[0]] = in_force, pragmas.split_off(last)
            for line in sorted((each for each in unplaced if first <= each <= last), reverse=True):
                self._functions[definition.data[0]] = self._error(line, unplaced.pop(line))
        if unplaced:
            raise RefusalError(self._error(*min(unplaced.items())))
        for each in self._declarations:
            self._check_top_level(each)
        return tuple(dict.fromkeys(pragmas.extensions))

    def _check_top_level(self, declaration: Any) -> None:
        kind, type = declaration.kind.name, declaration.type
        if kind == "TYPEDEF_DECL" and 0 < type.get_align() < type.get_canonical().get_align():
            raise self.refusal(f"the reduced alignment of {declaration.spelling}", declaration)
        # Each rewritten program would have a copy of its own.
        if kind == "VAR_DECL" and not _is_fixed(self.types.of(type)):
            raise self.refusal(f"the program-scope variable {declaration.spelling}", declaration)

    def _named_types(self) -> Mapping[str, Type]:
        keywords = {"TYPEDEF_DECL": "", "STRUCT_DECL": "struct ", "UNION_DECL": "union "}
        named = {}
        for each in self._declarations:
            if each.kind.name in keywords:
                with contextlib.suppress(RefusalError, RecursionError):
                    named[keywords[each.kind.name] + each.spelling] = self.types.of(each.type)
        return named

    def function(self, definition: Any) -> Function:
        function = self._read(definition)
        for node in function.body.args:
            if node.op is ir.Op.DECLARE and node.value.type.space == "local":
                raise RefusalError(f"a call of {function.name}, which declares local memory")
        return replace(function, attributes=()) if _is_kernel(definition) else function

    def _read(self, definition: Any) -> Function:
        if (key := definition.data[0]) not in self._functions:
            self._functions[key] = f"the recursion of {definition.spelling}"
            try:
                self._functions[key] = self._convert(definition)
            except RefusalError as refusal:
                self._functions[key] = str(refusal)
            except (RecursionError, ctypes.ArgumentError):  # ctypes wraps the first.
                self._functions[key] = "nesting that is too deep"
        if isinstance(found := self._functions[key], str):
            raise RefusalError(found)
        return found

    def _convert(self, definition: Any) -> Function:
        tree, pretty = libclang.tree_of(definition), libclang.pretty(definition)
        head, _, rest = pretty.partition("{")
        outline = Outline(rest)
        head += "".join(map(libclang.pretty, self._prototypes.get(definition.spelling, ())))
        in_force, own = self._pragmas.get(definition.data[0], ([], Pragmas("", ())))
        parameters = tuple(self.declare(each) for each in tree.children if each.kind == "PARM_DECL")
        body = Statements(self, outline, own).block(tree.children[-1])
        outline.check_used()
        body = body.with_value(modelled(in_force) + body.value)
        attributes = tuple(dict.fromkeys(attributes_in(head, _KEPT, _DROPPED)))
        result = self.types.of(definition.result_type).plain
        return Function(definition.spelling, parameters, body, result, attributes)

    def declare(self, declaration: Tree, initial: Node | None = None) -> Variable:
        cursor = declaration.cursor
        type = self.types.of(cursor.type)
        if declaration.kind == "PARM_DECL":
            type = self._parameter_type(cursor)
        elif cursor.storage_class.name in ("STATIC", "EXTERN") and not _is_fixed(type):
            raise self.refusal("a static variable", cursor)
        attributes: tuple[str, ...] = ()
        if declaration.kind == "VAR_DECL":
            if any(each.kind.endswith("_ATTR") for each in declaration.children):
                attributes = (*attributes_in(libclang.pretty(cursor), ["aligned"], ["unused"]),)
            if (alignment := cursor.type.get_align()) > cursor.type.get_canonical().get_align():
                attributes += (f"aligned({alignment})",)
        variable = Variable(cursor.spelling or "unnamed", type, attributes, initial)
        self._variables[cursor.data[0]] = variable
        return variable

    def variable(self, declaration: Any) -> Variable:
        if (known := self._variables.get(declaration.data[0])) is not None:
            return known
        definition = declaration.get_definition()
        if definition is None or definition.kind.name != "VAR_DECL":
            raise self.refusal(f"the name {declaration.spelling}", declaration)
        return self._variables.get(definition.data[0]) or self._constant(definition)

    def _constant(self, definition: Any) -> Variable:
        pretty = libclang.pretty(definition)
        if table := _TABLE.fullmatch(pretty):  # Nodes for each of its numbers would take seconds.
            tree = libclang.tree_of(definition, recurse=False)
            return self.declare(tree, ir.literal(table[1], self.types.of(definition.type)))
        tree, outline = libclang.tree_of(definition), Outline(pretty)
        if (initialiser := initialiser_of(tree)) is None:
            raise self.refusal(f"the constant {definition.spelling}", definition)
        initial = Statements(self, outline, Pragmas("", ())).expression(initialiser)
        outline.check_used()
        return self.declare(tree, initial)

    def line_of(self, cursor: Any) -> int:
        return int(cursor.location.line) - self._lines_before - 1

    def refusal(self, what: str, cursor: Any) -> RefusalError:
        return RefusalError(f"{what} at {self._source.locate(self.line_of(cursor))}")

    def misuse(self, problem: str, cursor: Any) -> Exception:
        where = self._source.locate(self.line_of(cursor))
        return CompileError(f"{where}: {problem}.\n    {where.text.strip()}")

    def _error(self, line: int, text: str) -> str:
        return f"what Clang refuses at {self._source.locate(line - self._lines_before - 1)}: {text}"


def _without_assertions(definitions: Sequence[Any]) -> frozenset[str]:
    """Going by names alone, so that it holds for functions that have no IR too."""
    users: dict[str, list[str]] = {}
    for each in definitions:
        for name in set(re.findall(r"\w+", libclang.pretty(each))):
            users.setdefault(name, []).append(each.spelling)
    return frozenset(each.spelling for each in definitions) - reach(users, [preamble.ASSERTION])


def _is_kernel(declaration: Any) -> bool:
    is_function = declaration.kind.name == "FUNCTION_DECL"
    return is_function and bool(
        re.match(r"[^{]*?\b(?:__)?kernel\s", libclang.pretty(declaration, terse=True))
    )


def _is_fixed(type: Type) -> bool:
    return type.space == "constant" or type.name == "sampler_t"
