"""A cluster of stars under its own gravity. Shows vector types, and arguments passed by name."""

from pathlib import Path

import numpy as np

import focl

KERNELS = Path(__file__).with_suffix(".cl")
DT = 0.005
SOFTENING = 0.1


def run(dev, bodies, velocities, steps):
    """The bodies after `steps` steps. A row of four floats is a `float4` to the kernels."""
    n = len(bodies)
    prog = dev.compile(KERNELS)
    body = dev.array(bodies, name="bodies")
    velocity = dev.array(velocities, name="velocities")

    for _ in range(steps):
        prog.kick[n](n, dt=DT, softening=SOFTENING, body=body, velocity=velocity)
        prog.drift[n](n, dt=DT, velocity=velocity, body=body)
    return body.numpy()


def problem(n, steps):
    rng = np.random.default_rng(0)
    bodies = rng.standard_normal((n, 4), "float32")
    bodies[:, 3] = rng.uniform(0.5, 1.5, n) / n
    return bodies, 0.3 * rng.standard_normal((n, 4), "float32"), steps


def reference(bodies, velocities, steps):
    position, mass = bodies[:, :3].astype("float64"), bodies[:, 3]
    velocity = velocities[:, :3].astype("float64")
    for _ in range(steps):
        apart = position[None, :] - position[:, None]
        pull = mass * ((apart**2).sum(axis=2) + SOFTENING**2) ** -1.5
        velocity += DT * np.einsum("ij,ijk->ik", pull, apart)
        position += DT * velocity
    return np.column_stack([position, mass])


def main():
    inputs = problem(n=503, steps=40)
    bodies = run(focl.device(), *inputs)
    np.testing.assert_allclose(bodies, reference(*inputs), atol=1e-4)
    radius = np.median(np.linalg.norm(bodies[:, :3], axis=1))
    print(f"Half of the stars lie within {radius:.3f} of the centre. NumPy agrees.")


if __name__ == "__main__":
    main()
