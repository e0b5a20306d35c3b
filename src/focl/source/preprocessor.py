"""The text as the compiler sees it, line for line, for analysis and rewriting.

tree-sitter does not see into macros, so they are expanded first. The kernel that runs as written
never passes through here.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from focl.source import language
from focl.source.conditions import evaluate
from focl.source.macros import Macros
from focl.source.text import LITERAL, NotUnderstoodError, Source, without_comments

Ask = Callable[[Sequence[str]], Sequence[bool]]
"""Has the real compiler evaluate `#if` conditions about its own macros."""

MAX_ROUNDS_OF_QUESTIONS = 8

_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_NAME = re.compile(rf"{LITERAL}|\b([A-Za-z_]\w*)")
_OPENERS = ("if", "ifdef", "ifndef")
_CONDITIONALS = (*_OPENERS, "elif", "else", "endif")


class Expansion(NamedTuple):
    source: Source
    macros: Macros


def preprocess(source: Source, ask: Ask) -> Expansion:
    """Resolve conditions and expand macros. Pragmas stay, and every line keeps its number."""
    if re.search(r"\?\?[=/'()!<>-]", code := without_comments(source.text)):
        raise NotUnderstoodError("a trigraph")
    lines = [_Line.of(text) for text in _logical_lines(code)]
    answers: dict[str, bool] = {}
    # Asking costs a build, so each pass guesses "no" and saves its questions for one batch.
    for _ in range(MAX_ROUNDS_OF_QUESTIONS):
        attempt = _Pass(lines, answers)
        try:
            text = attempt.run()
            if not attempt.questions:
                return Expansion(source._replace(text=text), attempt.macros)
        except NotUnderstoodError:
            if not attempt.questions:
                raise
        answers.update(zip(attempt.questions, ask(attempt.questions), strict=True))
    raise NotUnderstoodError("conditions on the driver that are nested too deeply")


def _logical_lines(code: str) -> Iterator[str]:
    """Join continued lines, and make up their number with empty ones."""
    pieces: list[str] = []
    for line in code.removesuffix("\n").split("\n"):
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield "".join(pieces)
            yield from [""] * (len(pieces) - 1)
            pieces.clear()


class _Line(NamedTuple):
    text: str
    directive: str | None
    argument: str

    @classmethod
    def of(cls, text: str) -> "_Line":
        parts = _DIRECTIVE.match(text)
        return cls(text, parts[1], parts[2].strip()) if parts else cls(text, None, "")


class _Pass:
    def __init__(self, lines: Sequence[_Line], answers: dict[str, bool]) -> None:
        self.macros = Macros()
        self.questions: list[str] = []
        self._lines = lines
        self._answers = answers
        self._undefined: set[str] = set()
        # For each open conditional: whether its branch is live, and whether one has been.
        self._branches: list[tuple[bool, bool]] = []

    def run(self) -> str:
        output: list[str] = []
        index = 0
        while index < len(self._lines):
            self.macros.line = index + 1
            text, index = self._step(index)
            output.append(f"{text}\n")
        if self._branches:
            raise NotUnderstoodError("an #if that does not end")
        return "".join(output)

    @property
    def _live(self) -> bool:
        return not self._branches or self._branches[-1][0]

    def _step(self, start: int) -> tuple[str, int]:
        """The output for one directive or one run of code, and the index of the next line."""
        line = self._lines[start]
        if line.directive is None:
            following = range(start, len(self._lines))
            end = next((i for i in following if self._lines[i].directive is not None), None)
            code = "\n".join(line.text for line in self._lines[start:end])
            text = self.macros.expand(code) if self._live else "\n" * code.count("\n")
            return text, end or len(self._lines)
        if self._live and line.directive in _OPENERS and (end := self._end_of_pragmas(start)):
            return "\n".join(line.text for line in self._lines[start:end]), end
        if line.directive in _CONDITIONALS:
            self._branch(line)
            return "", start + 1
        return self._obey(line) if self._live else "", start + 1

    def _end_of_pragmas(self, start: int) -> int | None:
        """The end of a conditional that only enables extensions, and so can stay undecided."""
        for index in range(start, len(self._lines)):
            text, directive, argument = self._lines[index]
            if directive == "endif":
                return index + 1
            if index == start or directive in ("elif", "else"):
                if any(name in self.macros for name in re.findall(r"\w+", argument)):
                    return None
            elif text.strip() and directive != "error" and not argument.startswith("OPENCL EXT"):
                return None
        return None

    def _branch(self, line: _Line) -> None:
        if line.directive in _OPENERS:
            self._branches.append((False, not self._live))
        if not self._branches:
            raise NotUnderstoodError(f"an #{line.directive} with no #if")
        _, taken = self._branches.pop()
        if line.directive != "endif":
            live = not taken and self._holds(line)
            self._branches.append((live, taken or live))

    def _holds(self, line: _Line) -> bool:
        if line.directive == "else":
            return True
        prefix = {"ifdef": "defined ", "ifndef": "!defined "}
        condition = self._simplified(prefix.get(line.directive or "", "") + line.argument)
        known = evaluate(condition)
        if known is None and condition not in self._answers and condition not in self.questions:
            self.questions.append(condition)
        return self._answers.get(condition, False) if known is None else known

    def _simplified(self, condition: str) -> str:
        """A condition with nothing left in it but numbers and the driver's own names."""

        def defined(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            if name in self.macros or name == "__OPENCL_VERSION__":
                return "1"
            return f"defined({name})" if self._is_the_drivers(name) else "0"

        def zero_if_undefined(match: re.Match[str]) -> str:
            return "0" if match[1] and not self._is_the_drivers(match[1]) else match[0]

        resolved = _DEFINED.sub(defined, condition)
        expanded = self.macros.expand(resolved)
        if expanded.count("defined") != resolved.count("defined"):
            raise NotUnderstoodError("a macro that expands to `defined`")
        return _NAME.sub(zero_if_undefined, expanded).strip()

    def _is_the_drivers(self, name: str) -> bool:
        return language.may_be_predefined(name) and name not in self._undefined

    def _obey(self, line: _Line) -> str:
        match line.directive:
            case "define":
                self.macros.define(line.argument)
            case "undef":
                self.macros.undefine(line.argument)
                self._undefined.add(line.argument)
                return line.text  # It may be aimed at one of the driver's macros.
            case "pragma" if line.argument.startswith(("OPENCL", "STDC")):
                return line.text
            case "pragma" if "_macro" not in line.argument:
                return f"#pragma {self.macros.expand(line.argument)}"
            case "" | "warning":
                pass
            case _:
                raise NotUnderstoodError(line.text.strip()[:80])
        return ""
