"""Flow past a cylinder. Shows two-dimensional launches, and time stepping with `focl.swap`."""

from pathlib import Path

import numpy as np

import focl

KERNELS = Path(__file__).with_suffix(".cl")
OMEGA = 1.7  # the rate of relaxation, which sets the viscosity


def run(dev, solid, velocity, steps):
    """The velocity field after `steps` steps."""
    ny, nx = solid.shape
    prog = dev.compile(KERNELS)
    walls = dev.array(solid, name="walls", access="r")
    u = dev.array(velocity, name="velocity")
    f = dev.empty((9, ny, nx), "float32")
    f_next = dev.empty((9, ny, nx), "float32")

    prog.start[nx, ny](nx, ny, u, f)
    for _ in range(steps):
        prog.advance[nx, ny](nx, ny, OMEGA, walls, f, f_next)
        focl.swap(f, f_next)
    prog.measure[nx, ny](nx, ny, f, u)
    return u.numpy()


def problem(nx, ny, steps):
    y, x = np.ogrid[:ny, :nx]
    solid = np.hypot(x - nx / 4, y - ny / 2) < ny / 9
    velocity = np.zeros((2, ny, nx), "float32")
    velocity[0] = np.where(solid, 0, 0.08)
    return solid, velocity, steps


def reference(solid, velocity, steps):
    c = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
    weights = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)[:, None, None]
    opposite = [0, 3, 4, 1, 2, 7, 8, 5, 6]

    def equilibrium(density, u):
        along = 3 * np.tensordot(c, u, 1)
        return weights * density * (1 + along + along**2 / 2 - 1.5 * (u**2).sum(axis=0))

    def flow(f):
        return np.tensordot(c.T, f, 1) / f.sum(axis=0)

    f = equilibrium(1, velocity)
    for _ in range(steps):
        f = np.stack([np.roll(f[k], c[k], axis=(1, 0)) for k in range(9)])
        f = np.where(solid, f[opposite], f + OMEGA * (equilibrium(f.sum(axis=0), flow(f)) - f))
    return flow(f)


def main():
    inputs = problem(nx=211, ny=83, steps=200)
    velocity = run(focl.device(), *inputs)
    np.testing.assert_allclose(velocity, reference(*inputs), atol=1e-4)
    print(f"The fastest flow is {np.hypot(*velocity).max():.4f} cells a step. NumPy agrees.")


if __name__ == "__main__":
    main()
