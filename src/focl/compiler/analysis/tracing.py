"""Following a kernel for all its items at once, to list its accesses and its arithmetic."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from focl.compiler import builtins
from focl.compiler.analysis.forms import Axis, Form, Region, TooLargeError
from focl.compiler.analysis.ranges import changed_in, exposed_in
from focl.compiler.analysis.values import Pointer, Unknown, Value, applied, fitted, where_true
from focl.compiler.builtins import Builtin
from focl.compiler.ir import CHANGES, LOADS, LOOPS, PARTS, Function, Node, Op, Variable, whole_of
from focl.compiler.types import Type

_MOST_TURNS_FOLLOWED = 64
_MOST_REGIONS = 64
_MOST_STEPS = 200_000
_FREE = re.compile(r"convert_|is[a-z]+$|select|bitselect|shuffle|signbit|f?abs|copysign")
_VECTOR_ACCESS = re.compile(r"v(load|store)(a?_half)?(\d*)")


class Scope(NamedTuple):
    """Where something happens: for which items and turns of loops, and whether that is sure."""

    axes: tuple[Axis, ...]
    regions: list[Region]
    doubt: Unknown | None = None


class Access(NamedTuple):
    target: Pointer | Unknown
    nbytes: int
    writes: bool
    scope: Scope
    line: int


class Arithmetic(NamedTuple):
    type: str
    count: int  # type: ignore[assignment]
    scope: Scope
    node: Node


class Geometry(NamedTuple):
    ids: Sequence[Form]
    """Counted from the offset."""
    offset: Sequence[int]
    size: Sequence[int]
    local: Sequence[int] | None


class Trace:
    """Raises `SplitNeededError` or `TooLargeError`."""

    def __init__(
        self, function: Function, arguments: Sequence[Value], geometry: Geometry, scope: Scope
    ) -> None:
        self.accesses: list[Access] = []
        self.arithmetic: list[Arithmetic] = []
        self._geometry = geometry
        self._scope = scope
        self._values: dict[Variable, Value] = {}
        self._exposed = {x for each in function.reachable() for x in exposed_in(each.body)}
        self._returned: list[tuple[Scope, Value]] = []
        self._steps = 0
        self._call(function, arguments)

    def _call(self, function: Function, arguments: Sequence[Value]) -> Value:
        outer, scope, self._returned = self._returned, self._scope, []
        self._values.update(zip(function.parameters, arguments, strict=True))
        if any(each.op is Op.GOTO for each in function.body.walk()):
            self._in_doubt(Unknown.OPAQUE, function.body)
        else:
            self._run(function.body)
        results = {value for _, value in self._returned}
        self._returned, self._scope = outer, scope
        return results.pop() if len(results) == 1 else applied("", *results)

    def _run(self, node: Node) -> None:
        if not self._scope.regions:
            return
        match node.op:
            case Op.BLOCK:
                for each in node.args:
                    self._run(each)
            case Op.DECLARE:
                self._values[node.value] = (
                    self._value(node.args[0]) if node.args else Unknown.OPAQUE
                )
            case Op.IF:
                self._branch(*node.args)
            case Op.LOOP:
                self._loop(node)
            case Op.DO | Op.SWITCH:
                self._in_doubt(Unknown.OPAQUE, *node.args)
            case Op.RETURN | Op.CONTINUE | Op.BREAK | Op.GOTO:
                if node.op is Op.RETURN:
                    self._returned += [(self._scope, self._value(each)) for each in node.args]
                if not self._scope.doubt:
                    self._scope = self._scope._replace(regions=[])
            case _:
                self._value(node)

    def _branch(self, condition: Node, *arms: Node) -> Value:
        """Returns the value, if the arms are expressions."""
        test, scope = self._truth(condition), self._scope
        if isinstance(test, Unknown):
            self._in_doubt(test, *arms)
            return test
        before, ends, remaining, results = self._values, [], [], []
        for arm, wanted in zip(arms, (True, False), strict=True):
            self._values = dict(before)
            self._scope = scope._replace(regions=self._part(test, scope.regions, wanted))
            is_statement = arm.op in (Op.BLOCK, Op.NOTHING) or not self._scope.regions
            results.append(Form() if is_statement else self._value(arm))
            if is_statement:
                self._run(arm)
            ends += [self._values] * bool(self._scope.regions)
            remaining += self._scope.regions
            scope = scope._replace(doubt=self._scope.doubt)
        self._values = ends[0] if len(ends) == 1 else before
        for variable in before if len(ends) == 2 else ():
            before[variable] = _chosen(test, *(each[variable] for each in ends))
        self._scope = scope._replace(regions=remaining) if _jumps(*arms) else scope
        return _chosen(test, *results)

    def _part(self, test: Form, regions: list[Region], wanted: bool = True) -> list[Region]:
        if len(found := where_true(test, regions, wanted)) > _MOST_REGIONS:
            raise TooLargeError
        return found

    def _in_doubt(self, why: Unknown, *code: Node) -> None:
        """For code that may run any number of times."""
        scope, why = self._scope, self._scope.doubt or why
        changed = dict.fromkeys(changed_in(*code), why)
        for each in code:
            self._scope = scope._replace(doubt=why)
            self._values |= changed
            self._run(each)
        self._values |= changed
        self._scope = scope._replace(doubt=why) if _jumps(*code) else scope

    def _loop(self, loop: Node) -> None:
        condition, _, body = loop.args
        leaves = any(each.op in (Op.BREAK, Op.RETURN) for each in _jumps(body))
        if not leaves and (self._counted(loop) or self._unrolled(loop)):
            return
        with self._aside():
            test = self._truth(condition)
        exits = [each.args[0] for each in body.walk() if each.op is Op.IF and _jumps(each)]
        on_data = any(x.type.is_float or x.op in LOADS for each in exits for x in each.walk())
        why = Unknown.DATA if on_data or test is Unknown.DATA else Unknown.OPAQUE
        self._in_doubt(why, _one_turn(loop))

    def _counted(self, loop: Node) -> bool:
        """A loop whose variables go up by the same amounts in each turn becomes an axis."""
        condition, step, body = loop.args
        scope, changed = self._scope, changed_in(loop) & self._values.keys()
        first = {each: self._values[each] for each in changed}
        with self._aside():
            self._values |= dict.fromkeys(changed, Unknown.OPAQUE)
            gains = {x: gain for x in changed if (gain := self._gain(x, loop)) is not None}

        def at(turn: Form) -> dict[Variable, Value]:
            moved = {x: _moved(first[x], applied("*", turn, gain)) for x, gain in gains.items()}
            return dict.fromkeys(changed, Unknown.OPAQUE) | moved

        with self._aside():
            self._values |= at(Form.of(turn := Axis(1 << 31)))
            test = self._truth(condition)
        if not isinstance(test, Form) or not (parts := self._part(test, [()])):
            return isinstance(test, Form)
        tests, *others = parts
        slopes = [(each, each.factor_of(turn)) for each in tests]
        starts = [((each - Form.of(turn) * n).bounds()[0], n) for each, n in slopes if n > 0]
        limits = [-(int(lowest) // slope) for lowest, slope in starts if lowest > -math.inf]
        if others or not limits or any(slope < 0 for _, slope in slopes):
            return False
        if (turns := min(limits)) > 0:
            self._values |= at(Form.of(turn := Axis(turns)))
            self._scope = scope._replace(axes=(*scope.axes, turn))
            test = self._truth(condition)
            assert isinstance(test, Form)
            self._scope = self._scope._replace(regions=self._part(test, scope.regions))
            self._turn(step, body)
            self._values |= dict.fromkeys(changed, Unknown.OPAQUE)
        self._scope = scope
        return True

    def _gain(self, variable: Variable, loop: Node) -> Value | None:
        """What each turn adds to a variable, if it does that once and for certain."""
        _, step, body = loop.args
        changes = [x for x in loop.walk() if x.op in CHANGES and x.args[0].value is variable]
        certain = [*step.walk(), *(() if _jumps(body) else body.args)]
        if len(changes) != 1 or (change := changes[0]) not in certain:
            return None
        sign = change.value.strip("x=")[:1]
        amount = self._value(change.args[1]) if change.op is Op.ASSIGN else Form(1)
        if change.value == "=":  # As in i = i + 2.
            with self._aside():
                self._values[variable] = own = Form.of(Axis(1 << 30))
                amount, sign = applied("-", self._value(change.args[1]), own), "+"
            amount = amount if isinstance(amount, Form) and not amount.terms else Unknown.OPAQUE
        if sign not in ("+", "-") or not isinstance(amount, Form):
            return None
        return amount * _element_size(variable.type) * (1 if sign == "+" else -1)

    def _unrolled(self, loop: Node) -> bool:
        """A short loop whose course is the same for all items is followed turn by turn."""
        condition, step, body = loop.args
        values, lengths = dict(self._values), (len(self.accesses), len(self.arithmetic))
        for _ in range(_MOST_TURNS_FOLLOWED):
            if not isinstance(test := self._truth(condition), Form) or test.terms:
                break
            if not test.constant:
                return True
            self._turn(step, body)
        self._values = values
        del self.accesses[lengths[0] :], self.arithmetic[lengths[1] :]
        return False

    def _turn(self, step: Node, body: Node) -> None:
        scope = self._scope
        self._run(body)
        self._scope = scope
        self._run(step)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Try something out, and leave no trace."""
        kept = self._values, self.accesses, self.arithmetic, self._scope
        self._values, self.accesses, self.arithmetic = dict(self._values), [], []
        yield
        self._values, self.accesses, self.arithmetic, self._scope = kept

    def _truth(self, condition: Node) -> Form | Unknown:
        value = Form(1) if condition.op is Op.NOTHING else self._value(condition)
        return Form(1) if isinstance(value, Pointer) else value

    def _value(self, node: Node) -> Value:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooLargeError
        value = self._evaluate(node)
        if node.type.is_float or node.type.is_vector:
            return Unknown.DATA if node.type.is_float else applied("", value)
        return fitted(value, node.type) if node.op in (Op.BINARY, Op.CAST) else value

    def _evaluate(self, node: Node) -> Value:
        match node.op:
            case Op.LITERAL:
                return _literal(node.value)
            case Op.VARIABLE if node.value.initial and not node.type.is_array:
                return self._value(node.value.initial)
            case Op.VARIABLE:
                is_known = node.value in self._values and node.value not in self._exposed
                return self._values[node.value] if is_known else Unknown.OPAQUE
            case Op.CAST:
                return self._value(node.args[0])
            case Op.ADDRESS:
                return self._address(node.args[0])
            case Op.INDEX | Op.DEREFERENCE | Op.MEMBER | Op.SWIZZLE | Op.LANE:
                if node.type.is_array:
                    return self._address(node)
                self._touch(node, False)
                return Unknown.DATA
            case Op.ASSIGN | Op.STEP:
                return self._change(node)
            case Op.SELECT if not node.args[0].type.is_vector:
                return self._branch(*node.args)
            case Op.BINARY:
                return self._binary(node)
            case Op.UNARY:
                operand = self._truth(node.args[0])
                sign, other = {"!": ("==", 0), "~": ("^", -1), "-": ("*", -1)}.get(
                    node.value, ("+", 0)
                )
                return applied(sign, operand, Form(other))
            case Op.CALL:
                return self._call(node.value, [*map(self._value, node.args)])
            case Op.BUILTIN:
                return self._builtin(node, [*map(self._value, node.args)])
            case Op.STATEMENTS:
                self._run(node.args[0])
                return Unknown.OPAQUE
        return applied("", *map(self._value, node.args))

    def _binary(self, node: Node) -> Value:
        left, right = node.args
        if node.value in ("&&", "||") and not node.type.is_vector:
            test, scope = self._truth(left), self._scope
            if isinstance(test, Unknown):
                self._in_doubt(test, right)
                return test
            self._scope = scope._replace(
                regions=self._part(test, scope.regions, node.value == "&&")
            )
            other, self._scope = self._truth(right) if self._scope.regions else test, scope
            return applied(node.value, test, other)
        return self._operation(node, node.value, self._value(left), self._value(right))

    def _operation(self, node: Node, sign: str, left: Value, right: Value) -> Value:
        if sign == ",":
            return right
        widest = max((node, *node.args), key=lambda each: each.type.is_float and each.type.size)
        if widest.type.is_float and sign in ("+", "-", "*", "/"):
            self._count(node, widest.type)
        if not node.type.is_pointer:
            if Form() in (left, right):  # A pointer may be compared with null.
                left, right = (Form(1) if isinstance(x, Pointer) else x for x in (left, right))
            return applied(sign, left, right)
        pointer, count = (left, right) if node.args[0].type.is_address else (right, left)
        size = _element_size(node.type)
        return _moved(pointer, applied("*", count, Form(size if sign == "+" else -size)))

    def _change(self, node: Node) -> Value:
        place, sign = node.args[0], node.value.strip("x=")[: 2 if node.op is Op.ASSIGN else 1]
        value = self._value(node.args[1]) if node.op is Op.ASSIGN else Form(1)
        if place.op is not Op.VARIABLE:
            self._touch(place, True, also_reads=bool(sign))
            if (whole := whole_of(place)).op is Op.VARIABLE:
                self._values[whole.value] = Unknown.DATA
        old = self._value(place) if place.op is Op.VARIABLE else Unknown.DATA
        value = self._operation(node, sign, old, value) if sign else value
        if place.op is Op.VARIABLE:
            self._values[place.value] = value
        return old if node.value.startswith("x") else value

    def _address(self, place: Node) -> Value:
        if place.op in LOADS:
            index = self._value(place.args[1]) if place.op is Op.INDEX else Form()
            return _moved(self._value(place.args[0]), applied("*", index, Form(place.type.size)))
        if place.op in PARTS:
            self._address(place.args[0])
        return Unknown.OPAQUE

    def _touch(self, place: Node, writes: bool, *, also_reads: bool = False) -> None:
        """A part of a struct or a vector counts as the whole element."""
        if (whole := whole_of(place)).op not in LOADS:
            while place is not whole:
                [*map(self._value, place.args[1:])]
                place = place.args[0]
            self._value(whole)
            return
        address = self._address(whole)
        for each in (False, True) if also_reads else (writes,):
            self._access(address, whole.args[0].type, whole.type.size, each, whole.line)

    def _access(self, target: Value, pointer: Type, nbytes: int, writes: bool, line: int) -> None:
        space = pointer.element.space
        is_table = space == "constant" and not isinstance(target, Pointer)
        if space in ("global", "constant") and not is_table and not isinstance(target, Form):
            self.accesses.append(Access(target, nbytes, writes, self._scope, line))

    def _count(self, node: Node, type: Type, times: int = 1) -> None:
        self.arithmetic.append(Arithmetic(type.name, times * type.length, self._scope, node))

    def _builtin(self, node: Node, given: list[Value]) -> Value:
        name, kind = node.value, builtins.kind_of(node.value)
        if name.startswith("get_") and kind is not Builtin.READ:
            return self._asked(name, given)
        if found := _VECTOR_ACCESS.match(name):
            pointer = node.args[-1].type
            nbytes = int(found[3] or 1) * pointer.element.size
            target = _moved(given[-1], applied("*", given[-2], Form(nbytes)))
            self._access(target, pointer, nbytes, found[1] == "store", node.line)
        elif name.startswith(("read_image", "write_image", "async_work")):
            self.accesses.append(Access(Unknown.OPAQUE, 1, False, self._scope, node.line))
        elif kind is Builtin.ATOMIC and node.args and node.args[0].type.is_pointer:
            pointer = node.args[0].type
            for writes in (False, True):
                self._access(given[0], pointer, pointer.element.size, writes, node.line)
        elif kind in builtins.PURE and node.args:
            if not (type := node.args[0].type).is_float:
                return applied(name, *given)
            if not _FREE.match(name):
                self._count(node, type, 1 + (name in ("fma", "mad", "dot", "length", "distance")))
        return Unknown.DATA

    def _asked(self, name: str, given: list[Value]) -> Value:
        ids, offset, size, local = self._geometry
        if name == "get_work_dim":
            return Form(len(size))
        if len(given) != 1 or not isinstance(given[0], Form) or given[0].terms:
            return Unknown.OPAQUE
        if (axis := given[0].constant) >= len(size):
            return Form(int(name.endswith(("size", "groups"))))
        group: Value = Form(local[axis]) if local else Unknown.OPAQUE
        answers: dict[str, tuple[str, Value, Value]] = {
            "get_global_id": ("+", ids[axis], Form(offset[axis])),
            "get_global_size": ("+", Form(size[axis]), Form()),
            "get_global_offset": ("+", Form(offset[axis]), Form()),
            "get_local_size": ("+", group, Form()),
            "get_local_id": ("%", ids[axis], group),
            "get_group_id": ("/", ids[axis], group),
            "get_num_groups": ("/", Form(size[axis]), group),
        }
        return applied(*answers[name]) if name in answers else Unknown.OPAQUE


def _one_turn(loop: Node) -> Node:
    """A loop's parts as one block, out of which only a `return` leads."""
    condition, step, body = loop.args
    return Node(Op.DO, args=(Node(Op.BLOCK, args=(condition, body, step)),))


def _jumps(*code: Node, is_nested: bool = False) -> list[Node]:
    """Those that lead out of this code."""
    found = []
    for node in code:
        if node.op is Op.RETURN or (node.op in (Op.BREAK, Op.CONTINUE) and not is_nested):
            found.append(node)
        elif node.op in (Op.BLOCK, Op.IF, Op.SWITCH, *LOOPS):
            found += _jumps(*node.args, is_nested=is_nested or node.op in (Op.SWITCH, *LOOPS))
    return found


def _chosen(test: Form, one: Value, other: Value) -> Value:
    if one == other or not test.terms:
        return one if test.constant or test.terms else other
    if isinstance(one, Pointer) and isinstance(other, Pointer) and one.place == other.place:
        return _moved(one._replace(offset=Form()), applied("?", test, one.offset, other.offset))
    return applied("?", test, one, other)


def _moved(start: Value, distance: Value) -> Value:
    if isinstance(start, Pointer) and isinstance(distance, Form):
        return start._replace(offset=start.offset + distance)
    return applied("+", start, distance)


def _element_size(type: Type) -> int:
    return type.element.size if type.is_pointer else 1


def _literal(text: str) -> Value:
    digits = text.strip("()").rstrip("uUlL")
    try:
        return Form(int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0))
    except ValueError:
        return Form(int(text == "true")) if text in ("true", "false") else Unknown.OPAQUE
