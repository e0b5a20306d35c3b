"""`assert` and `assertf`, written out."""

import contextlib

from focl.errors import CompileError
from focl.source.analysis import Analysis
from focl.source.checks.formats import Format, conversions, string_value
from focl.source.checks.report import MAX_VALUES
from focl.source.rewrite import Rewrite
from focl.source.syntax import Node
from focl.source.text import Location, NotUnderstoodError
from focl.source.unit import arguments

_STRINGS = ("string_literal", "concatenated_string")


def validate(analysis: Analysis) -> None:
    """Raise `CompileError` for a misused assertion in any function."""
    with contextlib.suppress(NotUnderstoodError):  # Each kernel reports that for itself.
        unit = analysis.unit
        calls = (call for each in unit.functions.values() for f in each for call in f.calls)
        for call in calls:
            if call["function"].text in analysis.assertions and not call.broken:
                message_of(call, unit.locate(call))


def message_of(call: Node, where: Location) -> Format:
    given = arguments(call)
    if call["function"].text == "assert":
        if len(given) != 1:
            raise _misuse(where, "assert takes one condition. For a message, use assertf")
        return Format("assertion failed: %s", [given[0].one_line])
    if len(given) < 2 or given[1].kind not in _STRINGS:
        raise _misuse(where, "assertf takes a condition, a format in quotes, and its values")
    template, values = string_value(given[1].text), given[2:]
    letters = conversions(template)
    if None in letters:
        raise _misuse(where, "assertf formats scalars, as printf does. Write a percent sign as %%")
    if len(letters) != len(values):
        raise _misuse(where, f"the format needs {len(letters)} values, and has {len(values)}")
    if len(values) > MAX_VALUES:
        raise _misuse(where, f"assertf takes at most {MAX_VALUES} values")
    if [letter == "s" for letter in letters] != [value.kind in _STRINGS for value in values]:
        raise _misuse(where, "a string in quotes goes with %s, and %s with nothing else")
    return Format(template, [string_value(v.text) for v in values if v.kind in _STRINGS])


def write_out(rewrite: Rewrite, call: Node, message: Format, site: int, escape: str) -> None:
    """Replace an assertion. Every edit inside it must have been made."""
    condition, *rest = arguments(call)
    values = [
        f"(size_t)({rewrite.text(value)})" if letter == "p" else rewrite.text(value)
        for letter, value in zip(conversions(message.template), rest[1:], strict=False)
        if letter != "s"
    ]
    notes = " ".join(f"FOCL_NOTE({slot}, ({value}))" for slot, value in enumerate(values))
    failed = f"__builtin_expect(!({rewrite.text(condition)}), 0)"
    on_failure = f"if (focl_fail(focl, {site})) {{ {notes} }} {escape};"
    rewrite.replace(call, f"({{ if ({failed}) {{ {on_failure} }} }})")


def _misuse(where: Location, problem: str) -> CompileError:
    return CompileError(f"{where}: {problem}.\n    {where.text.strip()}")
