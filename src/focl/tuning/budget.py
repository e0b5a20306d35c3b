"""How much wall time exploring may still cost."""

# A kernel that has run for hours must not pay for one long burst of exploring.
_MOST_SECONDS = 2.0


class Budget:
    """Earns a share of a kernel's running time, and half of the time that tuning saves it."""

    def __init__(self, share: float) -> None:
        self._share = share
        self.balance = 0.0

    def earn(self, ran: float, gain: float) -> None:
        saved = ran * max(gain - 1, 0)
        self.balance = min(self.balance + self._share * ran + saved / 2, _MOST_SECONDS)

    def spend(self, seconds: float) -> None:
        self.balance -= seconds

    def affords(self, seconds: float = 0.0) -> bool:
        return self.balance >= min(seconds, _MOST_SECONDS)
