"""Reading a program and its headers into one text.

The driver never opens a file, so any path works and an edited header changes the text that keys
every cache. Conditions are left to the compiler: an include that fails inside one becomes an
`#error`, which does no harm in a dead branch.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from focl.compiler.defines import define_line
from focl.compiler.source import LITERAL, Location, Source, with_plain_spaces, without_comments
from focl.errors import CompileError
from focl.files import StrPath
from focl.units import MiB, format_bytes

MAX_CHARACTERS = 8 * MiB
MAX_LINES = 250_000
MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 4096
MAX_BRACKETS = 1024
"""Deeper nesting can overflow the stack of a driver's compiler."""

_DIRECTIVE = re.compile(r"^[ \t\f]*#[ \t]*(\w+)((?:\\\n|.)*)", re.MULTILINE)
_HEADER = re.compile(r'"([^"]+)"|<([^>]+)>')
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
# In Shift-JIS, Big5 and GBK, the second byte of a character may be a backslash.
_MAY_CONTINUE = re.compile(r"[^\0-\x7f]\\[ \t]*$", re.MULTILINE)
_GUARD = re.compile(
    r"\s*#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]+)(\w+)[ \t)]*\n\s*#\s*define\s+\1\b"
)

Expand = Callable[[str, str], str | None]
"""From the text so far and the argument of a computed include, what that expands to."""


def load(
    source: StrPath,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[StrPath] = (),
    preludes: Sequence[str] = (),
    expand: Expand = lambda text, argument: None,
) -> Source:
    """Load text (a `str`) or a file (a path), with its defines first and its includes in place."""
    if isinstance(source, str):
        main = _File.of("<source>", None, source)
    elif isinstance(source, os.PathLike):
        main = _File.read(Path(source))
    else:
        raise CompileError(f"A program is a str of source or a Path, not {type(source).__name__}.")
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    loader = _Loader([Path(folder) for folder in include_dirs], expand)
    lines = [define_line(name, value) for name, value in (defines or {}).items()]
    lines += [f'#include "{header}"' for header in preludes]
    if lines:
        loader.add(_File.of("<defines>", None, "\n".join(lines)))
    loader.add(main)
    return loader.source(main.name)


class _Directive(NamedTuple):
    name: str
    argument: str
    lines: range


class _File(NamedTuple):
    name: str
    path: Path | None
    lines: list[str]
    directives: list[_Directive]
    guard: str | None

    @classmethod
    def read(cls, path: Path) -> "_File":
        name = "".join(letter if letter.isprintable() else "?" for letter in str(path))
        try:
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise CompileError(f"Cannot read {name}: {reason}.") from error
        # Stray bytes are harmless in a comment, unless they could end it with a backslash.
        is_doubtful = _NOT_UTF_8.search(text) and (
            _MAY_CONTINUE.search(text) or _NOT_UTF_8.search(without_comments(text))
        )
        if is_doubtful:
            raise CompileError(f"{name} is not UTF-8 text. Save it as UTF-8.")
        return cls.of(name, path, text)

    @classmethod
    def of(cls, name: str, path: Path | None, text: str) -> "_File":
        if "\0" in text:
            raise CompileError(f"{name} is not UTF-8 text. Save it as UTF-8.")
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        _check_size(name, len(text), text.count("\n"))
        text = with_plain_spaces(text.encode(errors="replace").decode())
        # Compilers take a backslash for a continuation even when spaces follow it.
        text = re.sub(r"\\[ \t]+\n", "\\\\\n", text)
        lines = text.removesuffix("\n").split("\n")
        if lines[-1].endswith("\\"):
            lines.append("")
        code = without_comments(text)
        _check_nesting(name, code)
        directives = list(_directives(code))
        return cls(name, path, lines, directives, _guard(code, directives))

    def locate(self, index: int) -> Location:
        return Location(self.name, index + 1, self.lines[index])


def _directives(code: str) -> Iterator[_Directive]:
    line = position = 0
    for match in _DIRECTIVE.finditer(code):
        line += code.count("\n", position, match.start())
        position = match.start()
        lines = range(line, line + match[0].count("\n") + 1)
        yield _Directive(match[1], match[2].replace("\\\n", "").strip(), lines)


def _guard(code: str, directives: Sequence[_Directive]) -> str | None:
    """The macro of an include guard that wraps the whole file."""
    opening = _GUARD.match(code := code.replace("\\\n", ""))
    if not opening or not code.rstrip().endswith("endif"):
        return None
    depth = 0
    for directive in directives[:-1]:
        depth += directive.name.startswith("if") - (directive.name == "endif")
        if depth == 0 or (depth == 1 and directive.name.startswith("el")):
            return None
    return opening[1]


def _check_size(name: str, characters: int, lines: int) -> None:
    if characters > MAX_CHARACTERS or lines > MAX_LINES:
        raise CompileError(
            f"{name} is too large: with its includes a program may have "
            f"{format_bytes(MAX_CHARACTERS)} and {MAX_LINES:,} lines. Pass tables as arrays."
        )


def _check_nesting(name: str, code: str) -> None:
    if sum(map(code.count, "([{")) > MAX_BRACKETS:
        brackets = re.findall(r"[][(){}]", re.sub(LITERAL, "", code))
        depths = itertools.accumulate(1 if each in "([{" else -1 for each in brackets)
        if max(depths, default=0) > MAX_BRACKETS:
            raise CompileError(
                f"{name} has brackets whose nesting is more than {MAX_BRACKETS} deep. Split the "
                "expression into statements."
            )


class _Loader:
    def __init__(self, include_dirs: Sequence[Path], expand: Expand) -> None:
        self.lines: list[str] = []
        self.origins: list[Location] = []
        self._expand = expand
        self._numbering: list[int] = []
        """The places of the `#line` directives."""
        self._include_dirs = include_dirs
        self._characters = self._includes = 0
        self._files: dict[Path, _File] = {}
        self._open: list[_File] = []
        self._macros: set[str] = set()
        self._numbers = itertools.count()
        self._once: dict[Path | None, str] = {}
        # The conditional branches that are open now, and those in which each guard was passed.
        self._branches: list[int] = []
        self._passed: dict[str, list[int]] = {}

    def source(self, name: str) -> Source:
        """`#line` spoils a driver's messages, so it stays only where the program can tell."""
        is_visible = any("__LINE__" in line or "__FILE__" in line for line in self.lines)
        dropped = set(() if is_visible else self._numbering)
        kept = [place for place in range(len(self.lines)) if place not in dropped]
        text = "".join([f"{self.lines[place]}\n" for place in kept])
        return Source(name, text, tuple([self.origins[place] for place in kept]))

    def add(self, file: _File) -> None:
        once = self._once_guard(file)
        guard = once or file.guard
        if guard and self._surely_defined(guard):
            return
        # The first pass through a guard is certain, so it does not count as a branch.
        certain = file.guard is not None and file.guard not in self._macros
        if guard:
            self._passed[guard] = self._branches.copy()
        if once:
            self._emit(f"#ifndef {once}", file.locate(0))
            self._emit(f"#define {once}", file.locate(0))
        self._open.append(file)
        self._add_lines(file, file.directives[1:-1] if certain else file.directives)
        self._open.pop()
        if once:
            self._emit("#endif", file.locate(len(file.lines) - 1))

    def _once_guard(self, file: _File) -> str | None:
        if not any(directive[:2] == ("pragma", "once") for directive in file.directives):
            return None
        return self._once.setdefault(file.path, f"FOCL_ONCE_{len(self._once)}")

    def _surely_defined(self, guard: str) -> bool:
        branches = self._passed.get(guard)
        return branches is not None and branches == self._branches[: len(branches)]

    def _add_lines(self, file: _File, directives: Sequence[_Directive]) -> None:
        copied = 0
        shift = 1  # From the index of a line to its number.
        has_moved = False
        self._number(1, file.locate(0))
        for directive in directives:
            self._follow(directive)
            name, start, stop = directive.name, directive.lines.start, directive.lines.stop
            is_dropped = name in ("include", "line") or directive[:2] == ("pragma", "once")
            # A dead branch skips the `#line` after a header in it, but counts that header's lines.
            if is_dropped or (has_moved and name.startswith(("el", "endif"))):
                self._copy(file, range(copied, start if is_dropped else stop))
                copied, has_moved = stop, True
                if is_dropped:
                    self._close_comment(file, directive)
                if name == "include":
                    self._include(directive.argument, file, file.locate(start))
                if name != "line":
                    self._number(stop + shift, file.locate(start))
                    continue
                self._number(directive.argument, file.locate(start))
                if (number := directive.argument.partition(" ")[0]).isdecimal():
                    shift = int(number[:10]) - stop
        self._copy(file, range(copied, len(file.lines)))

    def _number(self, argument: int | str, origin: Location) -> None:
        self._numbering.append(len(self.lines))
        self._emit(f"#line {argument}", origin)

    def _close_comment(self, file: _File, dropped: _Directive) -> None:
        """Keep the end of a comment that began above a dropped directive."""
        before = file.lines[dropped.lines.start].partition("#")[0]
        if "*/" in before:
            self._emit(before, file.locate(dropped.lines.start))

    def _follow(self, directive: _Directive) -> None:
        if directive.name in ("elif", "else", "endif"):
            del self._branches[-1:]
        if directive.name in ("if", "ifdef", "ifndef", "elif", "else"):
            self._branches.append(next(self._numbers))
        elif directive.name == "define" and directive.argument:
            self._macros.add(directive.argument.split()[0])
        elif directive.name == "undef":
            self._passed.pop(directive.argument, None)

    def _include(self, argument: str, parent: _File, where: Location) -> None:
        self._includes += 1
        if self._includes > MAX_INCLUDES or len(self._open) > MAX_INCLUDE_DEPTH:
            raise CompileError(
                f"{where}: too many includes. A program may have {MAX_INCLUDES}, nested "
                f"{MAX_INCLUDE_DEPTH} deep. Give each header an include guard."
            )
        try:
            header = self._find(argument, parent)
        except LookupError as problem:
            if not self._branches:
                raise CompileError(f"{where}: {problem}\n    {where.text.strip()}") from None
            self._emit('#error "{}"'.format(re.sub(r'["\\]', "'", str(problem))), where)
        else:
            self.add(header)

    def _find(self, argument: str, parent: _File) -> _File:
        if not (named := _HEADER.match(argument)):
            expanded = self._expand("\n".join([*self.lines, ""]), argument)
            if not (named := _HEADER.fullmatch((expanded or "").strip())):
                raise LookupError('an include needs a "file", or macros that expand to one.')
        name = named[1] or named[2]
        beside = [parent.path.parent if parent.path else Path()]
        folders = [*beside, *self._include_dirs] if named[1] else [*self._include_dirs, *beside]
        folders = list(dict.fromkeys([*folders, Path()]))  # PyOpenCL looks in the working folder.
        candidates = (folder / name.replace("\\", "/") for folder in folders)
        path = next(filter(os.path.isfile, candidates), None)
        if path is None:
            searched = ", ".join(repr(str(folder)) for folder in folders)
            raise LookupError(f"cannot find {name} in {searched}. Add its folder to include_dirs.")
        if path.resolve() not in self._files:
            self._files[path.resolve()] = _File.read(path)
        header = self._files[path.resolve()]
        # A second visit can be sound: a guard further along may end the cycle.
        if sum(file is header for file in self._open) > 1 + bool(header.guard):
            cycle = " -> ".join(file.name for file in self._open[self._open.index(header) :])
            raise LookupError(f"include cycle: {cycle}. Add include guards or #pragma once.")
        return header

    def _copy(self, file: _File, indices: range) -> None:
        lines = file.lines[indices.start : indices.stop]
        numbered = enumerate(lines, indices.start + 1)
        self._extend(lines, [Location(file.name, number, line) for number, line in numbered])

    def _emit(self, line: str, origin: Location) -> None:
        self._extend([line], [origin])

    def _extend(self, lines: list[str], origins: list[Location]) -> None:
        if lines:
            self.lines += lines
            self.origins += origins
            self._characters += sum(map(len, lines)) + len(lines)
            _check_size(origins[0].file, self._characters, len(self.lines))
