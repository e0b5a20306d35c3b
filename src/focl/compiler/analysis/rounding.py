"""The operations whose rounding a compiler may change when the code around them changes.

`a * b + c` in one expression is fused, or not, by the compiler's front end, and so alike in every
form of a kernel. That leaves three kinds of *site*:

- a call of an approximate built-in function;
- a product or quotient that reaches a sum in some other way, which some compilers fuse if they can;
- arithmetic on values that are constant on some paths only, as unrolling may get it folded.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from focl.compiler import builtins
from focl.compiler.analysis.flow import Flow, Vertex, reach
from focl.compiler.analysis.pointers import Pointers
from focl.compiler.analysis.ranges import changed_in, split_guards
from focl.compiler.builtins import Builtin
from focl.compiler.ir import LOOPS, Kernel, Node, Op, Variable, integer_of

_BRANCHES = (Op.IF, Op.SWITCH, Op.SELECT)
_JUMPS = (Op.CALL, Op.RETURN, Op.GOTO, Op.BREAK, Op.CONTINUE)


class Rounding:
    def __init__(self, kernel: Kernel, flow: Flow, *, exact_arithmetic: bool) -> None:
        """With `exact_arithmetic`, division is exact, and only one expression is fused."""
        self._kernel = kernel
        self._flow = flow
        self._is_exact = exact_arithmetic
        self._has_pragmas = any(node.op is Op.BLOCK and node.value for node in flow.nodes)

    @classmethod
    def of(cls, kernel: Kernel, *, exact_arithmetic: bool) -> "Rounding":
        return cls(kernel, Flow(kernel, Pointers(kernel)), exact_arithmetic=exact_arithmetic)

    @cached_property
    def sites(self) -> list[Node]:
        flow, foldable = self._flow, self._foldable
        sums = [node for node in flow.nodes if _is(node, "+-")]
        fused = {} if self._has_pragmas else {node: self._fused_product(node) for node in sums}
        addends = [each for node in sums if not fused.get(node) for each in node.args]
        summed = flow.before(addends, _carries)
        multiplied = {*summed, *fused.values()}

        def is_site(node: Node) -> bool:
            if node in foldable and node not in self._varies:
                return False  # Every form folds it alike.
            if node.op is Op.BUILTIN:
                return builtins.kind_of(node.value) is Builtin.APPROXIMATE
            if not _is(node, "*/"):
                return False
            if node in foldable and node in multiplied:
                return True
            divides_by_constant = _is(node, "/") and node.args[1] in self._varies
            return not self._is_exact and (node in summed or divides_by_constant)

        return list(dict.fromkeys(filter(is_site, flow.nodes)))

    @property
    def depends_on_shape(self) -> bool:
        """Whether vectorising across work-items could change a result."""
        return any(not self._is_exact or node.op is Op.BUILTIN for node in self.sites)

    def _fused_product(self, sum: Node) -> Node | None:
        operands = sum.args[1:] if sum.op is Op.ASSIGN else sum.args
        products = (each for each in operands if each.op is Op.BINARY and _is(each, "*"))
        return next(
            (each for each in products if each not in self._foldable or each in self._varies), None
        )

    @cached_property
    def _foldable(self) -> set[Vertex]:
        return self._flow.foldable()

    @cached_property
    def _varies(self) -> set[Vertex]:
        """What is foldable on some paths only, or to different values."""
        foldable, inputs = self._foldable, self._flow.inputs
        choices = [
            each
            for each in foldable
            if (each.op is Op.SELECT if isinstance(each, Node) else len(inputs.get(each, ())) > 1)
        ]
        return reach(self._flow.users, choices, foldable.__contains__) & foldable

    def kept_variable(self, known: Collection[Variable]) -> set[Vertex]:
        """What must not become constant, as it would reach floating point as a constant.

        That includes the conditions of loops whose counters would, once they were unrolled.
        """
        flow = self._flow
        foldable = flow.foldable(known)
        converted = [each for node in flow.nodes for each in _converted(node) if each in foldable]
        reaching = flow.before(converted)
        conditions = [
            loop.args[loop.op is Op.DO]
            for loop in flow.nodes
            if reaching and loop.op in LOOPS and not reaching.isdisjoint(changed_in(loop))
        ]
        return reaching | flow.before(conditions)

    def reaches_floats(self, integers: Iterable[Node]) -> bool:
        converted = (each for node in self._flow.nodes for each in _converted(node))
        return not self._flow.after(integers).isdisjoint(converted)

    def uneven_axes(self) -> set[int]:
        """The axes along which a test of the id, other than a bound, decides who runs a site.

        Of the copies that a coarsened kernel has of such a site, one size does not run all.
        """
        flow, sites = self._flow, set(self.sites)
        if not sites:
            return set()
        holders: set[Node] = set()
        for node in reversed(flow.nodes):
            if node in sites or node.op in _JUMPS or not holders.isdisjoint(node.args):
                holders.add(node)
        bounds = {guard for guard in split_guards(self._kernel.function)[0] if _is_bound(guard)}
        tests = {
            node.args[0]
            for node in holders - bounds
            if (node.op in _BRANCHES or node.value in ("&&", "||"))
            and not holders.isdisjoint(node.args[1:])
        }
        ids = [
            node for node in flow.nodes if node.op is Op.BUILTIN and node.value == "get_global_id"
        ]
        return {
            axis
            for axis in range(3)
            if not tests.isdisjoint(
                flow.after(n for n in ids if integer_of(n.args[0]) in (axis, None))
            )
        }


def _is(node: Node, signs: str) -> bool:
    """Whether it is floating-point arithmetic with one of these signs."""
    if node.op is Op.STEP:
        return node.type.is_float and "+" in signs
    if node.op not in (Op.BINARY, Op.ASSIGN) or node.value.removesuffix("=") not in [*signs]:
        return False
    return node.type.is_float or node.args[1].type.is_float


def _carries(node: Node) -> bool:
    """Whether the result may be an operand as it is, but for its sign or its width."""
    if node.op is Op.BUILTIN:
        return builtins.kind_of(node.value) is not Builtin.APPROXIMATE and node.value != "fma"
    return not _is(node, "+-*/") and not node.type.is_integer


def _converted(node: Node) -> Iterator[Node]:
    """The integers that a node makes floating-point values of."""
    if node.op is Op.ASSIGN and node.args[1].type.is_float:
        operands = node.args[:1]
    elif node.type.is_float and node.op in (Op.CAST, Op.BITCAST, Op.BUILTIN):
        operands = node.args
    elif node.type.is_float and node.op is Op.INDEX and node.args[0].type.is_array:
        operands = node.args[1:] if node.type.space == "constant" else ()
    else:
        return
    if node.op is not Op.BUILTIN or builtins.kind_of(node.value) in builtins.PURE:
        yield from (each for each in operands if each.type.is_integer)


def _is_bound(guard: Node) -> bool:
    tests = guard.args[0].walk() if guard.op is Op.IF else ()
    return not any(node.op is Op.BINARY and node.value in ("==", "!=", "%", "&") for node in tests)
