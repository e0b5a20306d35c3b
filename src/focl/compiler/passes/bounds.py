"""Bounds checks. `Report` must follow.

Each pointer variable, and each pointer parameter of a helper, has a *shadow* that holds the bounds
of its array and is assigned whenever the pointer is.
"""

import re
from dataclasses import replace
from enum import Enum, auto

import msgspec

from focl.compiler import builtins, failure, ir
from focl.compiler.analysis.pointers import Pointers, is_null
from focl.compiler.analysis.ranges import assigned_in, counting, exposed_in
from focl.compiler.builtins import Builtin
from focl.compiler.interface import Hidden, RefusalError, Site
from focl.compiler.ir import CHANGES, LOADS, LOOPS, PARTS, Function, Kernel, Node, Op, Variable
from focl.compiler.passes.base import Pass
from focl.compiler.passes.reporting import PATH, STATE, STOPPED
from focl.compiler.printer import print_expression
from focl.compiler.types import CHAR, INT, LONG, ULONG, VOID, Kind, Type, opaque

_BOUNDS = opaque("focl_bounds")
_RETURNED = ir.member(ir.dereference(STATE.node), "returned", _BOUNDS)
_VECTOR = re.compile(r"v(?:load|store)(a?)(?:_half)?(\d*)(?:_rt[enpz])?")
_CHECKED = (*builtins.PURE, Builtin.ATOMIC)
_WIDEST = 128
_ZEROS = Variable(
    "focl_zeros",
    Type(Kind.ARRAY, "", _WIDEST, CHAR._replace(space="constant")),
    (f"aligned({_WIDEST})",),
    ir.literal("{0}"),
)


class CheckBounds(Pass, frozen=True):
    fuelled: bool = False
    """Loops that might not end are cut short even before anything has failed."""

    def __call__(self, kernel: Kernel) -> Kernel:
        return _Checker(kernel, self.fuelled).kernel()


class _Use(Enum):
    LOAD = auto()
    STORE = auto()
    ADDRESS = auto()
    """Only an address is taken, which may rightly lie past the end."""


def _extent(start: Node | int, size: Node | int, name: int) -> Node:
    return ir.builtin("focl_extent", _BOUNDS, start, size, name)


def _address_of(pointer: Node) -> Node:
    return ir.builtin("focl_address", ULONG, pointer)


_UNKNOWN = _extent(0, ir.literal("~0UL", ULONG), 0)


class _Checker:
    def __init__(self, kernel: Kernel, fuelled: bool) -> None:
        self._kernel = kernel
        self._fuelled = fuelled
        self._pointers = Pointers(kernel)
        self._sites = list(kernel.legend.sites)
        self._arrays = {"a null pointer": 0}
        self._unchecked: set[tuple[int, str]] = set()
        self._checked: dict[Function, Function] = {}
        self._function = kernel.function
        self._shadows: dict[Variable, Variable] = {}
        self._temporaries: list[Variable] = []
        self._labels: set[str] = set()
        self._exposed: set[Variable] = set()
        self._assigned = assigned_in(kernel.function.body)

    def kernel(self) -> Kernel:
        kernel = self._kernel
        for function in kernel.function.reachable():
            self._checked[function] = self._check(function)
        hidden, extents = {}, []
        for place, parameter in enumerate(kernel.parameters):
            if parameter.type.is_pointer:
                size = hidden[Hidden("nbytes", place, "Q")] = Variable(f"focl_size_{place}", ULONG)
                extent = _extent(_address_of(parameter.node), size.node, self._name(parameter.name))
                extents.append(self._shadow(parameter).declared(extent))
        legend = msgspec.structs.replace(
            kernel.legend,
            sites=tuple(self._sites),
            arrays=tuple(self._arrays),
            unchecked=tuple(sorted(self._unchecked)),
        )
        function = replace(self._checked[kernel.function], parameters=kernel.function.parameters)
        return (
            replace(kernel, function=function, legend=legend)
            .starting_with(*extents)
            .with_hidden(hidden)
        )

    def _check(self, function: Function) -> Function:
        self._function, self._temporaries, self._labels = function, [], set()
        self._exposed = exposed_in(function.body)
        body = self._value(function.body)
        declarations = [each.declared(_UNKNOWN) for each in self._temporaries]
        shadows = [self._shadow(each) for each in function.parameters if each.type.is_pointer]
        parameters = (*function.parameters, *shadows)
        return replace(function, parameters=parameters, body=ir.block(*declarations, body))

    def _shadow(self, pointer: Variable) -> Variable:
        return self._shadows.setdefault(pointer, Variable(f"focl_of_{pointer.name}", _BOUNDS))

    def _temporary(self) -> Node:
        self._temporaries.append(Variable("focl_bounds_of", _BOUNDS))
        return self._temporaries[-1].node

    def _name(self, array: str) -> int:
        return self._arrays.setdefault(array, len(self._arrays))

    def _site(self, node: Node, element: int) -> list[Node | int]:
        """The first arguments of a check."""
        self._sites.append(Site(node.line, self._function.name, None, element))
        return [STATE.node, len(self._sites) - 1, PATH.node]

    def _value(self, node: Node) -> Node:
        """A statement or an expression, with its accesses checked."""
        if node.type.is_address and node.op not in (Op.LIST, Op.COMPOUND):
            return self._pointer(node)[0]
        return self._operation(node)

    def _operation(self, node: Node) -> Node:
        args = node.args
        if node.op in (*LOADS, *PARTS):
            return self._place(node, _Use.LOAD)[0]
        if node.op in CHANGES:
            return self._store(node)
        if node.op is Op.DECLARE and node.value.type.is_pointer:
            self._temporaries.append(shadow := self._shadow(node.value))
            return node.with_args(
                *(self._kept_in(shadow.node, node.value.type, each) for each in args)
            )
        if node.op is Op.DECLARE and node.value.type.space == "constant":
            return node
        if node.op is Op.RETURN and self._function.result.is_pointer:
            return node.with_args(self._kept_in(_RETURNED, self._function.result, args[0]))
        if node.op is Op.CALL:
            return self._call(node)
        if node.op is Op.BUILTIN:
            return self._builtin(node)
        if node.op is Op.LABEL:
            self._labels.add(node.value)
        if node.op is Op.GOTO and node.value in self._labels:  # It makes a loop.
            return ir.when(self._has_fuel(), node)
        checked = node.with_args(*map(self._value, args))
        return self._with_fuel(checked) if node.op in LOOPS and not self._ends(node) else checked

    def _store(self, node: Node) -> Node:
        place, values = self._place(node.args[0], _Use.STORE)[0], [*map(self._value, node.args[1:])]
        if node.type.kind is not Kind.RECORD:  # Clang works out any other value before its place.
            return node.with_args(place, *values)
        value = Variable("focl_record_value", node.type.plain)
        return ir.statements(value.declared(values[0]), node.with_args(place, value.node))

    def _place(self, node: Node, use: _Use) -> tuple[Node, Node]:
        """A place, and the bounds of the array that it lies in."""
        if node.op in PARTS:
            whole, bounds = self._place(node.args[0], use)
            return node.with_args(whole, *map(self._value, node.args[1:])), bounds
        if node.op is Op.VARIABLE and not node.type.is_pointer:
            start = _address_of(ir.address(node))
            return node, _extent(start, node.type.size, self._name(node.value.name))
        if node.op not in LOADS:
            return (node if node.op is Op.VARIABLE else self._operation(node)), _UNKNOWN
        base = node.args[0]
        if base.type.is_array and base.type.length and use is not _Use.ADDRESS:
            return self._element(node, use), _UNKNOWN
        pointer, bounds = self._pointer(base)
        place = node.with_args(pointer, *map(self._value, node.args[1:]))
        if use is _Use.ADDRESS:
            return place, bounds
        address = Node(Op.BINARY, node.type.pointer, place.args, "+") if node.args[1:] else pointer
        return ir.dereference(self._guarded(node, base, address, bounds, 1, use)), bounds

    def _element(self, node: Node, use: _Use) -> Node:
        """Of an array whose length is known."""
        array, *index = node.args
        checked = [
            ir.builtin(
                "focl_index",
                LONG,
                *self._site(node, 1),
                self._value(each),
                array.type.length,
                self._name(print_expression(array)),
            )
            for each in index
        ]
        place = node.with_args(self._place(array, _Use.LOAD)[0], *checked)
        if use is _Use.LOAD or node.type.space != "global":
            return place
        at = Variable("focl_at", node.type.pointer)
        chosen = ir.select(STOPPED, self._sink(at.type), at.node)
        return ir.dereference(ir.statements(at.declared(ir.address(place)), chosen))

    def _guarded(
        self, access: Node, original: Node, pointer: Node, bounds: Node, count: int, use: _Use
    ) -> Node:
        """`pointer`, or a harmless one if `count` elements there may not be touched."""
        type = pointer.type.plain
        if is_unknown := None in self._pointers.origins(original) or bounds is _UNKNOWN:
            self._unchecked.add((access.line, print_expression(access)))
        at, offset = Variable("focl_at", type), Variable("focl_offset", ULONG)
        distance = ir.binary("-", _address_of(at.node), ir.member(bounds, "start", ULONG))
        nbytes = count * _size_of(type.element)
        site = self._site(access, _size_of(type.element))
        skips = ir.builtin("focl_is_outside", INT, *site, bounds, offset.node, nbytes)
        space = type.element.space
        if space == "global":
            other = self._sink(type)
            if use is _Use.STORE or is_unknown:
                skips = ir.binary(",", skips, STOPPED)
        elif space == "constant" and nbytes <= _WIDEST:
            other = ir.cast(type, _ZEROS.node)
        else:  # The array's start is the one place that is known to exist in its address space.
            bytes_ = ir.cast(CHAR._replace(space=space).pointer, at.node)
            other = ir.cast(type, ir.binary("-", bytes_, offset.node))
        chosen = ir.select(skips, other, at.node)
        return ir.statements(at.declared(pointer), offset.declared(distance), chosen)

    def _sink(self, type: Type) -> Node:
        if type.element.size > failure.SINK_BYTES:
            raise RefusalError(f"a struct of more than {failure.SINK_BYTES} bytes")
        return ir.cast(type, ir.builtin("focl_sink", VOID.pointer, STATE.node))

    def _pointer(self, node: Node) -> tuple[Node, Node]:
        """A pointer, and its bounds, which hold once it has been evaluated."""
        args = node.args
        if is_null(node):
            return node, _extent(0, 0, 0)
        if node.op is Op.ADDRESS:
            place, bounds = self._place(args[0], _Use.ADDRESS)
            return node.with_args(place), bounds
        if node.type.is_array and node.op in (Op.VARIABLE, *LOADS, *PARTS):
            return self._place(node, _Use.ADDRESS)
        if node.op is Op.VARIABLE:
            is_known = node.value not in self._exposed and not node.value.initial
            return node, self._shadow(node.value).node if is_known else _UNKNOWN
        if node.op in CHANGES and args[0].op is Op.VARIABLE:
            bounds = self._pointer(args[0])[1]
            if node.value == "=" and bounds is not _UNKNOWN:
                return node.with_args(args[0], self._kept_in(bounds, node.type, args[1])), bounds
            return self._store(node), bounds
        if node.op is Op.SELECT:
            bounds = self._temporary()
            choices = [self._kept_in(bounds, node.type, each) for each in args[1:]]
            return node.with_args(self._value(args[0]), *choices), bounds
        if node.op is Op.CALL:
            bounds = self._temporary()
            return _then(node.type, self._call(node), ir.assign(bounds, _RETURNED)), bounds
        if node.op in (Op.CAST, Op.BINARY) and any(each.type.is_address for each in args):
            pairs = [
                self._pointer(each) if each.type.is_address else (self._value(each), None)
                for each in args
            ]
            bounds = [each for _, each in pairs if each][-1]
            return node.with_args(*(each for each, _ in pairs)), bounds
        return self._operation(node), _UNKNOWN

    def _kept_in(self, shadow: Node, type: Type, pointer: Node) -> Node:
        """A pointer that also leaves its bounds in `shadow`."""
        checked, bounds = self._pointer(pointer.args[0] if pointer.op is Op.LIST else pointer)
        return _then(type, checked, ir.assign(shadow, bounds))

    def _call(self, call: Node) -> Node:
        arguments, shadows = [], []
        for parameter, argument in zip(call.value.parameters, call.args, strict=True):
            if parameter.type.is_pointer:
                argument, bounds = self._pointer(argument)
                shadows.append(bounds)
            arguments.append(argument if parameter.type.is_pointer else self._value(argument))
        return call.with_args(*arguments, *shadows).with_value(self._checked[call.value])

    def _builtin(self, call: Node) -> Node:
        name, kind = call.value, builtins.kind_of(call.value)
        places = [place for place, each in enumerate(call.args) if each.type.is_address]
        shape = _VECTOR.fullmatch(name)
        if not places or not (shape or kind in _CHECKED):
            if name.startswith("async_"):
                self._unchecked.add((call.line, print_expression(call)))
            checked = call.with_args(*map(self._value, call.args))
            has_effect = kind in (Builtin.PRINT, Builtin.WRITE)
            nothing = ir.cast(call.type, ir.literal(0))
            return ir.select(STOPPED, nothing, checked) if has_effect else checked
        # The other arguments come first, since one of them may stop the item.
        others = {
            place: Variable("focl_argument", each.type.plain)
            for place, each in enumerate(call.args)
            if place not in places
        }
        before = [each.declared(self._value(call.args[place])) for place, each in others.items()]
        arguments = {place: each.node for place, each in others.items()}
        for place in places:
            pointer, bounds = self._pointer(call.args[place])
            count = int(shape[2] or 1) if shape else 1
            if shape:
                stride = 4 if shape[1] and count == 3 else count
                pointer = pointer + arguments[place - 1] * stride
                arguments[place - 1] = ir.literal(0)
            use = _Use.LOAD if kind is Builtin.READ else _Use.STORE
            arguments[place] = self._guarded(call, call.args[place], pointer, bounds, count, use)
        return ir.statements(
            *before, call.with_args(*(each for _, each in sorted(arguments.items())))
        )

    def _ends(self, loop: Node) -> bool:
        """Whether a loop counts up to a parameter or a literal, which no failure can change."""
        count = counting(loop, self._exposed)
        given = set(self._kernel.parameters) - self._assigned
        return count is not None and all(
            node.op not in LOADS
            and not node.type.is_float
            and (node.op is not Op.VARIABLE or node.value in given)
            for node in count.bound.walk()
        )

    def _with_fuel(self, loop: Node) -> Node:
        parts, place = list(loop.args), int(loop.op is Op.DO)
        parts[place] = (
            self._has_fuel()
            if parts[place].op is Op.NOTHING
            else ir.binary("&", ir.negation(ir.negation(parts[place])), self._has_fuel())
        )
        return loop.with_args(*parts)

    def _has_fuel(self) -> Node:
        return ir.builtin("focl_has_fuel", INT, STATE.node, int(self._fuelled))


def _then(type: Type, value: Node, afterwards: Node) -> Node:
    kept = Variable("focl_pointer", type.plain)
    return ir.statements(kept.declared(value), afterwards, kept.node)


def _size_of(element: Type) -> int:
    return 4 if element.name.startswith("atomic_") and "long" not in element.name else element.size
