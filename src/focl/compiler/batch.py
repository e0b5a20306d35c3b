"""Several kernels as the steps of one, which reads from a list what to run and with what.

Each kernel becomes a function of one work-item, whose geometry and arguments are passed in.
`batch.cl` has the frame around them, and `batch_layout` the format of the list.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources

from focl.compiler import batch_layout as layout
from focl.compiler import builtins, ir
from focl.compiler.analysis.steps import can_be_a_step
from focl.compiler.batch_layout import BatchLayout, StepLayout
from focl.compiler.builtins import Builtin
from focl.compiler.interface import RefusalError
from focl.compiler.ir import Function, Kernel, Node, Op, Variable
from focl.compiler.passes.geometry import answered
from focl.compiler.printer import print_functions
from focl.compiler.types import CHAR, INT, Type
from focl.ndrange import round_up

# What the frame has for each work-item function, by axis.
_ANSWERS = {
    "get_global_id": ("offset0 + x", "offset1 + y", "offset2 + z"),
    "get_global_size": ("size0", "size1", "size2"),
    "get_global_offset": ("offset0", "offset1", "offset2"),
    "get_local_id": ("lane0", "lane1", "lane2"),
    "get_local_size": ("local0", "local1", "local2"),
    "get_group_id": ("group0", "group1", "group2"),
    "get_num_groups": ("groups0", "groups1", "groups2"),
    "get_work_dim": ("rank & 3",),
}
_GEOMETRY = [
    "rank",
    *(f"{name}{axis}" for name in ("size", "offset", "local") for axis in range(3)),
]
_FORMATS = {"int": "i", "uint": "I", "long": "q", "ulong": "Q", "float": "f", "double": "d"}
_LOCAL_BYTES = CHAR._replace(space="local").pointer


def print_batch(
    kernels: Sequence[Kernel], device_fence: str, on_cpu: bool
) -> tuple[str, BatchLayout]:
    """`device_fence` is the statement that orders memory between groups, if there is one."""
    steps = [_Step(kernel, number) for number, kernel in enumerate(kernels)]
    if on_cpu and any(each.layout.uses_groups for each in steps):
        raise RefusalError("a kernel that uses its groups")
    longest = max(struct.calcsize(f"<{each.layout.formats}") for each in steps)
    words = layout.FIRST_ARGUMENT + longest // 4
    buffers = [f"buffer{place}" for place in range(layout.BUFFERS)]
    macros = {
        "ON_CPU": int(on_cpu),
        "DEVICE_FENCE": device_fence,
        "HEAD": layout.HEAD,
        "WORDS": words,
        "MOST_WORDS": layout.MOST_WORDS,
        "BUFFER_COUNT": layout.BUFFERS,
        "BUFFERS": ", ".join(buffers),
        "FILL_TABLE": " ".join(f"table[{place}] = {each};" for place, each in enumerate(buffers)),
        "CASES": " ".join(each.case(on_cpu) for each in steps),
    }
    parameters = ["__global uint *head", "uint words", "__local ulong16 *memory"]
    parameters += [f"__global char *{each}" for each in buffers]
    lines = [
        *dict.fromkeys(line for each in kernels for line in each.prelude),
        print_functions([each.function for each in steps]),
        *(f"#define FOCL_{name} {value}" for name, value in macros.items()),
        resources.files(__package__).joinpath("batch.cl").read_text("utf-8"),
        f"__kernel void {layout.KERNEL}({', '.join(parameters)}) {{ FOCL_BATCH(FOCL_CASES) }}\n",
    ]
    return "\n".join(lines), BatchLayout(tuple(each.layout for each in steps), words)


class _Step:
    def __init__(self, kernel: Kernel, number: int) -> None:
        if not can_be_a_step(kernel.function):
            raise RefusalError("a kernel that cannot be a step of a batch")
        self._number = number
        self._own = kernel.function.parameters
        memory = Variable("focl_memory", _LOCAL_BYTES)
        function, local_bytes = _in_memory(kernel.function, memory)
        asked = {node.value for node in kernel.nodes() if node.op is Op.BUILTIN}
        answers = {
            name: [Variable(f"focl_{name[4:]}_{axis}", INT) for axis in range(len(texts))]
            for name, texts in _ANSWERS.items()
            if name in asked
        }
        self._answers = {memory: "(__local char *)memory"} | {
            variable: text
            for name, variables in answers.items()
            for variable, text in zip(variables, _ANSWERS[name], strict=True)
        }
        function = _untyped(answered(function, answers).lifted(memory), len(self._own))
        self.function = replace(function, name=f"focl_step_{number}", attributes=("always_inline",))
        kinds = map(builtins.kind_of, asked)
        uses_groups = any(each in (Builtin.GROUP, Builtin.COLLECTIVE) for each in kinds)
        uses_groups |= bool(local_bytes) or any(map(_is_local, self._own))
        self.layout = StepLayout("".join(map(_format, self._own)), local_bytes, uses_groups)

    def case(self, on_cpu: bool) -> str:
        """Reads the step's words before its loop, and runs it."""
        geometry = (f"{name} = step[{word}]" for word, name in enumerate(_GEOMETRY, 1))
        reads = [f"int {', '.join(geometry)};", *self._reads()]
        arguments = [f"argument{place}" for place in range(len(self._own))]
        arguments += [self._answers[each] for each in self.function.parameters[len(arguments) :]]
        frame = "IN_ROWS" if on_cpu else "GROUPS" if self.layout.uses_groups else "ITEMS"
        body = f"{{ {' '.join(reads)} FOCL_{frame}({self.function.name}({', '.join(arguments)})) }}"
        return (
            f"case {self._number}: {body} break;"
            if on_cpu
            else f"if (kind == {self._number}) {body}"
        )

    def _reads(self) -> Iterator[str]:
        word = layout.FIRST_ARGUMENT
        for place, parameter in enumerate(self._own):
            name, format = f"argument{place}", _format(parameter)
            is_wide = struct.calcsize(f"<{format}") == 8
            bits = f"upsample(step[{word + 1}], step[{word}])" if is_wide else f"step[{word}]"
            if _is_local(parameter):
                yield f"__local char *{name} = (__local char *)memory + {bits};"
            elif parameter.type.is_pointer:
                buffer, offset = (f"{bits} {sign} {layout.BUFFERS}" for sign in "%/")
                yield f"__global char *{name} = table[{buffer}] + {offset};"
            else:
                type = _widened(parameter.type)
                yield f"{type} {name} = as_{type}({bits});"
            word += 1 + is_wide


def _is_local(parameter: Variable) -> bool:
    return parameter.type.is_pointer and parameter.type.element.space == "local"


def _widened(type: Type) -> str:
    return type.name if type.name in _FORMATS else "int"


def _format(parameter: Variable) -> str:
    if parameter.type.is_pointer:
        return "I" if _is_local(parameter) else "Q"
    return _FORMATS[_widened(parameter.type)]


def _in_memory(function: Function, memory: Variable) -> tuple[Function, int]:
    """Only a kernel may declare local variables, so they move to places in `memory`."""
    places: dict[Variable, Node] = {}
    used = 0
    for node in function.body.walk():
        if node.op is Op.DECLARE and node.value.type.space == "local":
            type = node.value.type
            places[node.value] = ir.dereference(ir.cast(type.pointer, memory.node + used))
            used += round_up(type.size, layout.ALIGNMENT)

    def move(node: Node) -> Node:
        if node.op in (Op.DECLARE, Op.VARIABLE) and node.value in places:
            return ir.NOTHING if node.op is Op.DECLARE else places[node.value]
        return node

    return function.with_body(function.body.rewrite(move)), used


def _untyped(function: Function, count: int) -> Function:
    """The frame passes pointers to bytes, and what `restrict` says holds for one step at most."""
    parameters, typed = list(function.parameters), []
    for place, parameter in enumerate(parameters[:count]):
        if (type := parameter.type).is_pointer:
            raw = Variable(f"focl_raw_{place}", CHAR._replace(space=type.element.space).pointer)
            typed.append(parameter.declared(ir.cast(type, raw.node)))
            parameters[place] = raw
    return replace(function, parameters=tuple(parameters), body=ir.block(*typed, function.body))
