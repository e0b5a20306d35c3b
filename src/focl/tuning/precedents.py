"""The settings that have won on one device, as the first things to try for similar kernels."""

from collections import defaultdict, deque
from collections.abc import Hashable

from focl.tuning.setting import Setting

_KEPT = 2


class Precedents:
    def __init__(self) -> None:
        self._winners: defaultdict[Hashable, deque[Setting]] = defaultdict(
            lambda: deque(maxlen=_KEPT)
        )

    def add(self, likeness: Hashable, setting: Setting) -> None:
        if setting not in self._winners[likeness]:
            self._winners[likeness].appendleft(setting)

    def of(self, likeness: Hashable) -> list[Setting]:
        """The latest first."""
        return list(self._winners.get(likeness, ()))
