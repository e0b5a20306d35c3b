"""Parsing with libclang, and the few of its calls that `clang.cindex` does not wrap."""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import clang
from clang import cindex

MAIN = "focl.cl"

_lib: Any = cindex.conf.lib
_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, cindex.Cursor, cindex.Cursor, ctypes.c_void_p)
_RECURSE = 2
# The limit of drivers' compilers. Clang's own lets its stack overflow.
_MOST_BRACKETS = 256
_UNARY_SIGNS = (None, "x++", "x--", "++x", "--x", "&", "*", "+", "-", "~", "!")
_FIRST_EXPRESSION = cindex.CursorKind.UNEXPOSED_EXPR.value


class _Ranges(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint), ("ranges", ctypes.POINTER(cindex.SourceRange)))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    function = _lib[name]  # A new object, so that cindex keeps its own declaration.
    function.restype, function.argtypes = result, parameters
    return function


_visit = _function("clang_visitChildren", ctypes.c_uint, cindex.Cursor, _Visitor, ctypes.c_void_p)
_unary = _function("clang_getCursorUnaryOperatorKind", ctypes.c_int, cindex.Cursor)
_initialiser = _function("clang_Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)
_evaluate = _function("clang_Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)
_as_integer = _function("clang_EvalResult_getAsLongLong", ctypes.c_longlong, ctypes.c_void_p)
_dispose_result = _function("clang_EvalResult_dispose", None, ctypes.c_void_p)
_skipped = _function(
    "clang_getSkippedRanges", ctypes.POINTER(_Ranges), cindex.TranslationUnit, cindex.File
)
_dispose_ranges = _function("clang_disposeSourceRangeList", None, ctypes.POINTER(_Ranges))


class Tree(NamedTuple):
    cursor: Any
    kind: str
    children: list["Tree"]

    @property
    def operands(self) -> list["Tree"]:
        """The children that are expressions or statements, and not types or attributes."""
        return [each for each in self.children if _is_code(each.cursor._kind_id)]


def parse(text: str, options: Sequence[str]) -> Any:
    arguments = ["-x", "cl", "-I", _headers(), "-ferror-limit=0", "-Wno-everything", *options]
    arguments += [f"-fbracket-depth={_MOST_BRACKETS}"]
    arguments += ["-Xclang", "-finclude-default-header", "-Xclang", "-fdeclare-opencl-builtins"]
    detailed = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD * ("pragma" in text)
    return cindex.Index.create().parse(MAIN, arguments, [(MAIN, text)], detailed)


@functools.cache
def _headers() -> str:
    return str(Path(clang.__file__).with_name("native") / "resource" / "include")


def declarations(unit: Any) -> Iterator[Any]:
    """Those at the top level of the main file."""
    for tree in tree_of(unit.cursor, recurse=False).children:
        if tree.kind.endswith("_DECL") and is_users(tree.cursor):
            yield tree.cursor


def is_users(cursor: Any) -> bool:
    file = cursor.location.file
    return file is not None and file.name == MAIN


def tree_of(cursor: Any, *, recurse: bool = True) -> Tree:
    """All below a cursor, in one visit: `get_children` takes five times as long."""
    root, unit = Tree(cursor, cursor.kind.name, []), cursor.translation_unit
    path = [(_identity(cursor), root.children)]

    def add(child: Any, parent: Any, _: object) -> int:
        above = _identity(parent)
        while len(path) > 1 and path[-1][0] != above:
            path.pop()
        child._tu = unit
        path[-1][1].append(tree := Tree(child, _kind_name(child._kind_id), []))
        path.append((_identity(child), tree.children))
        return _RECURSE if recurse else 1

    if _visit(cursor, _Visitor(add), None):  # ctypes has swallowed an exception, and ended it.
        raise RecursionError
    return root


def _identity(cursor: Any) -> tuple[int, int]:
    kind = cursor._kind_id
    return kind, cursor.data[_is_code(kind)]


def _is_code(kind: int) -> bool:
    return bool(_FIRST_EXPRESSION <= kind < cindex.CursorKind.TRANSLATION_UNIT.value)


@functools.cache
def _kind_name(kind: int) -> str:
    try:
        return str(cindex.CursorKind(kind).name)
    except ValueError:
        return f"KIND_{kind}"


def unary_sign(cursor: Any) -> str | None:
    return _UNARY_SIGNS[kind] if (kind := _unary(cursor)) < len(_UNARY_SIGNS) else None


def integer_value(cursor: Any) -> int | None:
    if not (result := _evaluate(cursor)):
        return None
    try:
        return int(_as_integer(result))
    finally:
        _dispose_result(result)


def token_at(cursor: Any) -> str:
    """A literal as it is spelled, also inside a macro."""
    place = cindex.SourceRange.from_locations(cursor.location, cursor.location)
    return str(next(cursor.translation_unit.get_tokens(extent=place)).spelling)


def starts_with(cursor: Any, child: Any) -> bool:
    return bool(cursor.extent.start == child.extent.start)


def pretty(declaration: Any, *, terse: bool = False) -> str:
    """A declaration with its macros expanded. A `terse` one has no body."""
    policy = cindex.PrintingPolicy.create(declaration)
    policy.set_property(cindex.PrintingPolicyProperty.TerseOutput, terse)
    return str(declaration.pretty_printed(policy))


def skipped_lines(unit: Any) -> list[range]:
    """The lines that conditions leave out."""
    found = _skipped(unit, unit.get_file(MAIN))
    try:
        ranges = found.contents.ranges[: found.contents.count] if found.contents.count else []
        return [range(each.start.line, each.end.line + 1) for each in ranges]
    finally:
        _dispose_ranges(found)


def is_initialised(variable: Any) -> bool:
    return not _initialiser(variable).is_null()
