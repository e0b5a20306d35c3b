"""Soft spheres that push each other apart. Shows a cell list, arithmetic and random numbers."""

from pathlib import Path

import numpy as np

import focl

KERNELS = Path(__file__).with_suffix(".cl")
TIME_STEP = 0.05


class Particles:
    def __init__(self, dev, count, side, seed=1):
        """The box is `side` diameters wide, which must be 3 or more."""
        self.dev, self.count, self.side = dev, count, side
        self.prog = dev.compile(KERNELS, defines={"SIDE": side})
        self.positions, self.forces = dev.empty((count, 4)), dev.empty((count, 4))
        self.velocities = dev.zeros((count, 3))
        self.prog.scatter[count](self.positions, seed)
        self.update_forces()

    def update_forces(self):
        cells, counts = (
            self.dev.empty(self.count, "int32"),
            self.dev.zeros(self.side**3 + 1, "int32"),
        )
        self.prog.find_cells[self.count](self.positions, cells, counts)
        order, starts = cells.argsort(), counts.cumsum(dtype="int32")
        self.prog.push[self.count](self.positions, order, starts, self.forces)

    def advance(self, steps):
        """By the velocity Verlet method."""
        for _ in range(steps):
            self.velocities += TIME_STEP / 2 * self.forces[:, :3]
            self.positions[:, :3] += TIME_STEP * self.velocities
            self.positions %= self.side
            self.update_forces()
            self.velocities += TIME_STEP / 2 * self.forces[:, :3]

    def energy(self):
        return float(self.forces[:, 3].sum() + (self.velocities**2).sum() / 2)


def reference_forces(positions, side):
    """From every pair, with no cells."""
    apart = positions[:, None] - positions
    apart -= side * np.rint(apart / side)
    distance = np.linalg.norm(apart, axis=2) + np.eye(len(positions))
    return ((np.maximum(1 - distance, 0) / distance)[..., None] * apart).sum(axis=1)


def main():
    particles = Particles(focl.device(), count=1500, side=12)
    before = particles.energy()
    particles.advance(100)
    after = particles.energy()
    expected = reference_forces(particles.positions[:, :3].numpy(), particles.side)
    np.testing.assert_allclose(particles.forces[:, :3].numpy(), expected, atol=1e-4)
    assert abs(after - before) < 0.01 * before
    print(f"The energy went from {before:.2f} to {after:.2f} in 100 steps. NumPy agrees.")


if __name__ == "__main__":
    main()
