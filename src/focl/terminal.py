"""Text that is safe to show on any terminal."""

import re
import sys
from contextlib import suppress

_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PLAINER = {"µ": "u", "×": "x"}


def printable(text: str) -> str:
    """Spell out the characters that would move a cursor or colour a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(text: str) -> str:
    """As `printable`, for text that has lines and tabs."""
    return _CONTROLS.sub(lambda found: printable(found[0]), text)


def tell(text: str) -> None:
    """Write to the real standard error, which the program may have replaced or closed."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()  # Where both streams share a log, the program's output comes first.
    with suppress(OSError), open(2, "w", errors="replace", closefd=False) as terminal:
        terminal.write(f"{text}\n")


def encodable(text: str) -> str:
    """Text that standard output can take in this locale."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, plainer in _PLAINER.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, plainer)
    return text.encode(encoding, "backslashreplace").decode(encoding)
