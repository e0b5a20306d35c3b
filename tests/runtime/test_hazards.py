from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from focl.runtime.queues.hazards import CROWDED, Hazards, WideHazards

either_kind = pytest.mark.parametrize("kind", [Hazards, WideHazards])


@dataclass(eq=False)
class Point:
    """A command that never finishes, and everything that it is known to come after."""

    queue: list
    before: set

    def follows(self, other):
        return other.queue is self.queue

    def is_over(self):
        return False

    def latest(self):
        return self.queue[-1]


def play(kind, accesses):
    hazards, queues, history = kind(), [[], [], []], []
    for queue, start, length, writes in accesses:
        stop = start + length
        waits = hazards.conflicts(start, stop, writes) + queues[queue][-1:]
        point = Point(queues[queue], set(waits).union(*(wait.before for wait in waits)))
        queues[queue].append(point)
        hazards.record(start, stop, writes, point)
        for old, old_start, old_stop, old_writes in history:
            if (writes or old_writes) and old_start < stop and start < old_stop:
                assert old in point.before
        history.append((point, start, stop, writes))
    return hazards


@either_kind
@given(
    accesses=st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(1, 9), st.booleans())
    )
)
def test_every_conflict_is_ordered(kind, accesses):
    assert len(play(kind, accesses).accesses) <= len(accesses)


@either_kind
def test_many_disjoint_ranges_stay_ordered_in_bounded_memory(kind):
    ranges = [(index % 3, index, 1, index % 2 == 0) for index in range(3 * CROWDED)]
    assert len(play(kind, [*ranges, (0, 100, 200, False), *ranges]).accesses) <= CROWDED + 1
