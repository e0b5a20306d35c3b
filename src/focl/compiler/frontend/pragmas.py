"""A program's pragmas, which Clang's trees do not show."""

import bisect
import re
from collections.abc import Sequence

from focl.compiler.interface import RefusalError
from focl.compiler.source import without_comments

_PRAGMA = re.compile(
    r"^[ \t]*(?:#|%:|\?\?=)[ \t]*pragma\b((?:\\\n|.)*)|\b_Pragma\b\s*(\(\s*\"[^\"\n]*)?",
    re.MULTILINE,
)
# Clang's trees do show unrolling hints. The others do not change what a program does.
_HANDLED = re.compile(
    r"(?:(?:no)?unroll|clang loop|once|message|(?:clang|GCC) diagnostic|(?:push|pop)_macro)\b.*"
    r"|OPENCL EXTENSION \w+ ?: ?disable|"
)
_EXTENSION = re.compile(r"OPENCL EXTENSION \w+ ?: ?enable")
_CONTRACTION = re.compile(
    r"(?:OPENCL|STDC) FP_CONTRACT (?:ON|OFF|DEFAULT)|clang fp contract ?\( ?o(?:n|ff) ?\)"
)


class Pragmas:
    def __init__(self, text: str, skipped: Sequence[range]) -> None:
        self.extensions: list[str] = []
        self.obstacle: str | None = None
        """A pragma that may be in force anywhere."""
        self._placed: list[tuple[int, str]] = []
        dead = {line for lines in skipped for line in lines}
        code, line, position = without_comments(text), 1, 0
        for found in _PRAGMA.finditer(code):
            line += code.count("\n", position, found.start())
            position = found.start()
            if line not in dead:
                self._note(line, found[1], found[2])

    def _note(self, line: int, directive: str | None, operator: str | None) -> None:
        spelled = directive if directive is not None else (operator or '"_Pragma').partition('"')[2]
        words = " ".join(spelled.replace("\\\n", "").split())
        if _EXTENSION.fullmatch(words):
            self.extensions.append(f"#pragma {words}")
        elif _HANDLED.fullmatch(words):
            pass
        elif directive is None:  # It may stand in a macro, and so take effect anywhere.
            self.obstacle = f"the pragma {words[:40]}"
        else:
            self._placed.append((line, words))

    def __bool__(self) -> bool:
        return bool(self._placed)

    def take(self, first: int, last: int) -> list[str]:
        """Remove and return those between two lines."""
        start, stop = (bisect.bisect(self._placed, (line, "")) for line in (first, last))
        taken = [words for _, words in self._placed[start:stop]]
        del self._placed[start:stop]
        return taken

    def split_off(self, last: int) -> "Pragmas":
        """Remove and return those before a line, with their places."""
        front, stop = Pragmas("", ()), bisect.bisect(self._placed, (last, ""))
        front._placed, self._placed = self._placed[:stop], self._placed[stop:]
        return front


def modelled(pragmas: Sequence[str]) -> tuple[str, ...]:
    for words in pragmas:
        if not _CONTRACTION.fullmatch(words):
            raise RefusalError(f"the pragma {words[:40]}")
    return tuple(f"#pragma {words}" for words in pragmas)
