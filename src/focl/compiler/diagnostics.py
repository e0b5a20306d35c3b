"""Build logs in terms of the user's own files."""

import re

from focl.compiler.source import Source

_SEVERITY = r"(?:fatal |catastrophic )?error|warning|note|remark"
# Clang's form, PoCL's with the severity in front, and the EDG front end's of older AMD drivers.
_DIAGNOSTIC = re.compile(
    rf"(?:(?P<before>{_SEVERITY}): )?"
    r'(?P<file>.*?)(?::(?P<line>\d+):\d+(?: <Spelling=[^\n]*?:\d+:\d+>)?|", line (?P<edg>\d+)): '
    rf"(?:(?P<after>{_SEVERITY}): )?(?P<message>.*)"
)
_CARET = re.compile(r"[\s|~]*\^[\s~]*")
_LONGEST_QUOTE = 200


def explain(log: str, source: Source) -> str:
    """Rewrite a driver's log so that each message has the user's file, line and source text."""
    lines = log.replace("\0", "").strip().splitlines()
    # A driver quotes the text that it was given, above a caret. Ours takes the place of both.
    carets = {index for index, line in enumerate(lines) if _CARET.fullmatch(line)}
    return "\n".join(
        _relocated(line, source)
        for index, line in enumerate(lines)
        if line.strip() and not carets & {index, index + 1}
    )


def _relocated(line: str, source: Source) -> str:
    found = _DIAGNOSTIC.match(line)
    # Headers of the user's were inlined, so any other is the driver's own.
    if not found or found["file"].endswith((".h", "<unknown>")):
        return line
    where = source.locate(int(found["line"] or found["edg"]))
    severity = found["before"] or found["after"] or "error"
    quote = where.text.strip()[:_LONGEST_QUOTE]
    return f"{where}: {severity}: {found['message']}\n    {quote}".rstrip()
