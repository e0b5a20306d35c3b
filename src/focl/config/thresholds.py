"""The numbers that steer tuning."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Thresholds:
    """When the adaptive policy explores, what it believes, and what it may spend."""

    warm_up_launches: int = 8
    """Launches of one size class that run before anything is tried."""

    warm_up_seconds: float = 0.05
    """Device time that those launches must add up to."""

    launch_bound: float = 20e-6
    """A kernel quicker than this is left alone."""

    budget: float = 0.08
    """The wall time that exploring may cost, as a share of the time that the kernel has run."""

    lead_seconds: float = 0.02
    """How far the host may run ahead of the device until a winner is found. May be `inf`."""

    margin: float = 0.02
    """How much faster a setting must be to take over."""

    rounds: int = 3
    """Rounds that must show that margin."""

    abandon: float = 0.08
    """How much slower a setting must be to end the search in its direction."""

    jump: float = 0.15
    """The spread of reference times at which a round is discarded."""

    change: float = 0.5
    """The relative change of the winner's time that counts as a new workload."""

    sample_every: int = 512
    """The most launches between two timed ones, or 16 times that for the quickest kernels."""

    reinvest: float = 0.5
    """The share of what tuning has saved that is added to the budget."""

    @property
    def notable_seconds(self) -> float:
        """What a kernel must run in one process for the tuner to watch it and keep notes."""
        return self.warm_up_seconds / 5

    def for_cpu(self) -> "Thresholds":
        """On a CPU times vary more, and builds take cores from the kernel."""
        return replace(
            self,
            launch_bound=2 * self.launch_bound,
            reinvest=self.reinvest / 2,
            jump=2 * self.jump,
        )
