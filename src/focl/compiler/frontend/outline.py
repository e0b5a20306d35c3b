"""What only the pretty-printed form of a declaration shows.

Clang's trees have no names for swizzles, no text for unrolling hints, and no sign of which clauses
a `for` lacks, and source ranges are no help inside macros. The printed form has all three, in the
order in which a walk of the tree meets them.
"""

import re
from collections import deque

from focl.compiler.interface import RefusalError
from focl.compiler.source import LITERAL

_LANES = re.compile(r"[xyzw]+|[rgba]+|[sS][\da-fA-F]+|lo|hi|even|odd")
_MEMBER = re.compile(r"(?<![\w.])\d[\w.]*|(?:\.|->)([A-Za-z_]\w*)")
_FOR = re.compile(r"\bfor \(")
_HINTS = re.compile(
    r"(?:(?:#pragma .*|__attribute__\(\(opencl_unroll_hint.*?\)\))\s*)+(?=for|while|do)"
)
_UNROLL = re.compile(
    r"#pragma (?:clang loop )?((?:no)?unroll)(?:_count)? ?(.*)|.*unroll_hint(.*)\)\)"
)
_BUILTIN = re.compile(r"\b__builtin_\w+|\b_Generic\b")
_KNOWN = re.compile("__builtin_(?:astype|expect|assume|nanf|inff?|huge_valf?)")


class Outline:
    def __init__(self, pretty: str) -> None:
        self.text = text = re.sub(LITERAL, '""', pretty)
        for name in _BUILTIN.findall(text):
            if not _KNOWN.fullmatch(name):
                raise RefusalError(name)
        if "..." in text:
            raise RefusalError("a range of indices or cases")
        self._lanes = deque(name for name in _MEMBER.findall(text) if _LANES.fullmatch(name))
        self._loops = deque(found.end() for found in _FOR.finditer(text))
        self._hints = deque(_HINTS.findall(text))

    def swizzle(self, lanes: int) -> str:
        name = self._lanes.popleft() if self._lanes else ""
        if name not in ("lo", "hi", "even", "odd") and len(name.lstrip("sS")) != lanes:
            raise _lost()
        return name

    def member(self, name: str) -> None:
        if _LANES.fullmatch(name) and not (self._lanes and self._lanes.popleft() == name):
            raise _lost()

    def clauses(self) -> list[bool]:
        """Whether the next `for` has each of its three."""
        clauses, depth, position = [False], 0, self._loops.popleft()
        while (letter := self.text[position]) != ")" or depth:
            depth += (letter in "({") - (letter in ")}")
            if letter == ";" and not depth:
                clauses.append(False)
            else:
                clauses[-1] |= not letter.isspace()
            position += 1
        return clauses

    def hint(self) -> str:
        """The next loop's, as a pragma."""
        spelled = self._hints.popleft().strip() if self._hints else "of a statement"
        if not (found := _UNROLL.fullmatch(spelled)):
            raise RefusalError(f"the hint {spelled[:40]}")
        count = (found[2] or found[3] or "").strip()
        if found[1] == "nounroll" or "disable" in count:
            count = "1"
        count = re.sub(r"^\((\d+)\)$", r"\1", count)
        is_number = count != "0" and re.fullmatch(r"[-+*/\d\s()UL]+", count)
        return f"#pragma unroll {count}" if is_number else "#pragma unroll"

    def check_used(self) -> None:
        if self._lanes or self._hints:
            raise _lost()


def _lost() -> RefusalError:
    return RefusalError("a swizzle that Clang does not show")
