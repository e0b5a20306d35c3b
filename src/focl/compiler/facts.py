"""What is proved of a kernel. It is all that a launch needs, so a warm run parses nothing."""

import msgspec

from focl.ndrange import Limit


class KernelFacts(msgspec.Struct, frozen=True, kw_only=True):
    """Reasons read as in "it calls barrier". The defaults hold for any kernel."""

    understood: bool = False
    observes: tuple[str, ...]
    """Why it could tell one shape of work-group from another."""
    interacts: tuple[str, ...]
    """Why its work-items could affect each other."""
    escapes: tuple[str, ...] = ()
    """Why a launch on copies of its arrays could have effects elsewhere."""
    relaxed: tuple[str, ...] = ()
    """Why the compiler may change its results in ways that no test would show."""
    collective: bool = True
    """It has calls that all items of a group must reach."""
    reads_range: bool = True
    """It calls `get_global_size` or `get_global_offset`, or works out its id from its group's."""
    reads_global_ids: bool = True
    """It calls `get_global_id` or `get_global_size`."""
    axes: frozenset[int] = frozenset(range(3))
    """The axes that it asks about."""
    only_read: frozenset[int] = frozenset()
    texels: tuple[tuple[int, str], ...] = ()
    """The place of each image, with the ending of a function that reads or writes it."""
    guards: tuple[Limit, ...] = ()
    moduli: frozenset[int] = frozenset()
    """The places of the parameters that it takes remainders by."""
    sites: int = 0
    """How many of its operations may be rounded differently in another form."""
    depends_on_shape: bool = False
    """On a CPU, another work-group alone may change such an operation."""
    uneven_axes: frozenset[int] = frozenset()
    private_bytes: int = 0
    loops: bool = False
    intricate_loops: bool = False
    """It has a `goto`, or a loop with a hint, a branch or a call of a helper."""
    interleaves: bool = False
    rows: bool = False
    adjacent_axis: int | None = None
    """The axis along which its items mostly touch neighbouring elements, if that shows."""
    can_be_a_step: bool = False
    grid_stride: bool = False
    """It is one grid-stride loop, whose turns are independent."""

    @classmethod
    def unknown(cls, obstacle: str) -> "KernelFacts":
        reasons = (f"has what focl cannot follow: {obstacle}",)
        return cls(observes=reasons, interacts=reasons)

    @property
    def reshapeable(self) -> bool:
        """Whether any shape of work-group, at any size, is invisible to it."""
        return not self.observes

    @property
    def splittable(self) -> bool:
        """Whether its range can be launched in parts, as it is."""
        return self.reshapeable and not self.reads_range

    @property
    def incomparable(self) -> tuple[str, ...]:
        """Why two forms of it could differ even with the same work-groups."""
        interacts = [each for each in self.interacts if each != "calls barrier"]
        return tuple(dict.fromkeys([*self.relaxed, *interacts, *self.escapes]))

    def may_write(self, index: int) -> bool:
        return index not in self.only_read
