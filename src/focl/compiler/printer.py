"""IR as OpenCL C."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from focl.compiler.ir import NOTHING, Function, Kernel, Node, Op, Variable
from focl.compiler.types import Kind, Record, Type

_LEVELS = (
    ",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %",
)  # fmt: skip
_BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_ARGUMENT, _PREFIX, _POSTFIX = _BINDING["="], len(_LEVELS), len(_LEVELS) + 1
_INDENT = "    "
_TYPE_NAME = re.compile(r"size_t|u?(?:char|short|int|long)\d*|(?:float|double|half)\d+")
_SPELLED_FOR_DRIVERS = re.compile(r"\b__(global|local|constant|private)\b|\bstruct (\w+)_\b")


def print_kernel(kernel: Kernel) -> str:
    """A whole program, of the kernel and all that it needs."""
    printer = _Printer(kernel.function.reachable())
    return "\n".join([*kernel.prelude, printer.program([kernel.function], kernel.function)])


def print_functions(functions: Sequence[Function]) -> str:
    """Helpers that keep their own names, and all that they need."""
    reachable = dict.fromkeys(each for function in functions for each in function.reachable())
    return _Printer(reachable).program(functions)


def print_expression(node: Node) -> str:
    """For messages, so with the names that people use."""
    return _SPELLED_FOR_DRIVERS.sub(r"\1\2", _Printer(()).expression(node))


class _Printer:
    def __init__(self, functions: Iterable[Function]) -> None:
        self._functions = list(functions)
        self._names: dict[object, str] = {}
        self._records: dict[Record, None] = {}
        self._constants: list[str] = []
        # No name may hide a built-in function, so every variable and helper gets one of its own.
        nodes = (node for each in self._functions for node in each.body.walk())
        self._taken = {node.value for node in nodes if node.op is Op.BUILTIN}
        self._suffixes: dict[str, Iterator[int]] = {}

    def program(self, named: Sequence[Function], kernel: Function | None = None) -> str:
        self._names |= {each: each.name for each in named}
        self._taken |= {each.name for each in named}
        functions = [self._function(each, each is kernel) for each in self._functions]
        return "\n".join([*self._definitions(), *self._constants, *functions, ""])

    def _name(self, thing: object, wish: str) -> str:
        if thing not in self._names:
            name = wish + "_" * bool(_TYPE_NAME.fullmatch(wish))
            while name in self._taken:
                name = f"{wish}_{next(self._suffixes.setdefault(wish, itertools.count(1)))}"
            self._taken.add(name)
            self._names[thing] = name
        return self._names[thing]

    def _function(self, function: Function, is_kernel: bool) -> str:
        parameters = ", ".join(map(self._declaration, function.parameters)) or "void"
        # A helper may be named like a built-in function, which a driver may have as a macro.
        head = f"{self._name(function, f'{function.name}_')}({parameters})"
        words = ["__kernel" if is_kernel else "static inline", *_attributes(function.attributes)]
        return " ".join([*words, self._declarator(function.result, head), self._body(function)])

    def _body(self, function: Function) -> str:
        """Local and constant variables may stand only in a kernel's outermost block, or above."""
        shared = [
            node
            for node in function.body.walk()
            if node.op is Op.DECLARE and node.value.type.space in ("local", "constant")
        ]
        body = function.body.replaced(dict.fromkeys(shared, NOTHING)) if shared else function.body
        local = [each for each in shared if each.value.type.space == "local"]
        for each in shared:
            if each.value.type.space == "constant":
                self._constants.append(self._statement(each))
        return self._block(body.with_args(*local, *body.args))

    def _definitions(self) -> list[str]:
        """Each record, after those that it contains."""
        defined: dict[Record, str] = {}

        def define(record: Record) -> None:
            if record not in defined:
                for inner in _contained(record):
                    define(inner)
                defined[record] = f"{self._record(record, self._tag(record))};" * bool(
                    record.fields
                )

        while missing := [each for each in self._records if each not in defined]:
            define(missing[0])
        return [*(f"{each.keyword} {self._tag(each)};" for each in defined), *defined.values()]

    def _tag(self, record: Record) -> str:
        self._records[record] = None
        return self._name(record, f"{record.name}_")

    def _record(self, record: Record, tag: str) -> str:
        fields = [
            self._record(type.record, "")
            if type.record and not name
            else " ".join([self._declarator(type, name), *_attributes(attributes)])
            for name, type, attributes in record.fields
        ]
        head = " ".join([record.keyword, *_attributes(record.attributes), tag])
        return f"{head} {{ {'; '.join(fields)}; }}"

    def _declaration(self, variable: Variable) -> str:
        text = self._declarator(variable.type, self._name(variable, variable.name))
        return " ".join([text, *_attributes(variable.attributes)])

    def _declarator(self, type: Type, inner: str = "", pointee: bool = False) -> str:
        if type.is_array:
            inner = f"({inner})" if inner.startswith("*") else inner
            return self._declarator(type.element, f"{inner}[{type.length}]", pointee)
        # Unless it is pointed to, an object is private without saying so.
        space = [f"__{type.space}"] if type.space and (pointee or type.space != "private") else []
        qualifiers = [*space, *sorted(type.qualifiers)]
        if type.is_pointer:
            return self._declarator(type.element, "*" + " ".join([*qualifiers, inner]), True)
        name = type.name + str(type.length) * type.is_vector
        if type.record:
            name = f"{type.record.keyword} {self._tag(type.record)}"
        return " ".join([*qualifiers, name, inner]).rstrip()

    def _block(self, block: Node) -> str:
        lines = "\n".join([*block.value, *map(self._statement, block.args)]).split("\n")
        return "\n".join(["{", *(_INDENT + line for line in lines if line), "}"])

    def _statement(self, node: Node) -> str:
        text, args = self.expression, node.args
        match node.op:
            case Op.NOTHING:
                return ""
            case Op.BLOCK:
                return self._block(node)
            case Op.DECLARE:
                value = f" = {text(args[0], _ARGUMENT)}" if args else ""
                return f"{self._declaration(node.value)}{value};"
            case Op.IF:
                otherwise = "" if args[2].op is Op.NOTHING else f" else {self._block(args[2])}"
                return f"if ({text(args[0])}) {self._block(args[1])}{otherwise}"
            case Op.LOOP:
                head = f"for (; {text(args[0])}; {text(args[1])})"
                return f"{node.value}\n{head} {self._block(args[2])}"
            case Op.DO:
                return f"{node.value}\ndo {self._block(args[0])} while ({text(args[1])});"
            case Op.SWITCH:
                return f"switch ({text(args[0])}) {self._block(args[1])}"
            case Op.CASE:
                return f"case {text(args[0])}: ;" if args else "default: ;"
            case Op.LABEL:
                return f"{node.value}: ;"
            case Op.GOTO:
                return f"goto {node.value};"
            case Op.BREAK | Op.CONTINUE | Op.RETURN:
                return " ".join([node.op.name.lower(), *map(text, args)]) + ";"
        return f"{text(node)};"

    def expression(self, node: Node, needed: int = 0) -> str:
        """In parentheses, unless it binds at least as tightly as `needed`."""
        if node.op is Op.CAST and not node.value:
            return self.expression(node.args[0], needed)
        text, binding = self._operator(node) or (self._primary(node), _POSTFIX)
        return text if binding >= needed else f"({text})"

    def _operator(self, node: Node) -> tuple[str, int] | None:
        text, args, sign = self.expression, node.args, node.value
        match node.op:
            case Op.BINARY:
                level = _BINDING[sign]
                space = " " * (sign != ",")
                return f"{text(args[0], level)}{space}{sign} {text(args[1], level + 1)}", level
            case Op.ASSIGN:
                return f"{text(args[0], _PREFIX)} {sign} {text(args[1], _ARGUMENT)}", _ARGUMENT
            case Op.SELECT:
                level = _BINDING["?"]
                return (
                    f"{text(args[0], level + 1)} ? {text(args[1])} : {text(args[2], level)}",
                    level,
                )
            case Op.UNARY:
                return f"{sign}{text(args[0], _POSTFIX)}", _PREFIX
            case Op.STEP:
                return sign.replace("x", text(args[0], _POSTFIX)), _PREFIX
            case Op.DEREFERENCE | Op.ADDRESS:
                return f"{'&' if node.op is Op.ADDRESS else '*'}{text(args[0], _PREFIX)}", _PREFIX
            case Op.CAST:
                # Before a vector, `(float4)(v).x` would read as a part of a vector literal.
                level = _POSTFIX + 1 if node.type.is_vector else _PREFIX
                return f"({self._declarator(node.type.plain)}){text(args[0], level)}", _PREFIX
            case Op.COMPOUND if node.type.is_vector:
                return f"({self._declarator(node.type.plain)})({self._list(args[0].args)})", _PREFIX
        return None

    def _primary(self, node: Node) -> str:
        text, args = self.expression, node.args
        match node.op:
            case Op.LITERAL:
                return str(node.value)
            case Op.VARIABLE:
                return self._variable(node.value)
            case Op.BUILTIN:
                return f"{node.value}({self._list(args)})"
            case Op.CALL:
                return f"{self._names.get(node.value, node.value.name)}({self._list(args)})"
            case Op.BITCAST:
                return f"as_{self._declarator(node.type.plain)}({self._list(args)})"
            case Op.INDEX | Op.LANE:
                return f"{text(args[0], _POSTFIX)}[{text(args[1])}]"
            case Op.MEMBER if args[0].op is Op.DEREFERENCE:
                return f"{text(args[0].args[0], _POSTFIX)}->{node.value}"
            case Op.MEMBER | Op.SWIZZLE:
                return f"{text(args[0], _POSTFIX)}.{node.value}"
            case Op.LIST:
                return f"{{{self._list(args)}}}"
            case Op.DESIGNATED:
                return f"{node.value} = {self._list(args)}"
            case Op.COMPOUND:
                return f"({self._declarator(node.type, pointee=True)}){text(args[0])}"
            case Op.STATEMENTS:
                return f"({self._block(args[0])})"
            case Op.ASSERT:  # Unless a pass has written it out, it is off.
                return "((void)0)"
        return ""

    def _list(self, nodes: Iterable[Node]) -> str:
        return ", ".join([self.expression(each, _ARGUMENT) for each in nodes])

    def _variable(self, variable: Variable) -> str:
        if variable.initial and variable not in self._names:
            self._name(variable, variable.name)
            self._constants.append(self._statement(variable.declared(variable.initial)))
        return self._name(variable, variable.name)


def _attributes(attributes: Iterable[str]) -> list[str]:
    return [f"__attribute__(({each}))" for each in attributes]


def _contained(record: Record) -> Iterator[Record]:
    for name, type, _ in record.fields:
        while type.is_array:
            type = type.element
        if type.kind is Kind.RECORD and type.record:
            yield from [type.record] if name else _contained(type.record)
