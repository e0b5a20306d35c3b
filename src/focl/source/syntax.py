"""Syntax trees of preprocessed OpenCL C, from tree-sitter's grammar of C.

The parser is shown a disguise of the text, of the same length, in which all that is not C is
blanked. Nodes give back the real text, and span the qualifiers and hints in front of them.
"""

import re
from collections.abc import Iterator

import tree_sitter
import tree_sitter_c

from focl.source import language
from focl.source.text import LITERAL

_C = tree_sitter.Language(tree_sitter_c.language())

_PARENTHESES = r"[^()]*+"
for _ in range(6):
    _PARENTHESES = rf"(?:[^()]++|\({_PARENTHESES}\))*+"
LOOPS = ("for_statement", "while_statement", "do_statement")
ATTRIBUTE = re.compile(rf"\b__attribute(?:__)?\s*\(({_PARENTHESES})\)")
QUALIFIER = re.compile(rf"\b(?:__)?({'|'.join(language.QUALIFIERS)})\b")

_DIRECTIVE = re.compile(r"^[ \t]*#.*|\b_Pragma\s*\([^()]*\)", re.MULTILINE)
_LITERAL = re.compile(LITERAL)
_NUMBER = re.compile(r"(?<![\w.])\.?\d(?:[eEpP][+-]|[\w.])*")
_TABLE = re.compile(r"\{[-+\s,0]{200,}+\}")
_SHORT_NAME_IN_PARENTHESES = re.compile(rf"{LITERAL}|(\(\s*[A-Za-z_]\w?)\s?\)")
_OPENS_PARENTHESES = re.compile(r"(?<=\()(\s*+)([A-Za-z_]\w*+)(?=\s*[)\[(*])")
_ALONE_IN_PARENTHESES = re.compile(r"(\(\s*+)([A-Za-z_]\w*+\s*+)(?=\))")
_KEYWORDS = ("const", "volatile", "sizeof", "typeof", "__typeof__")
_ALIASES = {"vec_step": "sizeof  ", "__const": "const  ", "__volatile": "volatile  "}
_ALIAS = re.compile(rf"\b(?:{'|'.join(_ALIASES)})\b")
_WORD = re.compile(r"\w+")
_LOOP_HINT = r'(?:#pragma |_Pragma\s*\(\s*")\s*(?:(?:no)?unroll|clang loop|ivdep)[^\n"]*(?:"\s*\))?'
_PREFIX = re.compile(rf"(?:(?:{ATTRIBUTE.pattern}|{QUALIFIER.pattern}|{_LOOP_HINT})\s*)+")
_TAKES_A_PREFIX = ("_statement", "declaration", "_definition", "type_descriptor")
_KINDS_OF_NAMES = ("number_literal", "true", "false", "null")


class Node:
    """A named node. `role` is the field of its parent that it fills. A root is its own parent."""

    def __init__(self, raw: tree_sitter.Node, code: str, parent: "Node | None", role: str) -> None:
        self._code = code
        self.start, self.end = raw.byte_range
        self.kind = raw.type
        self.broken = raw.has_error
        self.parent = parent or self
        self.role = role
        self.operator = ""
        self.children: list[Node] = []
        if self.kind in _KINDS_OF_NAMES and self.text.isidentifier():
            self.kind = "identifier"
        elif self.kind == "primitive_type" and (name := _WORD.match(code, self.start)):
            self.end = name.end()  # The parser may have been shown `int` for another name.
            self.parent.end = max(self.parent.end, self.end)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.text[:60]!r}>"

    @property
    def text(self) -> str:
        return self._code[self.start : self.end]

    @property
    def one_line(self) -> str:
        return " ".join(self.text.split())

    def get(self, role: str) -> "Node | None":
        return next((child for child in self.children if child.role == role), None)

    def __getitem__(self, role: str) -> "Node":
        if child := self.get(role):
            return child
        raise KeyError(f"{self} has no {role}")

    def all(self, role: str) -> "list[Node]":
        return [child for child in self.children if child.role == role]

    @property
    def bodies(self) -> "list[Node]":
        """The statements directly under a branch or a loop."""
        otherwise = [clause.children[0] for clause in self.children if clause.kind == "else_clause"]
        first = self.all("body") + self.all("consequence")
        return first + otherwise if self.kind.endswith("_statement") else []

    def walk(self) -> "Iterator[Node]":
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def ancestors(self) -> "Iterator[Node]":
        node = self
        while node.parent is not node:
            node = node.parent
            yield node


def with_room_for_casts(code: str) -> str:
    """Widen `(T)` so that `parse` can show it as `(int)`."""
    if "typedef" not in code:
        return code
    return _SHORT_NAME_IN_PARENTHESES.sub(lambda m: f"{m[1]}  )" if m[1] else m[0], code)


def bare(code: str) -> str:
    """The code with directives and the contents of literals blanked: each word left is a token."""
    code = _LITERAL.sub(lambda m: m[0][0] + "0" * (len(m[0]) - 2) + m[0][1:][-1:], code)
    return _DIRECTIVE.sub(_blank, code)


def parse(code: str) -> Node:
    disguise = re.sub(r"[^\0-\x7f]", "_", bare(code))
    disguise = QUALIFIER.sub(_blank, ATTRIBUTE.sub(_blank, disguise))
    disguise = _ALIAS.sub(lambda m: _ALIASES[m[0]], disguise)
    disguise = _NUMBER.sub(lambda m: "0" * len(m[0]), disguise)
    disguise = _TABLE.sub(lambda m: "{" + "0" * (len(m[0]) - 2) + "}", disguise)
    return _convert(_parse(_unambiguous(disguise)), code)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _parse(disguise: str) -> tree_sitter.Node:
    return tree_sitter.Parser(_C).parse(disguise.encode()).root_node


def _unambiguous(disguise: str) -> str:
    """Settle whether `(a) * b` is a cast, which a parser with no table of types has to guess."""
    typedefs = set(_typedef_names(disguise))

    def settle(match: re.Match[str]) -> str:
        space, name = match.groups()
        if name in typedefs or language.is_type(name) or name in _KEYWORDS:
            return match[0]
        return space + "0" * len(name)

    def as_int(match: re.Match[str]) -> str:
        opening, name = match.groups()
        is_type = name.strip() in typedefs or language.is_type(name.strip())
        return opening + "int".ljust(len(name)) if is_type and len(name) >= 3 else match[0]

    return _ALONE_IN_PARENTHESES.sub(as_int, _OPENS_PARENTHESES.sub(settle, disguise))


def _typedef_names(disguise: str) -> Iterator[str]:
    keywords = [match.span() for match in re.finditer(r"\btypedef\b", disguise)]
    root = _parse(disguise if keywords else "")
    for span in keywords:
        definition = root.named_descendant_for_byte_range(*span) or root
        for declarator in definition.children_by_field_name("declarator"):
            yield from re.findall(r"\w+", disguise[slice(*declarator.byte_range)])[:1]


def _convert(raw: tree_sitter.Node, code: str) -> Node:
    """Copy a tree into nodes that know their parents, without recursion."""
    prefixes = {match.end(): match.start() for match in _PREFIX.finditer(code)}
    root = Node(raw, code, None, "")
    pending = [(raw, root)]
    while pending:
        raw, node = pending.pop()
        if node.kind.endswith(_TAKES_A_PREFIX):
            node.start = prefixes.get(node.start, node.start)
        cursor = raw.walk()
        more = cursor.goto_first_child()
        while more and (child := cursor.node):
            if child.is_named:
                node.children.append(Node(child, code, node, cursor.field_name or ""))
                if child.child_count:
                    pending.append((child, node.children[-1]))
            elif cursor.field_name == "operator":
                node.operator = child.type
            more = cursor.goto_next_sibling()
    return root
