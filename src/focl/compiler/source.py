"""Program text that remembers where each of its lines came from."""

import re
from typing import NamedTuple

GENERATED = "<focl>"

# Patterns for the parts of C in which nothing is what it looks like.
_COMMENT = r"//(?:\\\n|[^\n])*|/\*[\s\S]*?(?:\*/|\Z)"
LITERAL = r""""(?:\\[\s\S]|[^"\\\n])*+"?|'(?:\\[\s\S]|[^'\\\n])*+'?"""
_COMMENT_OR_LITERAL = re.compile(f"({_COMMENT})|{LITERAL}")


class Location(NamedTuple):
    """A line of one of the user's files."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Source(NamedTuple):
    """Text for the driver, with the origin of each line. Every line ends in a newline."""

    name: str
    text: str
    origins: tuple[Location, ...]

    def locate(self, line: int) -> Location:
        """Where a line of `text`, counted from 1, came from."""
        if 1 <= line <= len(self.origins):
            return self.origins[line - 1]
        return Location(GENERATED, line, "")

    def prefixed(self, text: str) -> "Source":
        """This source after generated lines, which `__LINE__` does not count."""
        if not text:
            return self
        text += "#line 1\n" * ("__LINE__" in self.text)
        head = generated(text)
        return Source(self.name, head.text + self.text, head.origins + self.origins)

    def unnumbered(self) -> "Source":
        """With blank lines in place of the `#line` directives."""
        return self._replace(text=re.sub(r"(?m)^#line .*", "", self.text))


def generated(text: str) -> Source:
    """Text that focl wrote, as a source."""
    lines = text.removesuffix("\n").split("\n") if text else []
    origins = tuple(Location(GENERATED, number, line) for number, line in enumerate(lines, 1))
    return Source(GENERATED, "".join(f"{line}\n" for line in lines), origins)


def with_plain_spaces(text: str) -> str:
    """Code pasted from a page has no-break spaces, which compilers refuse outside literals."""
    if "\xa0" not in text:
        return text
    pattern = f"{_COMMENT_OR_LITERAL.pattern}|\xa0"
    return re.sub(pattern, lambda match: " " if match[0] == "\xa0" else match[0], text)


def without_comments(text: str) -> str:
    """Drop comments. Lines keep their numbers: a comment's line breaks become continuations."""

    def blank(match: re.Match[str]) -> str:
        return " " + "\\\n" * match[0].count("\n") if match[1] else match[0]

    return _COMMENT_OR_LITERAL.sub(blank, text)
