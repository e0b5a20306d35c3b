"""Which memory each pointer may point into, whatever the order of the statements.

`const` proves nothing, since it can be cast away.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from focl.compiler import builtins
from focl.compiler.ir import CHANGES, LOADS, Function, Kernel, Node, Op, Variable, whole_of

Origin = Variable | None
"""A pointer parameter of the kernel for its array, any other variable for itself, or None for
memory that cannot be told."""


class _Holder(NamedTuple):
    """A pointer variable, or the result of a function."""

    of: Variable | Function


class Pointers:
    def __init__(self, kernel: Kernel) -> None:
        self._held: defaultdict[_Holder, set[Origin]] = defaultdict(set)
        self._flows: defaultdict[_Holder, list[_Holder]] = defaultdict(list)
        self._escaping: list[Node] = []
        self._accesses: list[tuple[Node, bool]] = []
        self._distances: list[tuple[Node, ...]] = []
        self._linked: set[Origin] = set()
        for parameter in kernel.function.parameters:
            self._held[_Holder(parameter)].add(parameter)
        for function in kernel.function.reachable():
            for node in function.body.walk():
                self._note(node, function)
        self._propagate()
        # The distance between two arrays leads from either into the other.
        for one, other in self._distances:
            if len(origins := self.origins(one) | self.origins(other)) > 1:
                self._linked |= origins

    def origins(self, pointer: Node) -> set[Origin]:
        """A null pointer has none."""
        found: set[Origin] = set()
        for source in _sources(pointer):
            found |= self._held[source] if isinstance(source, _Holder) else {source}
        return found

    def storage(self, place: Node) -> set[Origin]:
        whole = whole_of(place)
        if whole.op in LOADS:
            return self.origins(whole.args[0])
        return {whole.value if whole.op is Op.VARIABLE else None}

    def written(self) -> set[Origin]:
        """What the kernel may write through pointers."""
        found = {
            each for pointer, writes in self._accesses if writes for each in self.origins(pointer)
        }
        found |= self._linked
        if None in found:
            found.update(each for pointer in self._escaping for each in self.origins(pointer))
        return found

    def strays(self) -> bool:
        """Whether it may touch global memory that no parameter gives it."""
        pointers = (each for each, _ in self._accesses if each.type.element.space in ("global", ""))
        known = (None not in self.origins(each) or each.op is Op.LITERAL for each in pointers)
        return bool(self._linked) or not all(known)

    def _note(self, node: Node, function: Function) -> None:
        match node.op:
            case Op.DECLARE if node.args and node.value.type.is_pointer:
                self._assign(node.value, node.args[0])
            case Op.ASSIGN if node.value == "=" and node.type.is_pointer:
                if node.args[0].op is Op.VARIABLE:
                    self._assign(node.args[0].value, node.args[1])
                else:
                    self._escaping.append(node.args[1])
            case Op.CALL:
                for parameter, argument in zip(node.value.parameters, node.args, strict=False):
                    self._assign(parameter, argument)
            case Op.RETURN if node.args:
                self._assign(function, node.args[0])
            case Op.ADDRESS if node.args[0].op is Op.VARIABLE and node.args[0].type.is_pointer:
                self._held[_Holder(node.args[0].value)].add(None)
                self._escaping.append(node.args[0])
            case Op.INDEX | Op.DEREFERENCE if node.args[0].type.is_pointer:
                self._accesses.append((node.args[0], False))
            case Op.BUILTIN:
                self._accesses += [
                    (argument, not builtins.only_reads(node.value, place))
                    for place, argument in enumerate(node.args)
                    if argument.type.is_address
                ]
            case Op.BINARY if node.value == "-":
                addresses = tuple(filter(None, map(_address_in, node.args)))
                self._distances += [addresses] * (len(addresses) == 2)
            case Op.LIST | Op.DESIGNATED | Op.BITCAST | Op.CAST if not (
                node.op is Op.CAST and node.type.is_pointer
            ):
                self._escaping += [each for each in node.args if each.type.is_address]
        if node.op in CHANGES and (whole := whole_of(node.args[0])).op in LOADS:
            self._accesses.append((whole.args[0], True))

    def _assign(self, target: Variable | Function, pointer: Node) -> None:
        for source in _sources(pointer):
            if isinstance(source, _Holder):
                self._flows[source].append(_Holder(target))
            else:
                self._held[_Holder(target)].add(source)

    def _propagate(self) -> None:
        pending = [(holder, origin) for holder, held in self._held.items() for origin in held]
        while pending:
            holder, origin = pending.pop()
            for target in self._flows.get(holder, ()):
                if origin not in self._held[target]:
                    self._held[target].add(origin)
                    pending.append((target, origin))


def _address_in(value: Node) -> Node | None:
    while value.op is Op.CAST and not value.type.is_address:
        value = value.args[0]
    return value if value.type.is_address else None


def _sources(pointer: Node) -> Iterator[_Holder | Origin]:
    args = pointer.args
    if pointer.type.is_array or pointer.op is Op.ADDRESS:
        whole = whole_of(args[0] if pointer.op is Op.ADDRESS else pointer)
        if whole.op in LOADS:
            yield from _sources(whole.args[0])
        else:
            yield whole.value if whole.op is Op.VARIABLE and not whole.type.is_pointer else None
        return
    if not pointer.type.is_pointer or is_null(pointer):
        return
    if pointer.op in (Op.VARIABLE, Op.CALL):
        yield _Holder(pointer.value)
    elif operands := carried_pointers(pointer):
        for operand in operands:
            yield from _sources(operand)
    else:
        yield None


def carried_pointers(pointer: Node) -> tuple[Node, ...]:
    """The operands into whose memory the result points, if that can be told."""
    args = pointer.args
    match pointer.op:
        case Op.BINARY if pointer.value == ",":
            return args[1:]
        case Op.ASSIGN if pointer.value == "=":
            return args[1:]
        case Op.BINARY | Op.CAST | Op.ASSIGN | Op.STEP:
            return tuple(each for each in args if each.type.is_address)
        case Op.SELECT:
            return args[1:]
    return ()


def is_null(pointer: Node) -> bool:
    while pointer.op is Op.CAST:
        pointer = pointer.args[0]
    return pointer.op is Op.LITERAL and pointer.value in ("0", "((void *)0)")
