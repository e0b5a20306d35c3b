"""A kernel with its assertions written out and, for debug mode, its accesses checked."""

from importlib import resources
from typing import NamedTuple

from focl.source import language
from focl.source.analysis import Analysis
from focl.source.checks import assertions
from focl.source.checks.accesses import Access, Way, accesses
from focl.source.checks.bounds import Bounds
from focl.source.checks.collectives import Collective, Collectives
from focl.source.checks.escapes import Escapes
from focl.source.checks.formats import Format
from focl.source.checks.report import MAX_CALLERS, MAX_VALUES, Legend, Site
from focl.source.rewrite import Rewrite
from focl.source.shifted import shift
from focl.source.syntax import Node
from focl.source.text import Location, Source
from focl.source.unit import Function


class Unchecked(NamedTuple):
    """An access whose array the analysis cannot name."""

    location: Location
    text: str


class Instrumented(NamedTuple):
    """The kernel keeps its name, and has these parameters after its own:

    1. the failure record, and a `uint` that identifies the launch;
    2. if it has barriers, a local `uint`; or if it takes its range, a `ulong8` of four sizes and
       four offsets;
    3. if shifted, a `ulong` byte offset for each global or constant pointer;
    4. with bounds, a `ulong` size in bytes for each pointer.
    """

    source: Source
    legend: Legend
    unchecked: list[Unchecked]
    has_barriers: bool
    takes_range: bool


def instrument(
    analysis: Analysis, kernel_name: str, *, bounds: bool, shifted: bool = False
) -> Instrumented:
    """Raises one of the analysis's `OBSTACLES` if it cannot, and `CompileError` on a misuse."""
    rewrite = Rewrite(analysis, kernel_name)
    for function in rewrite.functions:
        rewrite.unit.check_syntax(function.node)
    live = analysis.assertions if analysis.checks_assertions else frozenset()
    instrumenter = _Instrumenter(rewrite, live, bounds)
    instrumenter.declare_state()
    facts = analysis.facts(kernel_name)
    if takes_range := facts.reshapeable and facts.reads_range:
        _pass_range(rewrite)
    if shifted:
        shift(rewrite)
    instrumenter.add_checks()
    has_barriers = bool(instrumenter.collective)
    source = rewrite.source().prefixed(_prelude(has_barriers))
    return Instrumented(
        source, instrumenter.legend, instrumenter.unchecked(), has_barriers, takes_range
    )


def _pass_range(rewrite: Rewrite) -> None:
    """Have the kernel see the range that was asked for, even if it is launched in parts."""
    calls = list(rewrite.calls("get_global_size", "get_global_offset"))
    rewrite.add_parameter(rewrite.kernel.name, "ulong8 focl_range")
    rewrite.thread((function for _, function in calls), "ulong8 focl_range", "focl_range")
    for call, _ in calls:
        rewrite.replace(call["function"], "focl_along")
        is_size = call["function"].text == "get_global_size"
        rewrite.add_argument(call, "focl_range.lo" if is_size else "focl_range.hi")


class _Instrumenter:
    def __init__(self, rewrite: Rewrite, live: frozenset[str], bounded: bool) -> None:
        self._rewrite = rewrite
        self._unit = unit = rewrite.unit
        self.legend = Legend()
        self._bounds = Bounds(rewrite, self.legend) if bounded else None
        functions = rewrite.functions
        self._assertions = {
            f: [c for c in f.calls if c["function"].text in live] for f in functions
        }
        self._accesses = {f: accesses(unit, f) if bounded else [] for f in functions}
        waiting = [f for f in functions if any(map(_is_barrier, f.calls))]
        self.collective = unit.leading_to(waiting, rewrite.kernel)

    def declare_state(self) -> None:
        rewrite, kernel = self._rewrite, self._rewrite.kernel
        rewrite.add_parameter(kernel.name, "__global focl_record *focl_failure, uint focl_launch")
        flag, entry = "0", "if (focl_failure->claimed) return;"
        if self.collective:
            # Not a variable: Intel's CPU compiler can leave one of those shared by all groups.
            flag, entry = "focl_group_failed", "focl_enter(focl);"
            rewrite.add_parameter(kernel.name, f"__local uint *{flag}")
        state = f"focl_state focl_item = {{focl_failure, {flag}, focl_launch}}, *focl = &focl_item;"
        rewrite.on_entry(kernel, f"{state} {entry}")

    def add_checks(self) -> None:
        rewrite = self._rewrite
        checking = [f for f in rewrite.functions if self._assertions[f] or self._checks(f)]
        fallible = self._unit.leading_to(checking, rewrite.kernel)
        carriers = rewrite.thread(fallible | self.collective, "focl_state *focl", "focl")
        if self._bounds:
            self._bounds.declare()
        for function in rewrite.functions:
            self._pass_bounds(function)
            if function in carriers:
                self._check_function(function, fallible)

    def unchecked(self) -> list[Unchecked]:
        nodes = (a.node for found in self._accesses.values() for a in found if not a.checkable)
        return sorted({Unchecked(self._unit.locate(node), node.one_line) for node in nodes})

    def _checks(self, function: Function) -> list[Access]:
        return [a for a in self._accesses[function] if a.checkable and a.way is not Way.ARGUMENT]

    def _pass_bounds(self, function: Function) -> None:
        for access in self._accesses[function]:
            if self._bounds and access.way is Way.ARGUMENT:
                self._bounds.pass_on(access, function.parameters)

    def _check_function(self, function: Function, fallible: set[Function]) -> None:
        unwinds = {
            call: f"focl_unwind(focl, {self._site(call, function, callee=call['function'].text)});"
            for call in function.calls
            if not fallible.isdisjoint(self._unit.callees(call))
        }
        calls = [call for call in unwinds if not self._is_collective(call)]
        checks = self._checks(function)
        may_fail = [*calls, *self._assertions[function], *(access.node for access in checks)]
        escapes = Escapes(self._rewrite, function, may_fail, self._collectives(function, unwinds))
        for call in calls:
            self._follow(call, f"if (focl->failed) {{ {unwinds[call]} {escapes.jump(call)}; }}")
        for access in checks:
            if self._bounds:
                site = self._site(access.node, function)
                self._bounds.check(access, function.parameters, site, escapes.jump(access.node))
        escapes.write()
        for call in reversed(self._assertions[function]):
            message = assertions.message_of(call, self._unit.locate(call))
            site = self._site(call, function, message)
            assertions.write_out(self._rewrite, call, message, site, escapes.jump(call))

    def _collectives(self, function: Function, unwinds: dict[Node, str]) -> Collectives:
        calls = {}
        for call in filter(self._is_collective, function.calls):
            afterwards = f"{unwinds[call]} focl_meet(focl);" if call in unwinds else ""
            calls[call] = Collective(self._result_type(call), afterwards)
        return Collectives(self._rewrite, function, calls)

    def _follow(self, call: Node, check: str) -> None:
        """Check a call before anything is done with its result."""
        result_type, result = self._result_type(call), f"focl_result_{call.start}"
        if result_type == "void":
            self._rewrite.wrap(call, "({ ", f"; {check} }})")
        else:
            self._rewrite.wrap(call, f"({{ {result_type} {result} = ", f"; {check} {result}; }})")

    def _result_type(self, call: Node) -> str:
        types = {callee.result_type for callee in self._unit.callees(call)}
        return types.pop() if len(types) == 1 else f"__typeof__({self._rewrite.text(call)})"

    def _is_collective(self, call: Node) -> bool:
        return _is_barrier(call) or not self.collective.isdisjoint(self._unit.callees(call))

    def _site(
        self, node: Node, function: Function, message: Format | None = None, callee: str = ""
    ) -> int:
        return self.legend.site(Site(self._unit.locate(node), function.name, message, callee))


def _is_barrier(call: Node) -> bool:
    return language.builtin(call["function"].text) is language.Builtin.BARRIER


def _prelude(has_barriers: bool) -> str:
    numbers = {"MAX_CALLERS": MAX_CALLERS, "MAX_VALUES": MAX_VALUES, "HAS_BARRIERS": has_barriers}
    defines = "".join(f"#define FOCL_{name} {number:d}\n" for name, number in numbers.items())
    return defines + resources.files(__package__).joinpath("prelude.cl").read_text("utf-8")
