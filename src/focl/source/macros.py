"""Macro expansion, as the C standard defines it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from focl.source.text import LITERAL, NotUnderstoodError

# In characters written and tokens read. It bounds the time and the memory of the analysis.
MAX_EXPANSION = 2_000_000

_TOKEN = re.compile(rf"{LITERAL}|\.?\d(?:[eEpP][+-]|[\w.])*|[\w$]+|##|\n|[^\S\n]+|.")
_DEFINITION = re.compile(r"(\w+)(?:\(([\w\s,.]*)\))?(.*)")
_UNSUPPORTED = ("__VA_OPT__", "__COUNTER__")
# Keeps an expansion from fusing with its neighbours. Unlike a space, `#` does not see it.
_GAP = "\r"


class _Painted(str):
    """A macro's name met inside its own expansion, which is never expanded again."""


class _End(NamedTuple):
    """Marks where the expansion of a macro ends, among the tokens still to be read."""

    name: str


class _Macro(NamedTuple):
    parameters: list[str] | None
    variadic: bool
    body: list[str]


class Macros:
    """The macros in force, and the line that they are being used on."""

    def __init__(self) -> None:
        self.line = 1
        self._macros: dict[str, _Macro] = {}
        self._active: set[str] = set()
        self._budget = MAX_EXPANSION

    def __contains__(self, name: str) -> bool:
        return name in self._macros

    def define(self, definition: str) -> None:
        parts = _DEFINITION.fullmatch(definition)
        if not parts or any(word in definition for word in _UNSUPPORTED):
            raise NotUnderstoodError(f"#define {definition[:40]}")
        name, listed, body = parts.groups()
        parameters = None
        if listed is not None:
            names = (name.strip() for name in listed.split(",") if name.strip())
            parameters = [name.strip(". ") or "__VA_ARGS__" for name in names]
        self._macros[name] = _Macro(parameters, "..." in (listed or ""), _body_tokens(body))

    def undefine(self, name: str) -> None:
        self._macros.pop(name, None)

    def expand(self, text: str) -> str:
        """Expand every macro. An expansion stays on the line where its name stood."""
        if "__LINE__" not in text and self._macros.keys().isdisjoint(re.findall(r"\w+", text)):
            return text
        return "".join(self._expand(_TOKEN.findall(text))).replace(_GAP, " ")

    def _expand(self, tokens: Sequence[str]) -> list[str]:
        pending: list[str | _End] = list(reversed(tokens))
        output: list[str] = []
        while (token := self._next(pending)) is not None:
            macro = self._macros.get(token)
            if macro is None or isinstance(token, _Painted):
                self.line += token == "\n"
                output.append(str(self.line) if token == "__LINE__" else token)
            elif macro.parameters is None or _call_follows(pending):
                self._replace(token, macro, pending)
            else:
                output.append(token)
        return output

    def _next(self, pending: list[str | _End]) -> str | None:
        while pending:
            token = pending.pop()
            if not isinstance(token, _End):
                return _Painted(token) if token in self._active else token
            self._active.discard(token.name)
        return None

    def _replace(self, name: str, macro: _Macro, pending: list[str | _End]) -> None:
        arguments = {} if macro.parameters is None else self._arguments(name, macro, pending)
        replacement = self._substitute(macro, arguments)
        self._spend(len(name))
        pending += [_End(name), _GAP, *reversed(replacement), _GAP]
        self._active.add(name)

    def _arguments(
        self, name: str, macro: _Macro, pending: list[str | _End]
    ) -> dict[str, list[str]]:
        parameters = macro.parameters or []
        arguments: list[list[str]] = [[]]
        depth = newlines = 0
        while (token := self._next(pending)) != ")" or depth > 1:
            if token is None:
                raise NotUnderstoodError(f"a use of the macro {name} that does not end")
            newlines += token == "\n"
            collects_the_rest = macro.variadic and len(arguments) == len(parameters)
            if token == "," and depth == 1 and not collects_the_rest:
                arguments.append([])
            elif depth:
                arguments[-1].append(" " if token == "\n" else token)
            depth += (token == "(") - (token == ")")
        pending += "\n" * newlines
        self._spend(sum(map(len, arguments)))
        if macro.variadic and len(arguments) < len(parameters):
            arguments.append([])
        if len(arguments) != max(len(parameters), 1):
            raise NotUnderstoodError(f"a use of the macro {name} with the wrong arguments")
        return dict(zip(parameters, map(_trimmed, arguments), strict=False))

    def _substitute(self, macro: _Macro, arguments: dict[str, list[str]]) -> list[str]:
        output: list[str] = []
        neighbours = zip(["", *macro.body], macro.body, [*macro.body[1:], ""], strict=False)
        for before, token, after in neighbours:
            if token == "##" or (token == "#" and after in arguments):
                continue
            if token not in arguments:
                tokens = [token]
            elif before == "#":
                tokens = [_quoted(arguments[token])]
            elif "##" in (before, after):
                tokens = arguments[token] or [""]
            else:
                tokens = [_GAP, *self._expand(arguments[token]), _GAP]
            self._spend(sum(map(len, tokens)))
            if before == "##" and output:
                tokens = _pasted(output.pop(), tokens)
            output += tokens
        return [token for token in output if token]

    def _spend(self, amount: int) -> None:
        self._budget -= amount + 1
        if self._budget < 0:
            raise NotUnderstoodError(f"macros that expand past {MAX_EXPANSION:,} characters")


def _body_tokens(body: str) -> list[str]:
    """The tokens of a macro's body, with no space between `#` or `##` and their operands."""
    tokens = _TOKEN.findall(body.strip())
    neighbours = zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)
    return [
        token
        for before, token, after in neighbours
        if not (token.isspace() and (before in ("#", "##") or after == "##"))
    ]


def _pasted(left: str, right: list[str]) -> list[str]:
    if left == ",":  # GNU's `, ## __VA_ARGS__` drops the comma when nothing follows it.
        return [left, *right] if right[0] else []
    return [left + right[0], *right[1:]]


def _call_follows(pending: Sequence[str | _End]) -> bool:
    for token in reversed(pending):
        if not isinstance(token, _End) and not token.isspace():
            return token == "("
    return False


def _trimmed(tokens: list[str]) -> list[str]:
    solid = [index for index, token in enumerate(tokens) if not token.isspace()]
    return tokens[solid[0] : solid[-1] + 1] if solid else []


def _quoted(tokens: Sequence[str]) -> str:
    text = "".join(" " if token.isspace() else token for token in tokens if token != _GAP)
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))
