"""Edits to one kernel and the functions that it calls.

Variants, shifted views, assertions and bounds checks are all made this way. The result holds no
other function, so it builds quickly, and its lines still locate to the user's files.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from focl.source.analysis import Analysis
from focl.source.declarations import POINTER, Variable
from focl.source.syntax import Node
from focl.source.text import NotUnderstoodError, Source
from focl.source.unit import Function, parameter_list

# Directives whose effect outlasts the text around them.
_LASTING = re.compile(r"^[ \t]*#\s*(?:undef|pragma\s+OPENCL\s+EXTENSION).*", re.MULTILINE)
# Pragmas about floating point have to stay at the very start of their block.
_LEADING_PRAGMAS = re.compile(r"(?:\s*#\s*pragma\s+(?:OPENCL|STDC|clang fp).*)+")
# At one position, what closes there comes before what opens there, and both before a replacement.
_CLOSES, _OPENS, _REPLACES = range(3)


class _Edit(NamedTuple):
    start: int
    order: tuple[int, int, int]
    end: int
    text: str
    owner: range  # The text that the edit belongs to. Replacing all of that discards the edit.


class Rewrite:
    """Raises `NotUnderstoodError` where the program, or an edit, is beyond the analysis."""

    def __init__(self, analysis: Analysis, kernel_name: str) -> None:
        self.unit = analysis.unit
        self.kernel = self.unit.kernel(kernel_name)
        self.functions = self.unit.reachable(self.kernel)
        self._analysis = analysis
        self._edits: list[_Edit] = []
        self._extended: set[Node] = set()
        for name in self.unit.functions.keys() - {function.name for function in self.functions}:
            for declared in self._declarations(name):
                self.replace(declared.declaration, "")
        for function in self.functions[1:]:
            if function.is_kernel:
                self.as_function(function, function.name)

    def calls(self, *names: str) -> Iterator[tuple[Node, Function]]:
        """The calls of these names, each with the function that makes it."""
        for function in self.functions:
            yield from ((c, function) for c in function.calls if c["function"].text in names)

    def replace(self, node: Node, text: str) -> None:
        """Put text in the place of a node and of any edits inside it."""
        self._replace(node.start, node.end, text)

    def replace_start(self, node: Node, word: str, text: str) -> None:
        """Put text in the place of the word that a node starts with."""
        self._replace(node.start, node.start + len(word), text)

    def wrap(self, node: Node, before: str, after: str = "") -> None:
        """Put text around a node. A later wrap of the same node goes outside an earlier one."""
        # A loop's node may begin with its #pragma, which needs a line of its own.
        before += "\n" if node.text.startswith("#") else ""
        span, serial = range(node.start, node.end), len(self._edits)
        self._edits.append(
            _Edit(node.start, (_OPENS, -len(span), -serial), node.start, before, span)
        )
        self._edits.append(_Edit(node.end, (_CLOSES, len(span), serial), node.end, after, span))

    def on_entry(self, function: Function, statements: str) -> None:
        """Run statements before a function's own, and after those that were added earlier."""
        body = function.body
        pragmas = _LEADING_PRAGMAS.match(self.unit.source.text, body.start + 1)
        if pragmas:
            self._insert(pragmas.end(), _CLOSES, f"\n{statements}", body)
        else:
            self._insert(body.start + 1, _CLOSES, f" {statements}", body)

    def add_parameter(self, function_name: str, declaration: str) -> None:
        """Append a parameter to a function, its overloads and its prototypes."""
        for declared in self._declarations(function_name):
            self._append(parameter_list(declared), declaration)

    def add_argument(self, call: Node, text: str) -> None:
        self._append(call["arguments"], text)

    def thread(self, needers: Iterable[Function], declaration: str, name: str) -> set[Function]:
        """Pass the kernel's variable `name` down to these helpers, through all that lead to them.

        Returns the functions that have it, the kernel among them. The kernel must declare it.
        """
        carriers = self.unit.leading_to(needers, self.kernel) | {self.kernel}
        helpers = {function.name for function in carriers - {self.kernel}}
        while lacking := {caller for _, caller in self.calls(*helpers)} - carriers:
            carriers |= lacking  # They call another overload, which gets the parameter too.
            helpers |= {function.name for function in lacking}
        for helper in sorted(helpers):
            self.add_parameter(helper, declaration)
        for call, _ in self.calls(*helpers):
            self.add_argument(call, name)
        return carriers

    def as_function(self, kernel: Function, name: str) -> None:
        """Turn a kernel into a plain function. Its attributes are dropped."""
        if any(v.type.space == "local" and POINTER not in v.type.layers for v in kernel.variables):
            raise NotUnderstoodError(f"a call of {kernel.name}, which declares local memory")
        for declared in self._declarations(kernel.name):
            head = f"static inline void {name}"
            self._replace(declared.declaration.start, declared.node.end, head)
            body = declared.declaration.get("body")
            end = body.start if body else declared.declaration.end - 1
            self._replace(parameter_list(declared).end, end, " ")

    def text(self, node: Node) -> str:
        """The text of a node with the edits made so far, to copy it elsewhere."""
        return "".join(text for text, _ in self._pieces(node.start, node.end))

    def inner_text(self, node: Node) -> str:
        """As `text`, but without what is wrapped around the node itself."""
        whole = range(node.start, node.end)
        return "".join(text for text, _ in self._pieces(node.start, node.end, leave_out=whole))

    def source(self) -> Source:
        """The edited program."""
        original = self.unit.source
        pieces = list(self._pieces(0, len(original.text)))
        lines: list[int] = []
        line = 0
        for text, replaced in pieces:
            breaks = text.count("\n")
            lines += range(line, line + breaks) if replaced is None else [line] * breaks
            line += breaks if replaced is None else replaced.count("\n")
        origins = tuple(original.origins[line] for line in lines)
        text = "".join(text for text, _ in pieces)
        return self._analysis.buildable(Source(original.name, text, origins))

    def _declarations(self, name: str) -> list[Variable]:
        definitions = [function.declared for function in self.unit.functions[name]]
        return self.unit.prototypes.get(name, []) + definitions

    def _append(self, items: Node, text: str) -> None:
        is_empty = [item.text for item in items.children] in ([], ["void"])
        if is_empty and items not in self._extended:
            for void in items.children:
                self.replace(void, "")
        else:
            text = f", {text}"
        self._extended.add(items)
        self._insert(items.end - 1, _OPENS, text, items)

    def _insert(self, position: int, rank: int, text: str, owner: Node) -> None:
        span = range(owner.start, owner.end)
        self._edits.append(_Edit(position, (rank, 0, len(self._edits)), position, text, span))

    def _replace(self, start: int, end: int, text: str) -> None:
        text += "".join(
            f"\n{kept}\n" for kept in _LASTING.findall(self.unit.source.text, start, end)
        )
        order = (_REPLACES, start - end, -len(self._edits))
        self._edits.append(_Edit(start, order, end, text, range(start, end)))

    def _pieces(
        self, start: int, end: int, leave_out: range | None = None
    ) -> Iterator[tuple[str, str | None]]:
        """Runs of text, each with the text that it replaces, or None if it is the user's own."""
        code, position = self.unit.source.text, start
        inside = (e for e in self._edits if start <= e.owner.start and e.owner.stop <= end)
        edits = sorted(edit for edit in inside if edit.owner != leave_out)
        replaced = [edit.owner for edit in edits if edit.order[0] == _REPLACES]
        for edit in edits:
            if position <= edit.start and not any(_is_inside(edit.owner, r) for r in replaced):
                yield code[position : edit.start], None
                yield edit.text, code[edit.start : edit.end]
                position = edit.end
        yield code[position:end], None


def _is_inside(inner: range, outer: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop and len(inner) < len(outer)
