"""What a kernel can notice of the way that it is launched, and what it may do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from focl.compiler import builtins
from focl.compiler.analysis.flow import Flow
from focl.compiler.analysis.grid_stride import independent_turns
from focl.compiler.analysis.indices import adjacent_axis
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.analysis.ranges import bare, guarded_axes, split_guards
from focl.compiler.analysis.rounding import Rounding
from focl.compiler.analysis.rows import row_loops
from focl.compiler.analysis.steps import can_be_a_step
from focl.compiler.builtins import Builtin
from focl.compiler.facts import KernelFacts
from focl.compiler.ir import LOOPS, Function, Kernel, Node, Op, Variable, integer_of
from focl.compiler.types import Kind

_RELAXING = re.compile(
    r"-cl-(?:fast-relaxed-math|unsafe-math-\w+|finite-math-only|no-signed-zeros)|-f\S*(?:math|fp-)\S*"
)
_JUMPS = (Op.RETURN, Op.GOTO, Op.LABEL)
_ASKS_OF_AN_AXIS = (Builtin.GLOBAL_ID, Builtin.RANGE, Builtin.GROUP)


def examine(kernel: Kernel, options: Sequence[str], *, exact_arithmetic: bool) -> KernelFacts:
    function, pointers = kernel.function, Pointers(kernel)
    flow = Flow(kernel, pointers)
    rounding = Rounding(kernel, flow, exact_arithmetic=exact_arithmetic)
    nodes = flow.nodes
    called: defaultdict[Builtin | None, dict[str, None]] = defaultdict(dict)
    for node in nodes:
        if node.op is Op.BUILTIN:
            called[builtins.kind_of(node.value)][f"calls {node.value}"] = None
    variables = [*function.parameters, *(node.value for node in nodes if node.op is Op.DECLARE)]

    observes = [*called[Builtin.GROUP], *called[Builtin.COLLECTIVE]]
    observes += [
        f"has the attribute {each.partition('(')[0]}"
        for each in function.attributes
        if "reqd" in each
    ]
    observes += ["uses local memory"] * any(map(_is_local, variables))
    interacts = [*called[Builtin.ATOMIC], *called[Builtin.FENCE], *called[Builtin.COLLECTIVE]]
    interacts += ["uses volatile"] * any("volatile" in node.type.qualifiers for node in nodes)
    escapes = [*called[Builtin.PRINT], *(c for c in called[Builtin.WRITE] if "image" in c)]
    escapes += ["follows a pointer that is none of its arguments"] * pointers.strays()
    has_floats = any(node.type.is_float for node in nodes)
    relaxed = [
        f"is built with {each}" for each in options if has_floats and _RELAXING.fullmatch(each)
    ]
    return KernelFacts(
        understood=True,
        observes=tuple(observes),
        interacts=tuple(interacts),
        escapes=tuple(escapes),
        relaxed=tuple(relaxed),
        collective=bool(called[Builtin.COLLECTIVE]),
        reads_range=bool(called[Builtin.RANGE]),
        reads_global_ids=any(
            node.op is Op.BUILTIN and node.value in ("get_global_id", "get_global_size")
            for node in nodes
        ),
        axes=frozenset(_axes(nodes)),
        only_read=frozenset(_only_read(function, pointers)),
        texels=tuple(sorted({*_texels(function)})),
        guards=() if observes else guarded_axes(function),
        moduli=frozenset(_moduli(function)),
        sites=len(rounding.sites),
        depends_on_shape=bool(relaxed) or rounding.depends_on_shape,
        uneven_axes=frozenset(rounding.uneven_axes()),
        private_bytes=sum(_private_bytes(each) for each in variables),
        loops=any(node.op in LOOPS for node in nodes),
        intricate_loops=_has_intricate_loops(nodes),
        interleaves=can_interleave(function),
        rows=not observes and any(row_loops(kernel, pointers)),
        adjacent_axis=adjacent_axis(function),
        can_be_a_step=can_be_a_step(function),
        grid_stride=not (observes or interacts) and bool(independent_turns(kernel, pointers)),
    )


def can_interleave(function: Function) -> bool:
    """Whether every item that passes the guards runs to the end."""
    rest = split_guards(function)[1]
    rest = rest[:-1] if rest and rest[-1].op is Op.RETURN else rest
    return not any(node.op in _JUMPS for statement in rest for node in statement.walk())


def _has_intricate_loops(nodes: Sequence[Node]) -> bool:
    branching: set[Node] = set()
    for node in reversed(nodes):
        if node.op in (Op.IF, Op.SWITCH, Op.CALL) or not branching.isdisjoint(node.args):
            branching.add(node)
    loops = (node for node in nodes if node.op in LOOPS)
    has_goto = any(node.op is Op.GOTO for node in nodes)
    return has_goto or any(loop.value or loop in branching for loop in loops)


def _is_local(variable: Variable) -> bool:
    type = variable.type
    return (type.element if type.is_pointer else type).space == "local"


def _private_bytes(variable: Variable) -> int:
    type = variable.type
    return type.size if type.kind in (Kind.ARRAY, Kind.RECORD) and type.space == "private" else 0


def _axes(nodes: Sequence[Node]) -> Iterator[int]:
    own = {id for node in nodes if node.op is Op.ASSERT for id in node.args[1:4]}
    for node in nodes:
        if node.op is Op.BUILTIN and node not in own:
            kind = builtins.kind_of(node.value)
            if kind in _ASKS_OF_AN_AXIS or "_group_" in node.value:
                axis = integer_of(node.args[0]) if node.args and kind in _ASKS_OF_AN_AXIS else None
                yield from range(3) if axis is None else [axis]


def _only_read(function: Function, pointers: Pointers) -> Iterator[int]:
    written = pointers.written()
    for index, parameter in enumerate(function.parameters):
        if parameter not in written and "write" not in parameter.type.name:
            yield index


def _texels(function: Function) -> Iterator[tuple[int, str]]:
    for node in function.body.walk():
        if node.op is Op.BUILTIN and node.value.startswith(("read_image", "write_image")):
            image = bare(node.args[0])
            if image.op is Op.VARIABLE and image.value in function.parameters:
                ending = node.value.partition("_image")[2].replace("h", "f")
                yield function.parameters.index(image.value), ending


def _moduli(function: Function) -> Iterator[int]:
    for node in function.body.walk():
        if node.op in (Op.BINARY, Op.ASSIGN) and node.value in ("%", "%="):
            divisor = bare(node.args[1])
            if divisor.op is Op.VARIABLE and divisor.value in function.parameters:
                yield function.parameters.index(divisor.value)
