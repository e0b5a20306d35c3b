"""What is known of a program. Each part is worked out when it is first asked for."""

import re
from collections.abc import Mapping
from functools import cached_property

from focl.source import language
from focl.source.declarations import Field
from focl.source.facts import KernelFacts, examine
from focl.source.preprocessor import Ask, Expansion, preprocess
from focl.source.syntax import bare
from focl.source.text import NotUnderstoodError, Source, without_comments
from focl.source.unit import Unit

MAX_ANALYSED_CHARACTERS = 2_000_000

_ASSERTION = re.compile(rf"\b({'|'.join(language.ASSERTIONS)})\s*\(")
# OpenCL C 1.2 has no variadic macros. `sizeof` takes any number of arguments, as one comma
# expression, and has the compiler check them without running them.
_BLANK = """\
#pragma clang diagnostic ignored "-Wsizeof-array-decay"
#pragma clang diagnostic ignored "-Wunevaluated-expression"
#undef {name}
#define {name} (void)sizeof
"""
# As in C, the condition need not even compile under NDEBUG.
_IGNORED_ASSERT = "#undef assert\n#define assert(condition) ((void)0)\n"

# Text that is not C, or is nested too deeply, reaches the analysis before any compiler refuses it.
OBSTACLES = (NotUnderstoodError, RecursionError)


def analyse(source: Source, ask: Ask) -> "Analysis":
    return Analysis(source, ask)


class Analysis:
    def __init__(self, source: Source, ask: Ask) -> None:
        self.source = source
        self._ask = ask
        self._facts: dict[str, KernelFacts] = {}

    @property
    def unit(self) -> Unit:
        """The parsed program. Raises `NotUnderstoodError` if there is none."""
        if isinstance(self._unit, str):
            raise NotUnderstoodError(self._unit)
        return self._unit

    def facts(self, kernel_name: str) -> KernelFacts:
        if kernel_name not in self._facts:
            try:
                facts = examine(self.unit, self.unit.kernel(kernel_name))
            except OBSTACLES as obstacle:
                facts = KernelFacts.unknown(describe(obstacle))
            self._facts[kernel_name] = facts
        return self._facts[kernel_name]

    def recall(self, facts: Mapping[str, KernelFacts]) -> None:
        """Take over the facts that an earlier analysis of the same source found."""
        self._facts |= facts

    def fields(self, type_name: str) -> list[Field] | None:
        """The members of a struct. Their type names have typedefs resolved, and may be structs."""
        return None if isinstance(self._unit, str) else self._unit.types.fields(type_name)

    @cached_property
    def uses_doubles(self) -> bool:
        return bool(re.search(r"\bdouble\d*\b", self._code))

    @cached_property
    def assertions(self) -> frozenset[str]:
        """Which of `assert` and `assertf` the program uses without defining them."""
        if "assert" not in self.source.text:
            return frozenset()
        own = {} if isinstance(self._unit, str) else self._unit.functions
        return frozenset(_ASSERTION.findall(self._code)).difference(own)

    @property
    def checks_assertions(self) -> bool:
        """Whether the program has assertions, and `NDEBUG` has not turned them off."""
        if not self.assertions:
            return False
        return isinstance(self._expansion, str) or "NDEBUG" not in self._expansion.macros

    def buildable(self, source: Source | None = None) -> Source:
        """The program's text, or a rewrite of it, with any assertions in it doing nothing."""
        blanks = [_BLANK.format(name=name) for name in sorted(self.assertions)]
        if "assert" in self.assertions and not self.checks_assertions:
            blanks.append(_IGNORED_ASSERT)
        return (source or self.source).prefixed("".join(blanks))

    @cached_property
    def _code(self) -> str:
        if isinstance(self._expansion, str):
            return bare(without_comments(self.source.text))
        return bare(self._expansion.source.text)

    @cached_property
    def _expansion(self) -> Expansion | str:
        if len(self.source.text) > MAX_ANALYSED_CHARACTERS:
            return f"more than {MAX_ANALYSED_CHARACTERS:,} characters of source"
        try:
            return preprocess(self.source, self._ask)
        except OBSTACLES as obstacle:
            return describe(obstacle)

    @cached_property
    def _unit(self) -> Unit | str:
        if isinstance(self._expansion, str):
            return self._expansion
        try:
            return Unit(self._expansion.source)
        except OBSTACLES as obstacle:
            return describe(obstacle)


def describe(obstacle: BaseException) -> str:
    return "nesting that is too deep" if isinstance(obstacle, RecursionError) else str(obstacle)
