"""How much wall time exploring may still cost."""

from collections.abc import MutableSet

from focl.config.thresholds import Thresholds

# A kernel that has run for hours must not pay for one long burst of exploring.
_MOST_SECONDS = 2.0


class Budget:
    """Earns a share of a kernel's running time, and of the time that tuning saves it.

    It may run into debt while its `circle`, the budgets of one program, is in credit as a whole.
    """

    def __init__(self, limits: Thresholds, circle: "MutableSet[Budget] | None" = None) -> None:
        self._limits = limits
        self.balance = 0.0
        self._circle = set() if circle is None else circle
        self._circle.add(self)

    def earn(self, ran: float, gain: float) -> None:
        saved = ran * max(gain - 1, 0)
        earned = self._limits.budget * ran + self._limits.reinvest * saved
        self.balance = min(self.balance + earned, _MOST_SECONDS)

    def spend(self, seconds: float) -> None:
        self.balance -= seconds

    def affords(self, seconds: float = 0.0) -> bool:
        together = sum(each.balance for each in self._circle)
        return max(self.balance, together) >= min(seconds, _MOST_SECONDS)
